// SPDX-License-Identifier: Apache-2.0
// app: shows the page that the URL names, and refreshes it regularly.
"use strict";

/**
 * @typedef {object} View
 * @property {Answer} answer
 * @property {string} title
 * @property {Content} [beside] Shown next to the title.
 * @property {Content[]} content
 * @property {string[]} [clusters]
 */

const REFRESH_MS = 30000;
const RANGES = ["1h", "6h", "24h", "7d", "30d", "90d"];

const PAGES = [
    {name: "", tab: "Overview", range: "24h", load: overviewPage},
    {name: "stalls", tab: "Stalls", range: "30d", load: stallsPage},
    {name: "repairs", tab: "Repairs", range: "30d", load: repairsPage},
    {name: "node", range: "30d", load: nodePage},
];

const page = PAGES.find(({name}) => name === query.get("page")) || PAGES[0];

/** @param {string[]} clusters */
function showHeader(clusters) {
    const tabs = PAGES.map(
        ({name, tab}) =>
            tab &&
            el(
                "a",
                {
                    href: address({page: name}, KEPT_KEYS),
                    "aria-current": String(name === page.name),
                },
                tab,
            ),
    );
    const ranges = RANGES.map((range) => [
        range === page.range && !query.has("from") ? "" : range,
        `Last ${range}`,
    ]);
    pageElement("header").replaceChildren(
        el("span", {class: "brand"}, "sickbay"),
        el("nav", {}, ...tabs),
        el(
            "div",
            {class: "filters"},
            (clusters.length > 1 || query.has("cluster")) &&
                menu("Cluster", "cluster", [["", "All"], ...clusters.map((name) => [name, name])]),
            menu("Range", "from", ranges, {to: ""}),
            menu("Theme", "theme", [
                ["", "System"],
                ["light", "Light"],
                ["dark", "Dark"],
            ]),
        ),
    );
}

/** @param {View} view */
function showView({answer, title, beside, content, clusters = []}) {
    document.title = `${title} · sickbay${answer.simulated ? " (simulated)" : ""}`;
    const scrolled = [...document.querySelectorAll(".scroll")].map((box) => box.scrollTop);
    showHeader(clusters);
    pageElement("main").replaceChildren(
        el(
            "div",
            {},
            answer.simulated &&
                el(
                    "p",
                    {class: "notice simulated"},
                    el("b", {}, "Simulated cluster. "),
                    "None of these nodes, faults or figures is real.",
                ),
            el(
                "div",
                {class: "heading"},
                el("h1", {}, title, beside),
                note(`${utcTime(answer.from)} to ${utcTime(answer.to)} UTC`),
            ),
            ...content,
        ),
    );
    document.querySelectorAll(".scroll").forEach((box, i) => {
        if (scrolled[i]) box.scrollTop = scrolled[i];
    });
}

/**
 * Keeps the old content, with a notice that it is out of date.
 * @param {unknown} error
 */
function showFailure(error) {
    const stale = document.querySelector("h1") && " What is below is out of date.";
    document.querySelector("[role=alert]")?.remove();
    pageElement("main").prepend(
        el(
            "p",
            {class: "notice", role: "alert"},
            `Cannot load this page: ${error instanceof Error ? error.message : error}.`,
            stale,
        ),
    );
}

function refresh() {
    return page.load().then(showView).catch(showFailure);
}

/** Whether the user has opened, selected or typed something that a redraw would lose. */
function isInUse() {
    return (
        document.querySelector("details[open], select:focus, input:focus") || String(getSelection())
    );
}

showHeader([]);
followTheme(refresh);
setInterval(() => document.hidden || isInUse() || refresh(), REFRESH_MS);
document.addEventListener("visibilitychange", () => document.hidden || isInUse() || refresh());

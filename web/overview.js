// SPDX-License-Identifier: Apache-2.0
// overview: the first page, with node counts, nodes that need attention, and lost hours.
"use strict";

const CAUSES_SHOWN = 12;

/**
 * @param {string} title
 * @param {number} value
 * @param {number | null} whole
 * @param {string} remark
 */
function tile(title, value, whole, remark) {
    return card(
        title,
        null,
        el(
            "p",
            {class: "figure"},
            number(value),
            whole !== null && el("small", {}, ` of ${number(whole)}`),
        ),
        whole !== null && bar(value / whole),
        note(remark),
    );
}

/** @param {Overview} overview */
function tiles({nodes, gpus, budget, lost}) {
    return el(
        "div",
        {class: "tiles"},
        tile(
            "Nodes in service",
            nodes.in_service,
            nodes.total,
            `${number(nodes.total - nodes.in_service)} out or silent; ${number(nodes.gone)} more gone`,
        ),
        tile(
            "GPUs in service",
            gpus.in_service,
            gpus.total,
            `${number(gpus.total - gpus.in_service)} out or on silent nodes`,
        ),
        tile(
            "Budget used",
            budget.used,
            budget.limit,
            `${number(budget.held_back)} held back; ${number(budget.certain)} certain, which are not counted`,
        ),
        tile(
            "GPU-hours lost",
            lost.gpu_hours,
            null,
            `${number(lost.node_hours)} node-hours in this range; only findings count, not silent nodes`,
        ),
    );
}

/** @param {Overview} overview */
function attentionCard({attention, attention_total: total, time}) {
    const rows = attention.filter((row) => isChosen(row.node, row.status));
    return card(
        "Needs a person now",
        rows.length < total
            ? `${number(rows.length)} of ${counted(total, "node")}`
            : counted(total, "node"),
        table(
            rows,
            [
                ["Node", machineLink, "tight"],
                ["Status", (row) => badge(row.status), "tight"],
                [
                    "What happened",
                    (row) =>
                        el(
                            "div",
                            {},
                            row.summary,
                            row.why === "held-back" &&
                                el("span", {class: "tag"}, "held back, still in service"),
                            row.why === "repair" &&
                                el("span", {class: "tag"}, "its agent is repairing it"),
                            note(row.next_step),
                        ),
                    "wide",
                ],
                ["Remedy", (row) => row.remedy || "–", "tight"],
                ["For", (row) => age(row.since, time), "number"],
            ],
            total ? "None of them passes the filters." : "No node needs a person.",
        ),
    );
}

/** @param {Overview["lost"]} lost */
function lostCard({causes, gpu_hours: gpuHours}) {
    const key = gpuHours ? "gpu_hours" : "node_hours";
    const most = Math.max(...causes.map((row) => row[key]));
    return card(
        "GPU-hours lost by cause",
        causes.length > CAUSES_SHOWN && `the largest ${CAUSES_SHOWN} of ${causes.length}`,
        table(
            causes.slice(0, CAUSES_SHOWN),
            [
                ["Cause", (row) => el("div", {}, row.cause, bar(row[key] / most)), "wide"],
                ["GPU-hours", (row) => TENTHS.format(row.gpu_hours), "number"],
                ["Node-hours", (row) => TENTHS.format(row.node_hours), "number"],
                ["Outages", (row) => number(row.outages), "number"],
            ],
            "None in this range.",
        ),
    );
}

/** @returns {Promise<View>} */
async function overviewPage() {
    /** @type {[Overview, Dashboard]} */
    const [overview, dashboard] = await Promise.all([fetchApi("overview"), fetchApi("metrics")]);
    return {
        answer: overview,
        clusters: overview.clusters,
        title: "Overview",
        content: [
            tiles(overview),
            mapCard(overview),
            el("div", {class: "pair"}, attentionCard(overview), lostCard(overview.lost)),
            el("h2", {class: "divider"}, "Cluster Health Metrics"),
            dashboard.complete === false &&
                el(
                    "p",
                    {class: "notice"},
                    "A new metric is still being counted, so totals may be low.",
                ),
            ...panelCards(dashboard, (from, to) =>
                location.assign(address({from: rfc3339(from), to: rfc3339(to + 1)})),
            ),
        ],
    };
}

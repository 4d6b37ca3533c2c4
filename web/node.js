// SPDX-License-Identifier: Apache-2.0
// node: the page for one machine, with its findings, hardware and history.
"use strict";

/**
 * @param {[string, Content][]} rows A row with no content is skipped.
 */
function facts(rows) {
    return el(
        "dl",
        {},
        ...rows
            .filter(([, content]) => content)
            .flatMap(([term, content]) => [el("dt", {}, term), el("dd", {}, content)]),
    );
}

/** @param {Finding} finding */
function whenSeen({count = 1, first_seen: first, last_seen: last}) {
    return count > 1
        ? `${number(count)} times, from ${utcTime(first)} to ${utcTime(last)}`
        : utcTime(first);
}

/** @param {Finding} finding */
function findingBlock(finding) {
    const tags = [
        finding.drill && "drill",
        finding.state,
        finding.status === "unhealthy" && (finding.certain ? "certain" : "inferred"),
        finding.held_back && "held back by the budget",
    ];
    const evidence = [finding.evidence || []].flat().map(textOf).join("\n");
    return el(
        "article",
        {},
        el(
            "h3",
            {},
            badge(finding.status),
            finding.summary,
            ...tags.map((tag) => tag && el("span", {class: "tag"}, tag)),
        ),
        facts([
            ["Rule", el("span", {}, finding.rule, " on ", finding.subject)],
            ["Seen", finding.first_seen && whenSeen(finding)],
            ["Evidence", evidence && el("pre", {}, evidence)],
            ["Remedy", !finding.drill && finding.remedy !== "none" && finding.remedy],
            ["Next step", finding.next_step],
            ["What clears it", finding.clears],
        ]),
    );
}

/** @param {NodeAnswer} node */
function timeline(node) {
    /** @type {Map<string, Mark[]>} */
    const lanes = new Map();
    const add = (/** @type {string} */ label, /** @type {Mark} */ mark) =>
        lanes.set(label, [...(lanes.get(label) || []), mark]);

    for (const {start, end, cause, summary} of node.outages)
        add(cause, {
            start: seconds(start),
            end: seconds(end || node.time),
            kind: "bad",
            title: () => `${summary}\n${utcTime(start)} to ${end ? utcTime(end) : "now"}`,
        });
    for (const event of node.events) {
        const time = seconds(event.datetime);
        if (time)
            add(event["event-type"], {
                start: time,
                end: time,
                kind: "plain",
                title: () => `${utcTime(time)}\n${textOf(event.message || "")}`,
            });
    }
    if (!lanes.size) return note("Nothing happened in this range.");
    return laneChart(
        node,
        [...lanes].map(([label, marks]) => ({label, marks, height: LANE_HEIGHT})),
        [],
        "Outages and events against time; the table of events has the same",
    );
}

/** @param {NodeAnswer} node */
function eventsCard({events, more_events: more}) {
    return card(
        "Events",
        more ? `the latest ${number(events.length)}` : counted(events.length, "event"),
        table(
            events,
            [
                ["Time", (event) => utcTime(event.datetime), "tight"],
                ["Level", (event) => event.level, "tight"],
                ["Type", (event) => event["event-type"], "tight"],
                [
                    "Message",
                    (event) =>
                        el(
                            "details",
                            {},
                            el("summary", {}, event.message || "(no message)"),
                            el("pre", {}, JSON.stringify(event, null, 2)),
                        ),
                    "wide",
                ],
            ],
            "None in this range.",
        ),
    );
}

/** @param {NodeAnswer["report"]} report */
function hardwareCards({gpus = [], coverage = []}) {
    return el(
        "div",
        {class: "pair"},
        card(
            "GPUs",
            null,
            table(
                gpus,
                [
                    ["Address", (gpu) => gpu.pci, "tight"],
                    ["Status", (gpu) => badge(gpu.status), "tight"],
                    ["Serial", (gpu) => gpu.serial || "–", "tight"],
                    ["UUID", (gpu) => gpu.uuid || "–"],
                ],
                "It has none.",
            ),
        ),
        card(
            "Sources",
            null,
            table(
                coverage,
                [
                    ["Source", (source) => source.source, "tight"],
                    [
                        "State",
                        (source) =>
                            source.state === "blind" ? badge("unknown", "blind") : source.state,
                        "tight",
                    ],
                    ["Detail", (source) => source.detail, "wide"],
                ],
                "It has reported none.",
            ),
        ),
    );
}

/** @param {NodeAnswer["others"]} others */
function othersCard(others) {
    return card(
        "Other machines of this name, and other names of this machine",
        null,
        table(
            others,
            [
                ["Name", ({name, machine}) => machineLink({node: name, machine})],
                ["Machine", (other) => other.machine],
                ["First seen", (other) => utcTime(other.first_seen), "tight"],
                ["Last heartbeat", (other) => utcTime(other.last_heard), "tight"],
            ],
            "",
        ),
    );
}

/** @returns {Promise<View>} */
async function nodePage() {
    /** @type {NodeAnswer} */
    const node = await fetchApi("node", "name", "machine");
    const findings = node.report.findings || [];
    const warning = node.gone
        ? `Gone since ${utcTime(node.gone.time)}: ${node.gone.reason}.`
        : node.silent && "Its agent is silent.";
    return {
        answer: node,
        title: node.name,
        beside: badge(node.gone ? "gone" : node.status),
        content: [
            note(
                `Machine ${node.machine} in cluster ${node.cluster}, last heartbeat ${utcTime(node.last_heard)}.`,
            ),
            warning &&
                el("p", {class: "notice"}, warning, " The data below is from its last heartbeat."),
            card(
                "Findings",
                null,
                ...(findings.length ? findings.map(findingBlock) : [note("It has none.")]),
            ),
            card("Timeline", "outages by cause, then events by type", timeline(node)),
            eventsCard(node),
            hardwareCards(node.report),
            node.others.length > 0 && othersCard(node.others),
        ],
    };
}

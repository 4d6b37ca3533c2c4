// SPDX-License-Identifier: Apache-2.0
// stalls: the page of stalls by node and time. A storm shows as a column, a bad client as a row.
"use strict";

const OTHERS_HEIGHT = 360; // for all the nodes that are not bad clients
const CLIENTS_SHOWN = 100;

/** @type {Record<string, [Status, string]>} */
const VERDICTS = {
    bad_client: ["unhealthy", "bad client"],
    insufficient_data: ["unknown", "too little data"],
    transient: ["healthy", "transient"],
};

/** @param {string} name "n7", or "n7 (MACHINE)" if the machine no longer has that name. */
function clientAddress(name) {
    const machine = name.match(/ \((.+)\)$/)?.[1];
    return address(machine ? {page: "node", machine} : {page: "node", name}, KEPT_KEYS);
}

/**
 * Bad clients come first, at full height. The rest are in order of name, so a rack stays together.
 * @param {Stalls} stalls
 * @param {Set<string>} bad
 * @returns {Lane[]}
 */
function stallLanes({episodes, open_until: openUntil}, bad) {
    /** @type {Map<string, Mark[]>} */
    const marks = new Map([...bad].map((name) => [name, []]));
    for (const [index, [name, filesystem, start, end]] of episodes.entries()) {
        if (!marks.has(name)) marks.set(name, []);
        marks.get(name)?.push({
            start,
            end: end ?? openUntil[index] ?? start,
            kind: bad.has(name) ? "bad" : "plain",
            title: () =>
                `${name}: ${filesystem}\n${utcTime(start)}, ` +
                (end === null
                    ? "still going, or its end was never reported"
                    : `for ${duration(end - start)}`),
        });
    }
    const rest = [...marks.keys()]
        .slice(bad.size)
        .sort(new Intl.Collator("en", {numeric: true}).compare);
    const thin = Math.min(LANE_HEIGHT, OTHERS_HEIGHT / rest.length);
    return [...bad, ...rest].map((name) => ({
        label: name,
        href: () => clientAddress(name),
        height: bad.has(name) ? LANE_HEIGHT : thin,
        marks: marks.get(name) || [],
    }));
}

/**
 * @param {Stalls} stalls
 * @param {Set<string>} bad
 */
function stallChart(stalls, bad) {
    if (!stalls.episodes.length) return note("No stall in this range.");
    const storms = stalls.analysis.storms.map(({start, end, nodes}) => ({
        start: seconds(start),
        end: seconds(end || start),
        kind: "storm",
        title: () => `A storm on ${counted(nodes, "node")}\n${utcTime(start)} to ${utcTime(end)}`,
    }));
    return el(
        "div",
        {},
        laneChart(stalls, stallLanes(stalls, bad), storms, "Stalls, by node and time"),
        note(
            "A row for each node that stalled, bad clients first. A shaded column is a storm: many " +
                "nodes at once, so look at the server or the network. Many stalls in one row mean a problem on that node.",
            stalls.more_episodes && ` Only the latest ${number(stalls.episodes.length)} are here.`,
        ),
    );
}

/** @returns {Promise<View>} */
async function stallsPage() {
    /** @type {Stalls} */
    const stalls = await fetchApi("stalls", "filesystem");
    const {nodes, storms, episodes, storm_episodes: inStorms, node_count: pool} = stalls.analysis;
    const bad = new Set(
        nodes.filter((node) => node.verdict === "bad_client").map((node) => node.name),
    );
    const filesystems = [
        ["", "All"],
        ...stalls.filesystems.filter(Boolean).map((name) => [name, name]),
    ];
    return {
        answer: stalls,
        title: "Stalls",
        content: [
            note(
                `${counted(bad.size, "bad client")} among ${counted(pool, "node")}. ${number(inStorms)} of ` +
                    `${counted(episodes, "episode")} fell in ${counted(storms.length, "storm")}.`,
            ),
            card(
                "Nodes against time",
                menu("Filesystem", "filesystem", filesystems),
                stallChart(stalls, bad),
            ),
            card(
                "Verdicts",
                nodes.length > CLIENTS_SHOWN &&
                    `the worst ${CLIENTS_SHOWN} of ${number(nodes.length)}`,
                table(
                    nodes.slice(0, CLIENTS_SHOWN),
                    [
                        ["Node", ({name}) => el("a", {href: clientAddress(name)}, name)],
                        ["Verdict", ({verdict}) => badge(...VERDICTS[verdict])],
                        ["Episodes", (node) => number(node.episodes), "number"],
                        ["In storms", (node) => number(node.storm_episodes), "number"],
                        ["Outside storms", (node) => number(node.stalls), "number"],
                        ["Expected by chance", (node) => number(node.expected), "number"],
                        ["Time stalled", (node) => duration(node.stalled_seconds), "number"],
                        ["Longest", (node) => duration(node.longest_seconds), "number"],
                    ],
                    "No node to judge.",
                ),
            ),
        ],
    };
}

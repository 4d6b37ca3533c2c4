// SPDX-License-Identifier: Apache-2.0
// map: draws one cell for each node, by status, and the filters for name and status.
"use strict";

/** @type {Record<string, Status>} */
const MAP_LETTERS = {h: "healthy", d: "degraded", "?": "unknown", X: "unhealthy"};

const NAMED_MAX = 48;
const LARGE_MAX = 600;
const MEDIUM_MAX = 2000;

// In pixels, matching style.css: a small cell with its gap, and the margins beside the map.
const SMALL_PITCH = 7;
const MAP_MARGINS = 108;

/** @typedef {{name: string, status: Status}} Cell */

/**
 * Whether a node passes the filters in the URL.
 * @param {string} name
 * @param {Status} status
 */
function isChosen(name, status) {
    return name.includes(query.get("find") || "") && (query.get("status") || status) === status;
}

/** @param {Overview["nodes"]} counts */
function mapFilters(counts) {
    const find = el("input", {
        type: "search",
        name: "find",
        value: query.get("find") || "",
        placeholder: "Find nodes",
        "aria-label": "Find nodes by name",
    });
    find.onchange = () => location.assign(address({find: find.value}));
    const links = Object.values(MAP_LETTERS).map((status) => {
        const chosen = query.get("status") === status;
        return el(
            "a",
            {href: address({status: chosen ? "" : status}), "aria-current": String(chosen)},
            badge(status, `${number(counts[status])} ${status}`),
        );
    });
    return el("div", {class: "filters"}, ...links, find);
}

/** @param {Cell} cell */
function cellLink({name, status}) {
    return {href: address({page: "node", name}, KEPT_KEYS), title: `${name}: ${status}`};
}

/**
 * The Tab key skips healthy nodes.
 * @param {Cell} cell
 */
function shapeCell(cell) {
    const tabindex = cell.status === "healthy" ? -1 : 0;
    return el("a", {...cellLink(cell), "data-status": cell.status, tabindex});
}

/**
 * Healthy neighbours share one element, because a browser takes half a second to lay out 10,000.
 * The element links to the node under the pointer.
 * @param {Cell[]} cells
 */
function healthyRun(cells) {
    const run = el("a", {class: "run", tabindex: -1});
    run.style.gridColumn = `span ${cells.length}`;
    run.onpointermove = run.onpointerdown = ({offsetX}) =>
        fill(run, cellLink(cells[Math.floor(offsetX / SMALL_PITCH)] || cells[0]), []);
    return run;
}

/** @param {Cell[]} cells */
function smallMap(cells) {
    const columns = Math.floor((pageElement("main").clientWidth - MAP_MARGINS) / SMALL_PITCH);
    const grid = el("div", {class: "map small"});
    grid.style.setProperty("--columns", String(columns));
    for (let start = 0, end = 1; start < cells.length; start = end++) {
        const healthy = cells[start].status === "healthy";
        while (healthy && end % columns && cells[end]?.status === "healthy") end++;
        grid.append(healthy ? healthyRun(cells.slice(start, end)) : shapeCell(cells[start]));
    }
    return grid;
}

/** @param {Cell[]} cells */
function mapOf(cells) {
    if (cells.length > MEDIUM_MAX) return smallMap(cells);
    if (cells.length > NAMED_MAX)
        return el(
            "div",
            {class: cells.length > LARGE_MAX ? "map medium" : "map large"},
            ...cells.map(shapeCell),
        );
    return el(
        "div",
        {class: "map named"},
        ...cells.map((cell) => el("a", cellLink(cell), badge(cell.status, cell.name))),
    );
}

/** @param {Overview} overview */
function mapCard({map, nodes}) {
    const cells = map.names
        .map((name, i) => ({name, status: MAP_LETTERS[map.statuses[i]]}))
        .filter(({name, status}) => isChosen(name, status));
    const empty = nodes.total
        ? "No node passes the filters."
        : "No agent has reported yet. Set fleet.url on the nodes.";
    return card("Nodes", mapFilters(nodes), cells.length ? mapOf(cells) : note(empty));
}

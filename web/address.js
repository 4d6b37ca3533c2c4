// SPDX-License-Identifier: Apache-2.0
// address: reads and builds URLs. The URL holds all of a view's state, so it can be shared.
"use strict";

const query = new URLSearchParams(location.search);

/** The keys of the URL that are kept in a link to another page. */
const KEPT_KEYS = ["from", "to", "cluster", "theme"];

/**
 * @param {Record<string, string>} changes An empty value removes its key.
 * @param {string[]} kept
 */
function address(changes, kept = [...query.keys()]) {
    const next = new URLSearchParams([...query].filter(([key]) => kept.includes(key)));
    for (const [key, value] of Object.entries(changes))
        if (value) next.set(key, value);
        else next.delete(key);
    return `?${next}`;
}

/** @param {{node: string, machine: string}} row */
function machineLink(row) {
    return el("a", {href: address({page: "node", machine: row.machine}, KEPT_KEYS)}, row.node);
}

/**
 * A menu that sets one key of the URL.
 * @param {string} label
 * @param {string} key
 * @param {string[][]} options A value and its text; the value "" is the default.
 * @param {Record<string, string>} [also] Other keys to change on every choice.
 */
function menu(label, key, options, also = {}) {
    const chosen = query.get(key) || "";
    const all = options.some(([value]) => value === chosen)
        ? options
        : [...options, [chosen, chosen]];
    const select = el(
        "select",
        {name: key},
        ...all.map(([value, text]) => el("option", {value}, text)),
    );
    select.value = chosen;
    select.onchange = () => location.assign(address({...also, [key]: select.value}));
    return el("label", {}, label, select);
}

/**
 * @param {string} route
 * @param {string[]} keys The keys of the URL to pass on, besides the range and the cluster.
 * @returns {Promise<any>}
 */
async function fetchApi(route, ...keys) {
    const range = {from: query.get("from") || page.range};
    // fetch() refuses a URL that has a password, so the base is built without one.
    const url = new URL(
        `api/v1/${route}${address(range, ["to", "cluster", ...keys])}`,
        location.origin + location.pathname,
    );
    const response = await fetch(url);
    if (response.ok) return response.json();
    const failure = await response.json().catch(() => ({}));
    throw new Error(failure.error || `the server answered ${response.status}`);
}

// SPDX-License-Identifier: Apache-2.0
// dom: builds elements. Text always becomes a text node, so an event cannot inject markup.
"use strict";

/** @typedef {Node | string | number | null | undefined | false} Content */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Content[]} children Children that are null, undefined or false are skipped.
 */
function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes))
        element.setAttribute(name, String(value));
    for (const child of children)
        if (child || child === 0) element.append(child instanceof Node ? child : textOf(child));
    return element;
}

/**
 * An event may hold any JSON where text was expected.
 * @param {unknown} value
 */
function textOf(value) {
    return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...Content} children
 */
function el(tag, attributes = {}, ...children) {
    return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Content} children
 */
function svg(tag, attributes, ...children) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} title
 * @param {Content} remark Shown beside the title.
 * @param {...Content} children
 */
function card(title, remark, ...children) {
    return el(
        "section",
        {class: "card", "aria-label": title},
        el("div", {class: "heading"}, el("h2", {}, title), el("div", {class: "quiet"}, remark)),
        ...children,
    );
}

/** @param {...Content} children */
function note(...children) {
    return el("p", {class: "quiet"}, ...children);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {[string, (row: Row) => Content, string?][]} columns A heading, a cell, and its class.
 * @param {string} whenEmpty
 */
function table(rows, columns, whenEmpty) {
    if (!rows.length) return note(whenEmpty);
    const headings = columns.map(([heading, , kind = ""]) => el("th", {class: kind}, heading));
    const lines = rows.map((row) =>
        el("tr", {}, ...columns.map(([, cell, kind = ""]) => el("td", {class: kind}, cell(row)))),
    );
    return el(
        "div",
        {class: "scroll"},
        el("table", {}, el("thead", {}, el("tr", {}, ...headings)), el("tbody", {}, ...lines)),
    );
}

/**
 * @param {number} share From 0 to 1.
 */
function bar(share) {
    const filled = el("span");
    filled.style.width = `${Math.min(share || 0, 1) * 100}%`;
    return el("div", {class: "bar", "aria-hidden": "true"}, filled);
}

/** @param {string} selector Must match an element of the page. */
function pageElement(selector) {
    return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Applies ?theme=, or else the system theme. Redraws on a change, because charts keep old colours.
 * @param {() => void} redraw
 */
function followTheme(redraw) {
    const system = matchMedia("(prefers-color-scheme: dark)");
    const apply = () => {
        document.documentElement.dataset.theme =
            new URLSearchParams(location.search).get("theme") ||
            (system.matches ? "dark" : "light");
        redraw();
    };
    system.addEventListener("change", apply);
    apply();
}

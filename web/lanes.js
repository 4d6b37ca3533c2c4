// SPDX-License-Identifier: Apache-2.0
// lanes: draws a timeline with one row (a "lane") for each node, cause or event type.
"use strict";

const LANE_HEIGHT = 20;
const LABEL_HEIGHT = 12;
const LABEL_LENGTH_MAX = 24;
const MARK_HEIGHT_MIN = 2;
const MARK_WIDTH_MIN = 0.3; // percent
const POINTABLE_HEIGHT = 0.5;

/**
 * @typedef {{start: number, end: number, kind: string, title: () => string}} Mark
 * @typedef {{label: string, href?: () => string, height: number, marks: Mark[]}} Lane
 * @typedef {{from: number, to: number}} Span
 */

/**
 * Returns the mark's left edge and width, in percent.
 * @param {Span} span
 * @param {{start: number, end: number}} mark
 */
function place({from, to}, {start, end}) {
    const [left, right] = [start, end].map((time) =>
        Math.max(0, Math.min(100, ((time - from) / (to - from)) * 100)),
    );
    return [left, Math.max(right - left, MARK_WIDTH_MIN)];
}

/**
 * @param {Span} span
 * @param {Mark} mark
 * @param {number} y
 * @param {number} height
 * @param {number} padding Extra width on each side.
 */
function markBox(span, mark, y, height, padding = 0) {
    const [x, width] = place(span, mark);
    return svg(
        "rect",
        {class: mark.kind, x: `${x - padding}%`, width: `${width + 2 * padding}%`, y, height},
        svg("title", {}, mark.title()),
    );
}

/**
 * @param {string} label
 * @param {number} y
 */
function laneLabel(label, y) {
    const short =
        label.length > LABEL_LENGTH_MAX ? `${label.slice(0, LABEL_LENGTH_MAX - 1)}…` : label;
    return svg("text", {class: "label", x: -10, y}, short);
}

/**
 * @param {Span} span
 * @param {Lane} lane
 * @param {number} y
 */
function laneRow(span, {label, href, height, marks}, y) {
    const text = height >= LABEL_HEIGHT && laneLabel(label, y + height / 2);
    const row = svg(
        "g",
        {"data-lane": label},
        text && href ? svg("a", {href: href()}, text) : text,
    );
    const margin = text ? 3 : 0;
    for (const mark of marks)
        row.append(markBox(span, mark, y + margin, Math.max(height - 2 * margin, MARK_HEIGHT_MIN)));
    return row;
}

/**
 * @param {Span} span
 * @param {number} height
 */
function timeGrid(span, height) {
    const grid = svg("g", {});
    const length = span.to - span.from;
    const step = TIME_STEPS.find((one) => length / one <= Math.min(12, innerWidth / 110)) || length;
    for (let time = Math.ceil(span.from / step) * step; time <= span.to; time += step) {
        const x = `${place(span, {start: time, end: time})[0]}%`;
        grid.append(
            svg("line", {x1: x, x2: x, y2: height}),
            svg("text", {class: "tick", x, y: height + 15}, tickLabel(time)),
        );
    }
    return grid;
}

/**
 * @param {Answer} range
 * @param {Lane[]} lanes Lanes too thin for a label must come last. They share one label.
 * @param {Mark[]} columns Shaded behind all the lanes.
 * @param {string} description
 */
function laneChart(range, lanes, columns, description) {
    const span = {from: seconds(range.from), to: seconds(range.to)};
    const height = lanes.reduce((sum, lane) => sum + lane.height, 0);
    const chart = svg(
        "svg",
        {height: height + LANE_HEIGHT, "aria-label": description},
        timeGrid(span, height),
        ...columns.map((column) => markBox(span, column, 0, height, 2 * MARK_WIDTH_MIN)),
    );

    // Lanes too thin to point at may hold 50,000 marks, so they are drawn as one path.
    let thinMarks = "";
    let y = 0;
    for (const lane of lanes) {
        if (lane.height >= POINTABLE_HEIGHT) chart.append(laneRow(span, lane, y));
        else
            for (const [x, width] of lane.marks.map((mark) => place(span, mark)))
                thinMarks += `M${x.toFixed(1)} ${Math.round(y)}h${width.toFixed(1)}`;
        y += lane.height;
    }
    if (thinMarks)
        chart.append(
            svg(
                "svg",
                {class: "crowd", height, viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none"},
                svg("path", {d: thinMarks}),
            ),
        );

    const thin = lanes.filter((lane) => lane.height < LABEL_HEIGHT);
    if (thin.length)
        chart.append(
            laneLabel(
                counted(thin.length, "other node"),
                height - (thin.length * thin[0].height) / 2,
            ),
        );
    return el("div", {class: "lanes"}, chart);
}

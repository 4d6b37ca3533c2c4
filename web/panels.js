// SPDX-License-Identifier: Apache-2.0
// panels: draws the metrics with uPlot, for the server's overview and for the saved page.
"use strict";

const CHART_HEIGHT = 170;
const BARS_MAX = 60;
const SERIES_COLOURS = 9;
const AWS_GUIDE = "https://docs.aws.amazon.com/parallelcluster/latest/ug/troubleshooting.html";

/** @typedef {(from: number, to: number) => void} Zoom */

/** @type {Map<Element, uPlot>} */
const charts = new Map();

const resizer = new ResizeObserver((changes) => {
    for (const {target, contentRect} of changes)
        charts.get(target)?.setSize({width: contentRect.width, height: CHART_HEIGHT});
});

/** @param {string} name */
function colour(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {number} index */
function seriesColour(index) {
    return colour(`series-${index % SERIES_COLOURS}`);
}

/**
 * @param {Metric} metric
 * @param {number | null | undefined} value
 */
function amount(metric, value) {
    if (metric.statistic === "SampleCount" || ["Count", "None"].includes(metric.unit))
        return number(value);
    return metric.unit === "Seconds" ? duration(value) : `${number(value)} ${metric.unit}`;
}

/**
 * Aligns the metrics on one list of times. Metrics that can be summed become stacked bars, with a
 * period long enough to make a bar visible. A period with no events is null.
 * @param {Dashboard} dashboard
 * @param {Metric[]} metrics
 */
function arrange(dashboard, metrics) {
    const from = seconds(dashboard.from);
    const to = seconds(dashboard.to);
    const stacked = metrics.every(
        (metric) =>
            ["Sum", "SampleCount"].includes(metric.statistic) &&
            metric.unit === metrics[0].unit &&
            metric.points.every((point) => point.value >= 0),
    );
    const period =
        (stacked &&
            TIME_STEPS.find(
                (step) => step % dashboard.period_seconds === 0 && (to - from) / step <= BARS_MAX,
            )) ||
        dashboard.period_seconds;

    const first = Math.floor(from / period);
    const times = Array.from(
        {length: Math.ceil(to / period) - first},
        (_, i) => (first + i) * period,
    );
    const values = metrics.map((metric) => {
        /** @type {(number | null)[]} */
        const row = times.map(() => null);
        for (const point of metric.points) {
            const i = Math.floor(seconds(point.time) / period) - first;
            row[i] = (row[i] || 0) + point.value;
        }
        return row;
    });
    return {stacked, period, times, values};
}

/** @param {(number | null)[][]} values */
function stack(values) {
    /** @type {(depth: number, i: number) => number} */
    const height = (depth, i) =>
        values.slice(0, depth + 1).reduce((sum, row) => sum + (row[i] || 0), 0);
    return values.map((row, depth) => row.map((value, i) => (value ? height(depth, i) : null)));
}

/**
 * @param {uPlot} chart
 * @param {number} limit
 */
function shadeScaledown(chart, limit) {
    const {
        ctx,
        bbox: {left, top, width, height},
    } = chart;
    const y = chart.valToPos(limit, "y", true);
    ctx.save();
    ctx.fillStyle = colour("over-limit");
    ctx.fillRect(left, top, width, y - top);
    ctx.fillStyle = colour("under-limit");
    ctx.fillRect(left, y, width, top + height - y);
    ctx.fillStyle = colour("accent");
    ctx.fillRect(left, y - devicePixelRatio, width, 2 * devicePixelRatio);
    ctx.font = `${11 * devicePixelRatio}px system-ui`;
    ctx.textAlign = "left";
    ctx.textBaseline = "bottom";
    ctx.fillText("Idle Time Scaledown", left + 4 * devicePixelRatio, y - 2 * devicePixelRatio);
    ctx.restore();
}

/**
 * @param {Metric[]} metrics
 * @returns {uPlot.Axis[]}
 */
function axes(metrics) {
    const line = {stroke: colour("line"), width: 1};
    const common = {
        stroke: colour("quiet"),
        font: "11px system-ui",
        grid: line,
        ticks: {show: false},
    };
    const timed = metrics.every(
        (metric) => metric.unit === "Seconds" && metric.statistic !== "SampleCount",
    );
    const whole = metrics.every((metric) =>
        metric.points.every(({value}) => Number.isInteger(value)),
    );
    const compact = new Intl.NumberFormat("en", {notation: "compact"});
    return [
        {
            ...common,
            size: 26,
            space: 64,
            incrs: TIME_STEPS,
            values: (_, ticks) => ticks.map(tickLabel),
        },
        {
            ...common,
            ...(timed && {incrs: TIME_STEPS}),
            size: timed ? 54 : 40,
            filter: (_, ticks) => ticks.map((tick) => (whole && tick % 1 ? null : tick)),
            values: (_, ticks) =>
                ticks.map((tick) =>
                    tick === null ? "" : timed ? duration(tick) : compact.format(tick),
                ),
        },
    ];
}

/**
 * @param {number} index
 * @param {boolean} stacked
 * @param {boolean} sparse
 * @returns {uPlot.Series}
 */
function series(index, stacked, sparse) {
    const stroke = seriesColour(index);
    if (stacked)
        return {
            fill: stroke,
            width: 0,
            points: {show: false},
            paths: uPlot.paths.bars?.({size: [0.8, 40]}),
        };
    return {stroke, width: 1.5, points: {show: true, size: sparse ? 6 : 3.5, fill: stroke}};
}

/**
 * @param {HTMLElement} frame
 * @param {ReturnType<typeof arrange>} layout
 * @param {Panel} panel
 * @param {Metric[]} metrics
 * @param {(index: number | null) => void} point Called with the period under the pointer.
 * @param {Zoom} [zoom]
 */
function drawChart(frame, {stacked, period, times, values}, panel, metrics, point, zoom) {
    const limit = panel.scaledown_seconds || 0;
    const middles = times.map((time) => time + period / 2);
    /** @type {uPlot.Options} */
    const options = {
        width: 400,
        height: CHART_HEIGHT,
        padding: [8, 18, 0, 0],
        legend: {show: false},
        cursor: {y: false, points: {show: false}, drag: {x: true, setScale: !zoom}},
        scales: {
            x: {
                time: false,
                range: (_, min, max) =>
                    times.length > 1
                        ? [min - period / 2, max + period / 2]
                        : [times[0], times[0] + period],
            },
            y: {
                range: (_, min, max) => [
                    Math.min(0, min),
                    Math.max(max * 1.1, limit * 1.3, 0) || 1,
                ],
            },
        },
        axes: axes(metrics),
        // A stack is painted from its tallest bar down.
        series: [
            {},
            ...metrics.map(({points}, i) => series(i, stacked, points.length < BARS_MAX)).reverse(),
        ],
        hooks: {
            drawAxes: limit ? [(chart) => shadeScaledown(chart, limit)] : [],
            setCursor: [(chart) => point(chart.cursor.idx ?? null)],
            setSelect: [
                ({select: {left, width}, posToVal}) =>
                    width && zoom?.(posToVal(left, "x"), posToVal(left + width, "x")),
            ],
        },
    };
    charts.set(
        frame,
        new uPlot(options, [middles, ...(stacked ? stack(values) : [...values]).reverse()], frame),
    );
    resizer.observe(frame);
}

/**
 * @param {string} name
 * @param {Metric} metric
 * @param {number} index
 * @param {HTMLElement} reading
 */
function legendRow(name, metric, index, reading) {
    const swatch = el("i", {class: "swatch"});
    swatch.style.background = seriesColour(index);
    const suffix = metric.statistic !== "Sum" && ` (${metric.statistic.toLowerCase()})`;
    return el(
        "li",
        {class: metric.total ? "" : "quiet"},
        swatch,
        el("span", {}, name, suffix),
        reading,
    );
}

/**
 * @param {Dashboard} dashboard
 * @param {Panel} panel
 * @param {number} index
 * @param {Zoom} [zoom]
 */
function panelCard(dashboard, panel, index, zoom) {
    const metrics = panel.metrics.map((name) => dashboard.metrics[name]);
    const layout = arrange(dashboard, metrics);
    const frame = el("div", {
        class: "chart",
        role: "img",
        "aria-label": `${panel.title} over time`,
    });
    const caption = note();
    const readings = metrics.map(() => el("b"));

    const point = (/** @type {number | null} */ at) => {
        caption.textContent =
            at === null
                ? `${duration(layout.period)} a ${layout.stacked ? "bar" : "point"}`
                : `From ${utcTime(layout.times[at]).slice(0, -3)}`;
        metrics.forEach((metric, i) => {
            readings[i].textContent = amount(
                metric,
                at === null ? metric.total : layout.values[i][at],
            );
        });
    };
    point(null);

    if (typeof uPlot === "undefined")
        frame.replaceChildren(note("No chart: this program was built without uPlot."));
    else if (layout.times.length) drawChart(frame, layout, panel, metrics, point, zoom);
    if (metrics.every((metric) => !metric.points.length))
        frame.append(el("span", {class: "nothing"}, "None in this range"));

    return card(
        panel.title,
        null,
        frame,
        el(
            "div",
            {class: "heading"},
            caption,
            el("a", {href: `#troubleshooting-${index}`}, "Troubleshooting"),
        ),
        el(
            "ul",
            {class: "legend"},
            ...metrics.map((metric, i) => legendRow(panel.metrics[i], metric, i, readings[i])),
        ),
    );
}

/** @param {Panel[]} panels */
function troubleshooting(panels) {
    const ownAdvice =
        "These rows are your site's own, from events.metrics in the settings. " +
        "Give a row's pattern to sickbay events --match to see the events behind it.";
    return card(
        "Troubleshooting",
        el("a", {href: AWS_GUIDE, rel: "noreferrer"}, "ParallelCluster's own guide"),
        el(
            "div",
            {class: "advice"},
            ...panels.map((panel, i) =>
                el(
                    "div",
                    {id: `troubleshooting-${i}`},
                    el("h3", {}, panel.title),
                    note(panel.advice || ownAdvice),
                ),
            ),
        ),
    );
}

/**
 * Replaces any charts drawn before.
 * @param {Dashboard} dashboard
 * @param {Zoom} [zoom] Called with a dragged range. If absent, the chart itself zooms.
 */
function panelCards(dashboard, zoom) {
    resizer.disconnect();
    for (const chart of charts.values()) chart.destroy();
    charts.clear();
    return [
        el(
            "div",
            {class: "panels"},
            ...dashboard.panels.map((panel, i) => panelCard(dashboard, panel, i, zoom)),
        ),
        troubleshooting(dashboard.panels),
    ];
}

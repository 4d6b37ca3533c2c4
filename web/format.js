// SPDX-License-Identifier: Apache-2.0
// words: formats numbers, times and statuses. Every time is UTC, and in seconds.
"use strict";

const MINUTE = 60;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** Round lengths of time, for the ticks of an axis and the widths of bars. */
const TIME_STEPS = [
    1,
    5,
    15,
    30,
    ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
    ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
    ...[1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096, 16384, 65536, 2 ** 20].map((n) => n * DAY),
];

const NUMBERS = new Intl.NumberFormat("en", {maximumFractionDigits: 1});
const TENTHS = new Intl.NumberFormat("en", {minimumFractionDigits: 1, maximumFractionDigits: 1});
const FRACTIONS = new Intl.NumberFormat("en", {maximumSignificantDigits: 2});

/** @param {number | null | undefined} value */
function number(value) {
    return typeof value === "number"
        ? (Math.abs(value) < 1 ? FRACTIONS : NUMBERS).format(value)
        : "–";
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
    return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number | null | undefined} length */
function duration(length) {
    if (typeof length !== "number") return "–";
    if (length >= 2 * DAY) return `${number(length / DAY)} d`;
    if (length >= HOUR) return `${number(length / HOUR)} h`;
    return length >= MINUTE ? `${number(length / MINUTE)} min` : `${number(length)} s`;
}

/** @param {string | null | undefined} text */
function seconds(text) {
    return Date.parse(typeof text === "string" ? text : "") / 1000;
}

/**
 * @param {string | null} since
 * @param {string} now
 */
function age(since, now) {
    const length = Math.max(0, seconds(now) - seconds(since));
    return Number.isNaN(length)
        ? "–"
        : duration(length < MINUTE ? length : length - (length % MINUTE));
}

/** @param {number} time */
function rfc3339(time) {
    return `${new Date(time * 1000).toISOString().slice(0, -5)}Z`;
}

/** @param {string | number | null | undefined} when */
function utcTime(when) {
    const time = typeof when === "number" ? when : seconds(when);
    return Math.abs(time) < 1e12 ? rfc3339(time).slice(0, -1).replace("T", " ") : "–";
}

/**
 * The date at midnight, and otherwise the time of day.
 * @param {number} time
 */
function tickLabel(time) {
    if (time % DAY) return utcTime(time).slice(11, time % MINUTE ? 19 : 16);
    return new Date(time * 1000).toUTCString().slice(5, 11).replace(/^0/, "");
}

/**
 * Each status has a shape as well as a colour.
 * @param {Status | "gone" | undefined} status
 * @param {string} [label]
 */
function badge(status = "unknown", label = status) {
    return el("span", {class: "badge"}, el("i", {"data-status": textOf(status)}), label);
}

// SPDX-License-Identifier: Apache-2.0
// saved: starts the page that sickbay events --html writes.
"use strict";

followTheme(() => {
    /** @type {SavedDashboard} */
    const dashboard = JSON.parse(pageElement("#dashboard").textContent || "");
    pageElement("main").replaceChildren(
        el("h1", {}, "Cluster Health Metrics"),
        note(
            counted(dashboard.events, "event"),
            dashboard.from && ` from ${utcTime(dashboard.from)} to ${utcTime(dashboard.to)} UTC`,
            dashboard.bad_lines > 0 && `, without ${counted(dashboard.bad_lines, "bad line")}`,
            ". Drag across a chart to zoom, and double-click to go back.",
        ),
        ...panelCards(dashboard),
    );
});

// SPDX-License-Identifier: Apache-2.0
// saved: starts the page that sickbay events --html writes.
"use strict";

followTheme(() => {
    /** @type {SavedDashboard} */
    const dashboard = JSON.parse(part("#dashboard").textContent || "");
    part("main").replaceChildren(
        el("h1", {}, "Cluster Health Metrics"),
        note(
            counted(dashboard.events, "event"),
            dashboard.from && ` from ${moment(dashboard.from)} to ${moment(dashboard.to)} UTC`,
            dashboard.bad_lines > 0 && `, without ${counted(dashboard.bad_lines, "bad line")}`,
            ". Drag across a chart to zoom, and double-click to go back.",
        ),
        ...panelCards(dashboard),
    );
});

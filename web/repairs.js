// SPDX-License-Identifier: Apache-2.0
// repairs: the page of machines and GPUs that fail repeatedly, the worst first.
"use strict";

/** @type {[string, (row: FailureStats) => Content, string?][]} */
const FAILURE_COLUMNS = [
    ["Node", machineLink, "tight"],
    ["Now", (row) => badge(row.gone ? "gone" : row.status), "tight"],
    ["Outages", (row) => number(row.outages), "number"],
    ["GPU-hours lost", (row) => TENTHS.format(row.gpu_hours), "number"],
    ["Causes", (row) => row.causes.join(", "), "wide"],
    ["Remedy", (row) => row.remedy, "tight"],
    ["Last", (row) => utcTime(row.last), "tight"],
];

/** @returns {Promise<View>} */
async function repairsPage() {
    /** @type {Repairs} */
    const repairs = await fetchApi("repairs", "min");
    const none = "None has had that many outages in this range.";
    return {
        answer: repairs,
        title: "Repairs",
        content: [
            note(
                "Machines and GPUs with repeated outages. A GPU that has failed in more than " +
                    "one machine is the likely cause.",
            ),
            card(
                "Machines",
                menu("Outages", "min", [
                    ["1", "1 or more"],
                    ["", "2 or more"],
                    ["3", "3 or more"],
                    ["5", "5 or more"],
                ]),
                table(repairs.nodes, FAILURE_COLUMNS, none),
            ),
            card(
                "GPUs",
                "by serial number",
                table(
                    repairs.gpus,
                    [
                        ["Serial", (gpu) => gpu.serial || gpu.uuid, "tight"],
                        ["Machines", (gpu) => number(gpu.machines), "number"],
                        ["Address", (gpu) => gpu.pci, "tight"],
                        ...FAILURE_COLUMNS,
                    ],
                    none,
                ),
            ),
        ],
    };
}

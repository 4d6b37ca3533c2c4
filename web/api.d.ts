// SPDX-License-Identifier: Apache-2.0
// The types of the server's answers (docs/fleet-api.md), with only the keys that the pages read.

type Status = "healthy" | "degraded" | "unknown" | "unhealthy";

interface Metric {
    total: number | null;
    points: {time: string; value: number}[];
    statistic: string;
    unit: string;
}

interface Panel {
    title: string;
    metrics: string[];
    advice?: string;
    scaledown_seconds?: number;
}

interface Dashboard {
    from: string | null;
    to: string | null;
    period_seconds: number;
    metrics: Record<string, Metric>;
    panels: Panel[];
    complete?: boolean;
}

interface SavedDashboard extends Dashboard {
    events: number;
    bad_lines: number;
}

interface Answer {
    time: string;
    from: string;
    to: string;
    simulated: boolean;
}

interface Machine {
    node: string;
    machine: string;
    status: Status;
}

interface Attention extends Machine {
    why: string;
    summary: string;
    remedy: string | null;
    next_step: string;
    since: string | null;
}

interface Overview extends Answer {
    clusters: string[];
    nodes: Record<Status | "total" | "in_service" | "gone", number>;
    gpus: {total: number; in_service: number};
    budget: {limit: number; used: number; held_back: number; certain: number};
    map: {names: string[]; statuses: string};
    attention_total: number;
    attention: Attention[];
    lost: {
        gpu_hours: number;
        node_hours: number;
        causes: {cause: string; gpu_hours: number; node_hours: number; outages: number}[];
    };
}

// A heartbeat comes from outside, so any of its keys may be missing.
interface Finding {
    rule?: string;
    subject?: string;
    status?: Status;
    state?: string;
    certain?: boolean;
    held_back?: boolean;
    drill?: boolean;
    count?: number;
    first_seen?: string | null;
    last_seen?: string | null;
    remedy?: string;
    summary?: string;
    evidence?: string[];
    next_step?: string;
    clears?: string;
}

interface ClusterEvent {
    datetime: string;
    "event-type": string;
    level?: string;
    message?: string;
}

interface NodeAnswer extends Answer {
    name: string;
    machine: string;
    cluster: string;
    status: Status;
    silent: boolean;
    gone: {time: string; reason: string} | null;
    last_heard: string;
    report: {
        gpus?: {pci?: string; uuid?: string; serial?: string; status?: Status}[];
        coverage?: {source?: string; state?: string; detail?: string}[];
        findings?: Finding[];
    };
    others: {name: string; machine: string; first_seen: string; last_heard: string}[];
    outages: {start: string; end: string | null; cause: string; summary: string}[];
    events: ClusterEvent[];
    more_events: boolean;
}

interface Client {
    name: string;
    verdict: string;
    episodes: number;
    storm_episodes: number;
    stalls: number;
    expected: number;
    stalled_seconds: number | null;
    longest_seconds: number | null;
}

interface Stalls extends Answer {
    filesystems: string[];
    episodes: [string, string, number, number | null][];
    open_until: Record<number, number>;
    more_episodes: boolean;
    analysis: {
        node_count: number;
        episodes: number;
        storm_episodes: number;
        nodes: Client[];
        storms: {start: string; end: string | null; nodes: number}[];
    };
}

interface FailureStats extends Machine {
    gone: boolean;
    outages: number;
    gpu_hours: number;
    last: string;
    causes: string[];
    remedy: string;
}

interface Repairs extends Answer {
    nodes: FailureStats[];
    gpus: (FailureStats & {
        serial: string | null;
        uuid: string | null;
        pci: string;
        machines: number;
    })[];
}

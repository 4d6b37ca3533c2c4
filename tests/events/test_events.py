"""sickbay events: totals, the log formats, --match and --render."""

import gzip
import io
import json
import os
import pty
import random
import subprocess
import tarfile
from datetime import datetime, timedelta

import pytest

from harness import REPO, SICKBAY, environment, sickbay, xid

CASES = REPO / "tests/cases/events"
LOG = CASES / "cluster.events"
LINES = LOG.read_text().splitlines()
ROWS = [row.split("\t") for row in (CASES / "expected.tsv").read_text().splitlines()]
EXPECTED = {name: float(total) for name, total in ROWS}
STREAM = "ip-10-0-0-1.i-0d4f3d783f8b937ce.clustermgtd_events"


def events(content, *args):
    if not isinstance(content, bytes):
        content = "".join(line + "\n" for line in content).encode()
    return sickbay("events", *args, "-", stdin=content)


def totals(result, names=EXPECTED):
    return {name: result.json["metrics"][name]["total"] for name in names}


def event(kind, when="2026-01-01T00:00:00Z", component="sickbay", **detail):
    envelope = {"datetime": when, "scheduler": "slurm", "component": component}
    return json.dumps({**envelope, "event-type": kind, "detail": detail})


def custom(*rows):
    return "--set", f"events.metrics={json.dumps(rows)}"


def test_the_sample_totals_include_what_parallelcluster_does_not_count():
    result = sickbay("events", "--json", LOG)
    assert (result.code, result.err, totals(result)) == (0, "", EXPECTED)
    missed = {
        "GpuHealthCheckExceptions": 1,
        "OtherBootstrapErrors": 2,
        "ChefRecipeErrors": 1,
        "OtherCustomActionErrors": 1,
    }
    assert totals(result, missed) == missed
    assert result.json["metrics"]["IamPolicyErrors"]["points"] == [
        {"time": "2025-03-11T09:03:00Z", "value": 4},
        {"time": "2025-03-11T09:06:00Z", "value": 2},
    ]


def test_text_has_totals_and_sparklines():
    out = sickbay("events", LOG).out
    rows = {line.split()[0]: line.split()[1:] for line in out.splitlines() if line[:2] == "  "}
    assert rows["IamPolicyErrors"] == ["6", "█▅" + "·" * 38]
    assert rows["GpuFaults"] == ["0"]
    assert out.endswith("each bar is 5m.\n59 events; 0 bad lines, and 1 of plain text.\n")


def records(**keys):
    return [{**keys, "message": f" {line}\r\n"} for line in LINES]


def indented(line):
    return "\n" + json.dumps(json.loads(line), indent=4) if line[0] == "{" else line


def each(template, change=str):
    return "".join(template.replace("@", change(line)) for line in LINES)


def bundle():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for i, part in enumerate((LINES[:20], LINES[20:])):
            text = "\n".join(f"2025-03-11T09:00:15.123Z {line}" for line in part).encode()
            member = tarfile.TarInfo(f"demo-logs-202503111300/cloudwatch-logs/{STREAM}{i}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return packed.getvalue()


FILTERED = {
    "events": records(logStreamName=STREAM, timestamp=1741683615123, ingestionTime=1, eventId="1"),
    "searchedLogStreams": [{"logStreamName": STREAM, "searchedCompletely": True}],
}
PAGED = {"nextToken": "f/[1", "events": records(timestamp="2025-03-11T09:00:15.123Z")}
OBJECTS = [json.loads(line) for line in LINES if line[0] == "{"]
STAMP = "2025-03-11 09:00:15.123"


def queried(lines, field="@message"):
    rows = [{field: line, "@timestamp": STAMP, "@ptr": "CmAKJwoj"} for line in lines]
    results = [[{"field": key, "value": value} for key, value in row.items()] for row in rows]
    return {"results": results, "statistics": {"recordsMatched": 60.0}, "status": "Complete"}


def from_console(lines):
    messages = [json.loads(line) if line[0] == "{" else line for line in lines]
    return [{"@timestamp": STAMP, "@message": message} for message in messages]


def delivery(lines):
    listed = [{"id": "1", "timestamp": 1741683615123, "message": line} for line in lines]
    return {"messageType": "DATA_MESSAGE", "subscriptionFilters": ["all"], "logEvents": listed}


FORMS = {
    "filter-log-events": json.dumps(FILTERED, indent=4),
    "on one line longer than a block": json.dumps({"x": "y" * 2000, **FILTERED}).replace(
        "}, {", "}," + " " * 9000 + "{"
    ),
    "--output text": each(f"EVENTS\t1\t2\t{STREAM}\t@\t1741683615123\n"),
    "jq -c .events[]": "\n".join(map(json.dumps, FILTERED["events"])),
    "get-cluster-log-events": json.dumps(PAGED, indent=2),
    "tail": each(f"\033[32m2025-03-11T09:00:15.123000+00:00\033[0m \033[36m{STREAM}\033[0m @\n"),
    "tail --format short": each("2025-03-11T09:00:15 @\n"),
    "tail --format json": each(f"2025-03-11T09:00:15+00:00 {STREAM} @\n", indented),
    "sickbay history --json": json.dumps({"events": OBJECTS}, indent=2),
    "an array": json.dumps(OBJECTS, indent=1),
    "saved on Windows": "\ufeff" + each("@\n", indented).replace("\n", "\r\n"),
    "get-query-results": json.dumps(queried(LINES), indent=4),
    "get-query-results, over 1 MiB": json.dumps(queried(["text" * 250] * 1100 + LINES)),
    "Logs Insights' console": json.dumps(from_console(LINES), indent=4),
    "a subscription": json.dumps(delivery(LINES[:20])) + json.dumps(delivery(LINES[20:])),
    "gzip": gzip.compress(LOG.read_bytes()),
    "export-cluster-logs": bundle(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_totals(form):
    content = FORMS[form]
    result = events(content if isinstance(content, bytes) else content.encode(), "--json")
    assert (result.err, result.json["events"], totals(result)) == ("", 59, EXPECTED)


def test_order_does_not_matter_as_the_period_grows():
    start = datetime(2026, 1, 1)
    times = [start + timedelta(minutes=7 * i) for i in range(3000)]
    lines = [event("stall-ended", f"{time.isoformat()}Z") for time in times]
    in_order = events(lines, "--json").json
    random.Random(1).shuffle(lines)
    assert events(lines, "--json").json == in_order

    points = {p["time"]: p["value"] for p in in_order["metrics"]["FilesystemStalls"]["points"]}
    hours = [f"{time:%Y-%m-%dT%H}:00:00Z" for time in times]
    assert in_order["period_seconds"] == 3600
    assert points == {hour: hours.count(hour) for hour in hours}


@pytest.mark.parametrize(
    ("written", "minute"),
    [
        ("2026-01-01T02:00:59.999999+01:30", "2026-01-01T00:30:00Z"),
        ("2025-12-31 19:00:00-0500", "2026-01-01T00:00:00Z"),
        ("2026-01-01T07:08:09", "2026-01-01T07:08:00Z"),
        ("2026-01-01 07:08:09,123", "2026-01-01T07:08:00Z"),
        ("2026-01-01 07:08:09+01", "2026-01-01T06:08:00Z"),
        ("2026-01-01 07:08:09 +0100", "2026-01-01T06:08:00Z"),
        ("2026-01-01 07:08:09 UTC", "2026-01-01T07:08:00Z"),
        ("2026-01-01 07:08:09+01:", None),
        ("01/02/2026 07:08", None),
        ("2026-02-30T00:00:00Z", None),
        ("2026-01-01T00:00:00 PST", None),
    ],
)
def test_an_event_without_a_valid_time_counts_only_in_the_total(written, minute):
    result = events([event("stall-ended", written)], "--json")
    assert (result.json["from"], totals(result, ["FilesystemStalls"])["FilesystemStalls"]) == (
        minute,
        1,
    )
    assert ("had no RFC 3339 datetime" in result.err) == (minute is None)


def test_the_export_time_is_used_only_if_the_event_has_no_time():
    wrapped = json.dumps({"timestamp": 1767229200000, "message": event("x", None)})
    lines = [wrapped, "2026-01-01T02:00:00Z " + event("x", None)]
    result = events(
        [*lines, "2030-01-01T00:00:00Z " + event("x", "2026-01-01T01:30:00Z")], "--json"
    )
    assert (result.json["from"], result.json["to"]) == (
        "2026-01-01T01:00:00Z",
        "2026-01-01T02:01:00Z",
    )


@pytest.mark.parametrize("export", [queried, from_console, delivery])
def test_the_time_of_a_query_row_or_subscription_record_is_used_too(export):
    result = events([json.dumps(export([event("x", None)]))], "--json")
    assert result.json["from"] == "2025-03-11T09:00:00Z"


def test_a_query_without_messages_is_reported_and_other_results_are_an_event():
    other = json.dumps({"results": [{"a": [1]}]})
    result = events([json.dumps(queried(["n1"], "compute.name")), other], "--match", "")
    assert "did not ask for @message" in result.err
    assert result.out == other + "\n"


def test_a_results_key_inside_an_event_is_not_read_as_a_query():
    line = json.dumps({"detail": {"results": [[1, 2]]}, "event-type": "node-checked"})
    assert events([line], "--match", '{ $.event-type = "node*" }').out == line + "\n"


def test_a_range_includes_its_start_and_not_its_end():
    lines = [event("stall-ended", f"2026-01-0{day}T00:00:00Z") for day in (1, 2, 3)]
    result = events(lines, "--match", "", "--from", "2026-01-02", "--to", "2026-01-03T00:00:00Z")
    assert result.out == lines[1] + "\n"


def test_bad_lines_are_reported_and_the_rest_kept():
    good = event("stall-ended")
    bad = [good[:40], good[:-1], '{"a": \033]0;x}', "# " + good, event("x", pad="y" * 2**20)]
    lines = [line for one in bad for line in (one, " " + good)]
    result = events(
        [*lines, "{", '  "cut": {', good, "INFO {'python': 1}", "[2026] text"], "--json"
    )
    named = [line.split(":")[2] for line in result.err.splitlines()]
    assert (result.code, named) == (0, ["1", "3", "5", "7", "9", "11"])
    assert "\033" not in result.err and "larger than 1 MiB" in result.err
    assert (result.json["metrics"]["FilesystemStalls"]["total"], result.json["text_lines"]) == (
        6,
        2,
    )


@pytest.mark.parametrize("tail", ["", '  {\n  "message": "{'])
def test_a_truncated_export_keeps_its_whole_records(tail):
    four_records = FORMS["filter-log-events"].splitlines()[: 2 + 4 * 7]
    result = events([*four_records, tail], "--json")
    assert "cut short" in result.err
    assert result.json["metrics"]["IamPolicyErrors"]["total"] == 4


def test_events_after_a_damaged_part_are_still_read():
    rng = random.Random(3)
    forms = [form.encode() for form in FORMS.values() if isinstance(form, str)]
    parts = []
    for _ in range(2000):
        part = bytearray(rng.choice(forms)[: rng.randrange(1, 3000)])
        for _ in range(rng.randrange(6)):
            part[rng.randrange(len(part))] = rng.choice(b'{}[]",\\\n\0\xff')
        parts.append(part + b"\nplain text\n" + event("stall-ended").encode() + b"\n")
    result = events(b"".join(parts), "--json")
    assert result.json["metrics"]["FilesystemStalls"]["total"] == 2000
    assert result.json["bad_lines"] > 1000 and len(result.err.splitlines()) < 25


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak_kib(copies):
        (tmp_path / "log").write_text(json.dumps({"events": FILTERED["events"] * copies}))
        command = [SICKBAY, "events", "--config", os.devnull, "-"]
        env = environment({"ASAN_OPTIONS": "quarantine_size_mb=0"})
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
        ) as run:
            run.stdin.write((tmp_path / "log").read_bytes() + b"\n" * 2**19)
            run.stdin.flush()
            with open(f"/proc/{run.pid}/status") as status:
                peak = next(int(line.split()[1]) for line in status if "VmHWM" in line)
            assert f"{59 * copies} events".encode() in run.communicate()[0]
        return peak

    assert peak_kib(400) < peak_kib(20) + 4096


def shown(result):
    return {panel["title"]: panel for panel in result.json["panels"]}


def test_features_are_shown_once_enabled_or_seen():
    def features(lines, *args):
        panels = shown(events(lines, "--json", *args))
        gpu = "GpuHealthCheckFailures" in panels["Unhealthy Instance Errors"]["metrics"]
        return gpu, "Custom Action Errors" in panels

    assert features([]) == (False, False)
    assert features([], "--set", "events.gpu_checks=true") == (True, False)
    assert features([], "--set", "events.custom_actions=true") == (False, True)
    assert features(LINES) == (True, True)


def test_the_scale_down_line_follows_its_setting():
    def line(value):
        result = events([], "--json", "--set", f"events.scaledown_idle={value}")
        return shown(result)["Compute Fleet Idle Time"].get("scaledown_seconds")

    assert (line("15m"), line("0")) == (900, None)


def test_events_from_sickbay_have_metrics():
    want = {
        "GpuFaults": event("finding-active", status="unhealthy", rule="nvswitch.sxid"),
        "HostFaults": event("finding-active", status="unhealthy", rule="disk.io"),
        "Degradations": event("finding-active", status="degraded", rule="gpu.xid"),
        "NodeRemovals": event("action-drain", dry_run=False),
        "NodeReturns": event("action-untaint", dry_run=False),
        "FindingsHeldBack": event("budget-held-back"),
        "JobsRequeued": event("action-requeue", dry_run=False),
    }
    ignored = [event("action-drain", dry_run=True), event("stall-ended", component="other")]
    metrics = events([*want.values(), *ignored], "--json").json["metrics"]
    assert {name: m["total"] for name, m in metrics.items() if m["total"]} == dict.fromkeys(want, 1)


def test_a_real_history_is_counted(node, agent):
    agent.start()
    node.write_log(xid(79))
    agent.wait_for_events("finding-active")
    history = node.run("history", "--json")
    assert events(history.out.encode(), "--json").json["metrics"]["GpuFaults"]["total"] == 1


def test_custom_metrics_support_every_statistic():
    want = {"Sum": 9.5, "Maximum": 7, "Minimum": -1, "Average": 2.375, "SampleCount": 4}
    row = {"pattern": "{ $.event-type = probe }", "value": "$.detail.ms", "unit": "milliseconds"}
    rows = [{**row, "name": name, "statistic": name} for name in want]
    lines = [event("probe", ms=ms) for ms in (7, -1, "3", 0.5, None, "slow", 1e300)]
    result = events(lines, "--json", *custom(*rows))
    assert totals(result, want) == want
    assert shown(result)["Site"]["metrics"] == list(want)
    assert totals(events([], "--json", *custom(*rows)), ["Sum", "Minimum"]) == {
        "Sum": 0,
        "Minimum": None,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pattern": "{ $.a = }"}, "events.metrics: Mine: pattern: column 9: expected a number"),
        ({"value": "$.a[*]"}, "Mine: value: column 5: a value may have no wildcard"),
        ({"value": "many"}, "Mine: value: column 1: expected a number or a selector"),
        ({"unit": "Furlongs"}, 'unit: "Furlongs"'),
        ({"name": "IamPolicyErrors"}, "already a metric"),
        ({"name": "a:b"}, "may not hold"),
    ],
)
def test_a_bad_custom_metric_is_refused(change, message):
    result = events([], *custom({"name": "Mine", "pattern": "{ $.a = 1 }", **change}))
    assert (result.code, result.out) == (3, "") and message in result.err


def test_the_limit_is_a_hundred_metrics():
    built_in = len(events([], "--json").json["metrics"])
    rows = [{"name": f"M{i}", "pattern": "{$.a=1}"} for i in range(101 - built_in)]
    assert events(['{"a": 1}'], "--json", *custom(*rows[1:])).json["metrics"]["M1"]["total"] == 1
    assert "room for only" in events([], *custom(*rows)).err


def test_match_prints_lines_and_exits_as_grep_does():
    pattern = "{ $.event-type = chef-* }"
    (line,) = [line for line in LINES if "chef-recipe" in line]
    for form in ("filter-log-events", "tail"):
        found = events(FORMS[form].encode(), "--match", pattern)
        assert (found.code, found.out) == (0, line + "\n")
    joined = events(FORMS["tail --format json"].encode(), "--match", pattern)
    assert (joined.out.count("\n"), joined.json) == (1, json.loads(line))
    none = events(LINES, "--match", "{ $.level = FATAL }")
    assert (none.code, none.out) == (1, "")


def test_match_sends_no_control_character_to_a_terminal():
    ours, theirs = pty.openpty()
    command = [SICKBAY, "events", "--config", os.devnull, "--match", "", "-"]
    subprocess.run(command, input='{"a": "\u009b2J"}'.encode(), stdout=theirs, check=True)
    assert os.read(ours, 100) == b'{"a": "\\xc2\\x9b2J"}\r\n'
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "name a log"),
        (("/no/file",), "cannot open /no/file"),
        (("--match", "{ $.a ~ 1 }", LOG), "--match: column 7"),
        (("--match", "", "--html", "-", LOG), "does not take --html"),
        (("--from", "yesterday", LOG), "is not a time"),
        (("--from", "2026-01-02", "--to", "2026-01-01", LOG), "must be before"),
        (("--render", "terraform"), "the only form"),
        (("--html", "/dev/full", LOG), "cannot write /dev/full"),
        ((SICKBAY,), "is binary"),
    ],
)
def test_bad_usage_and_input_exit_with_3(args, message):
    result = sickbay("events", *args)
    assert (result.code, result.out) == (3, "") and message in result.err


def test_the_page_is_not_written_over_a_log(tmp_path):
    (tmp_path / "first.events").write_text(LINES[0])
    assert sickbay("events", "--html", tmp_path / "first.events", LOG).code == 3
    assert (tmp_path / "first.events").read_text() == LINES[0]


def render(*args):
    resources = sickbay("events", "--render", "cloudformation", *args).json["Resources"]
    body = json.loads(resources.pop("Dashboard")["Properties"]["DashboardBody"]["Fn::Sub"])
    charts = [widget["properties"] for widget in body["widgets"] if widget["type"] == "metric"]
    return resources, {chart["title"]: chart for chart in charts}


def test_the_templates_filters_give_the_same_totals():
    filters, charts = render(
        "--set", "events.gpu_checks=true", "--set", "events.custom_actions=true"
    )
    statistics = {m[1]: m[4]["stat"] for chart in charts.values() for m in chart["metrics"]}
    rows = []
    for name in EXPECTED:
        properties = filters[f"Filter{name}"]["Properties"]
        (made,) = properties["MetricTransformations"]
        row = {"pattern": properties["FilterPattern"], "value": made["MetricValue"]}
        rows.append({**row, "name": f"Again{made['MetricName']}", "statistic": statistics[name]})
    result = events(LINES, "--json", *custom(*rows))
    assert list(totals(result, [row["name"] for row in rows]).values()) == list(EXPECTED.values())


def test_the_templates_dashboard_has_its_axes_and_line():
    rows = [{"name": name, "pattern": "{$.a=1}", "panel": "${X}"} for name in ("a-b", "a b")]
    filters, charts = render(*custom(*rows))
    assert sum(name.startswith("Filterab") and name.isalnum() for name in filters) == 2
    assert "${!X}" in charts and "Custom Action Errors" not in charts
    assert all(chart["yAxis"] == {"left": {"min": 0}} for chart in charts.values())
    lines = charts["Compute Fleet Idle Time"]["annotations"]["horizontal"]
    assert [(line["value"], line["fill"]) for line in lines] == [(600, "below"), (600, "above")]


def test_a_template_past_cloudwatchs_limits_is_refused():
    rows = [{"name": f"M{i}", "pattern": "{ $.a = %x% }"} for i in range(6)]
    assert (
        "M5: CloudWatch takes only 5"
        in sickbay("events", "--render", "cloudformation", *custom(*rows)).err
    )

"""sickbay profile lint, on counters files and on Prometheus rules."""

import json
from textwrap import indent

import pytest

from harness import REPO, sickbay

DEV = "DCGM_FI_DEV_"
TEMP = DEV + "GPU_TEMP, gauge, heat\n"
POWER = DEV + "POWER_USAGE"


def lint(text, options=""):
    data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    return sickbay("profile", "lint", "-", "--json", *options.split(), stdin=data)


def assert_one(result, severity, line, words):
    (problem,) = result.json["problems"]
    assert (problem["severity"], problem["line"]) == (severity, line)
    assert words in problem["message"]
    assert (result.code, result.json["valid"]) == ((1, False) if severity == "error" else (0, True))


@pytest.mark.parametrize(
    ("line", "options", "words"),
    [
        (POWER + ", gauge, watts, drawn", "", "comma in the help"),
        (POWER + ", gauge", "", "fewer than"),
        ("   ", "", "only spaces"),
        ("  # a, b, c", "", "indented comment"),
        (POWER + ', gauge, "a, b"', "", "straight after the comma"),
        (POWER + ',gauge,"a" b', "", "after a closing quote"),
        (POWER + ',gauge,"a', "", "never closed"),
        (POWER + ";gauge;watts", "", "semicolons"),
        (POWER + "\tgauge\twatts", "", "separated by tabs"),
        (POWER + ",\tgauge, watts", "", "type has a tab"),
        (POWER + "\xa0, gauge, watts", "", "no-break space"),
        ("Our GPU counters", "", "title"),
        ("Our GPU counters,,", "", "title"),
        ("name,type,help", "", "header row"),
        (",,", "", "no name"),
        (f"watts, gauge, {POWER}", "", "out of order"),
        (DEV + "XID, gauge, x", "", f"nearest is {DEV}XID_ERRORS"),
        (DEV + "TEMPERATURE, gauge, x", "", f"nearest is {DEV}GPU_TEMP"),
        (DEV + "FAN_SPED, gauge, x", "", f"nearest is {DEV}FAN_SPEED"),
        (POWER.lower() + ", gauge, x", "", f"nearest is {POWER}"),
        (DEV + "NVLINK_BANDWIDTH_L18, gauge, x", "", "not a DCGM field"),
        (DEV + "CLOCK_THROTTLE_REASONS, gauge, x", "--exporter 4.8.1", "CLOCKS_EVENT_REASONS"),
        (DEV + "CLOCKS_EVENT_REASONS, gauge, x", "--exporter 3.6.1", "CLOCK_THROTTLE_REASONS"),
        (DEV + "BOARD_POWER_WATTS, gauge, x", "", f"write {POWER}"),
        ("DCGM_EXP_XID_ERRORS_TOTAL, counter, x", "", "added in 4.8.3"),
        (POWER + ", Gauge, x", "", 'no type "Gauge"'),
        (POWER + ", untyped, x", "", 'no type "untyped"'),
        (POWER + ", summary, x", "--exporter 4.8.3", 'no type "summary"'),
        (DEV + "FAN_SPEED, histogram, x", "", "not a histogram"),
        (POWER + ", counter, x", "", "is a gauge, not a counter"),
        (POWER + ", label, x", "", "is a gauge, not a label"),
        (DEV + "POWER_VIOLATION, gauge, x", "", "is a counter, not a gauge"),
        ("DCGM_EXP_XID_ERRORS_COUNT, counter, x", "", "is a gauge"),
        (DEV + "SERIAL, gauge, x", "", "will not parse"),
        (DEV + "NAME, gauge, x", "", "will not parse"),
        (DEV + "GPU_TEMP, gauge, x", "", "same field as line 1"),
        ("dcgm_gpu_temp, gauge, x", "", "same field as line 1"),
        (POWER + ',gauge,"a\nb"', "", "line break"),
        (POWER + ", gauge, \udcb0C", "", "not UTF-8"),
    ],
)
def test_an_error_in_a_counters_file(line, options, words):
    assert_one(lint(f"{TEMP}# a comment\n\n{line}\n", options), "error", 4, words)


@pytest.mark.parametrize(
    ("line", "options", "words"),
    [
        (DEV + "NVLINK_BANDWIDTH_TOTAL, counter, x", "", "NVIDIA's own file"),
        (DEV + "NVLINK_BANDWIDTH_L12, gauge, x", "--gpu a100", "a100 does not have"),
        (DEV + "PCIE_MAX_LINK_GEN, label, x", "", "as a label"),
        (DEV + "SUPPORTED_CLOCKS, label, x", "", "binary"),
        (POWER + ", untyped, x", "--exporter 4.8.3", "write gauge"),
        (POWER + ", gauge, a\\b", "", "backslash"),
        (POWER + ", gauge, x", "--beside-aks", "sums will double"),
        ("DCGM_FI_PROF_SM_ACTIVE, gauge, x", "--beside-aks", "contend"),
    ],
)
def test_a_warning_in_a_counters_file(line, options, words):
    assert_one(lint(line, options), "warning", 1, words)


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        (TEMP.encode("utf-8-sig"), 1, "byte-order mark"),
        (f"# a comment\n{TEMP}".encode("utf-8-sig"), 1, "byte-order mark"),
        (TEMP.encode("utf-16"), 1, "UTF-16"),
        (f"# a comment\r{TEMP[:-1]}\r", 1, "carriage return"),
        ("# nothing\n", None, "no fields"),
        ("groups: []\n", None, "neither a rule"),
        ("kind: ConfigMap\ndata:\n  gpu: |\n    - {alert: A, expr: up}\n", None, "data.*.yaml"),
        ("groups:\n  - a\n b: c\n", 3, "not valid YAML"),
        ("groups:\n\t- a\n", 2, "not tabs"),
        ("# 90 °C\ngroups:\n\t- a\n", 3, "not tabs"),
        ("a: " + "[" * 500000, 1, "nested deeper"),
        (f"customMetrics: |\n  {TEMP}  {POWER}, counter, x\n", 3, "not a counter"),
        (
            f"data:\n  our-own-list-of-counters-for-h100.csv: |\n    {POWER}, counter, x\n",
            3,
            "not a counter",
        ),
        (
            f"dcgmExporter:\n  config:\n    data: |-\n      {POWER}, counter, x\n",
            4,
            "not a counter",
        ),
        (f"kind: ConfigMap\ndata:\n  metrics: |\n    {POWER}, counter, x\n", 4, "not a counter"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_error_in_the_whole_file(data, line, words):
    assert_one(lint(data), "error", line, words)


def test_what_the_exporter_accepts_is_valid():
    lines = [
        '# a "comment, with commas',
        "",
        f"  {POWER}  ,  gauge ,",
        f'"{DEV}GPU_TEMP","gauge","a, ""b"""',
        DEV + "FAN_SPEED, gauge, not ours; °C #1",
        DEV + "MINOR_NUMBER, label, x",
        DEV + "CLOCK_THROTTLE_REASONS, gauge, taken again",
        DEV + "NVLINK_THROUGHPUT_L3, gauge, a new name that came early",
        "DCGM_FI_PROF_NVLINK_L17_RX_BYTES, gauge, x",
        "DCGM_EXP_GPU_HEALTH_STATUS, gauge, x",
        "dcgm_sm_clock, gauge, x",
    ]
    assert lint("\r\n".join(lines)).json["problems"] == []


def test_the_limit_counts_only_fields_of_gpus():
    rendered = sickbay("profile", "render", "deep-diagnostics", "--exporter", "4.8.4").out
    rows = [line + "\n" for line in rendered.splitlines() if not line.startswith("#")]
    others = f"DCGM_EXP_P2P_STATUS, gauge, x\n{DEV}CPU_UTIL_TOTAL, gauge, x\n"
    assert lint(others + "".join(rows[:127])).code == 0
    assert_one(lint("".join(rows)), "error", 128, "more than 127")
    assert lint("".join(rows), "--exporter 4.8.4").code == 0


def test_rules_that_lack_fields_are_no_error_without_a_profile():
    text = f"{TEMP}{POWER}, gauge, x\n{DEV}PCIE_REPLAY_COUNTER, counter, x\n"
    result = lint(text)
    assert result.code == 0
    assert [rule["rule"] for rule in result.json["rules"] if rule["works"]] == ["gpu.pcie-replays"]
    assert_one(lint(text, "--profile baseline --gpu a100"), "error", None, "ROW_REMAP_FAILURE")
    assert_one(lint(text, "--profile baseline"), "warning", None, "some models")
    assert lint(text, "--profile baseline --gpu v100").json["problems"] == []


def test_rates_declared_as_counters_are_invalid():
    result = sickbay("profile", "lint", REPO / "tests/cases/dcgm/rate-declared-counter.csv")
    assert result.code == 1
    assert "line 6: error: DCGM_FI_PROF_PCIE_TX_BYTES is a gauge" in result.out
    assert "line 7: error: DCGM_FI_PROF_PCIE_RX_BYTES is a gauge" in result.out
    assert "gpu.xid" in result.out.split("cannot work")[1]


def test_a_hostile_file_is_bounded_and_printable():
    result = sickbay("profile", "lint", "-", stdin=b"DCGM_\x1b[2J,gauge,x\n" * 50000)
    assert result.out.count(": error: ") == 100
    assert "100 or more errors" in result.out
    assert "\x1b" not in lint('- {alert: "\\e[2J", expr: DCGM_X}').json["problems"][0]["message"]


def rule_file(expression):
    head = "groups:\n- name: g\n  rules:\n  - alert: A\n    expr: |\n"
    return f"{head}      up or\n      {expression}\n"


@pytest.mark.parametrize(
    ("expression", "options", "severity", "words"),
    [
        (DEV + "ECC_DBE_VOL_TOTAL > 0", "--profile baseline", "error", "extended-health has it"),
        (DEV + "FAN_SPEED > 0", "--profile deep-diagnostics", "error", "none has it"),
        (f'{{__name__=~"{POWER}|{DEV}MIG_MODE"}}', "--profile baseline", "error", "MIG_MODE"),
        (DEV + "GRACE_CPU_ECC_ERRORS > 0", "", "error", "not a DCGM field"),
        (DEV + "NVLINK_BANDWIDTH_L0", "--profile deep-diagnostics", "error", "within 127"),
        (DEV + "CLOCK_THROTTLE_REASONS", "--profile extended-health", "error", "under the name"),
        (DEV + "THRESHOLD_SRM", "--exporter 4.4.0", "error", "added in 4.5.0"),
        (f'rate({POWER}{{gpu="0"}}[1m])', "", "error", "needs a counter"),
        (f"increase(max by (UUID) ({POWER})[5m:])", "", "error", "needs a counter"),
        (f"increase({DEV}XID_ERRORS[1m]) > 0", "", "error", "last Xid"),
        ("DCGM_FI_DRIVER_VERSION", "", "error", "is a label"),
        (f"delta({DEV}PCIE_REPLAY_COUNTER[1m])", "", "warning", "reset"),
        (DEV + "CLOCKS_EVENT_REASONS != 0", "", "warning", "power cap"),
        (DEV + "ROW_REMAP_FAILURE", "--gpu t4", "warning", "t4 does not have"),
    ],
)
def test_a_fault_in_a_rule(expression, options, severity, words):
    assert_one(lint(rule_file(expression), options), severity, 7, words)


def in_configmap(key, text):
    """Adds valid counters, so that the file would pass if lint did not read the rules."""
    head = f"kind: ConfigMap\ndata:\n  metrics: |\n    {TEMP}"
    return f"{head}  {key}: |\n{indent(text, '    ')}"


@pytest.mark.parametrize("key", ["gpu.yaml", "alerting_rules.yml", "gpu.rules", "rules", "alerts"])
def test_a_rule_file_in_a_configmap_is_reported_with_the_outer_line_numbers(key):
    text = in_configmap(key, rule_file(f"rate({POWER}[1m])"))
    assert_one(lint(text), "error", 12, "A: rate() needs a counter")


def test_a_rule_file_in_one_quoted_line_is_reported_at_that_line():
    text = f"data:\n  gpu.yaml: {json.dumps(rule_file(f'rate({POWER}[1m])'))}\n"
    assert_one(lint(text), "error", 2, "needs a counter")


def test_a_rule_file_in_a_configmap_must_be_yaml_and_other_files_need_not():
    broken = "groups:\n  - a\n b: c\n"
    assert_one(lint(in_configmap("gpu.yaml", broken)), "error", 8, "not valid YAML")
    assert lint(in_configmap("notes.txt", broken)).json["problems"] == []


@pytest.mark.parametrize("expression", ["max(up", "up)", 'up{a="b"', 'up{a="b}', "(" * 200])
def test_an_expression_that_does_not_close(expression):
    assert_one(lint(rule_file(expression)), "error", 6, "A: ")


def test_only_metrics_count_as_uses():
    text = f"""
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
spec:
  groups:
    - name: g
      rules:
        - record: DCGM_OURS
          expr: rate({DEV}PCIE_REPLAY_COUNTER[1m]) * {POWER}
        - expr: |
            # DCGM_IN_A_COMMENT
            max by (DCGM_FI_DRIVER_VERSION) (DCGM_OURS{{DCGM_FI_DRIVER_VERSION="DCGM_X)"}})
            or label_replace(DCGM_FI_X:rate5m, "a", "DCGM_Y\\"", "", "")
            or changes({DEV}XID_ERRORS[5m]) or deriv(avg_over_time({POWER}[1m])[5m:])
          alert: A
          annotations: {{expr: DCGM_Z, metrics: "a, b", hidden: &hidden {DEV}MIG_MODE}}
---
spec: {{groups: [{{rules: [{{expr: *hidden, alert: Second}}]}}]}}
"""
    assert_one(lint(text, "--profile baseline"), "error", 18, f"Second: {DEV}MIG_MODE is outside")


@pytest.mark.parametrize("form", ["configmap", "helm", "prometheus"])
@pytest.mark.parametrize("options", ["", "--gpu v100 --exporter 3.6.1", "--gpu b200 --beside-aks"])
def test_each_rendered_format_passes(form, options):
    text = sickbay("profile", "render", "extended-health", "--format", form, *options.split()).out
    assert lint(text, f"--profile extended-health {options}").json["problems"] == []

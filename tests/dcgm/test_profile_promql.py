"""The rendered Prometheus rules and the dashboards' queries, as promtool evaluates them."""

import json
import os
import subprocess

import pytest
import yaml

from harness import REPO, sickbay

DEV = "DCGM_FI_DEV_"
BLANKS = [2147483634, 140737488355330, 9223372036854775794]
HEALTHY = {
    "SM_CLOCK": 1980,
    "GPU_TEMP": 60,
    "POWER_USAGE": 700,
    "PCIE_REPLAY_COUNTER": 5000,
    "ROW_REMAP_FAILURE": 0,
    "ROW_REMAP_PENDING": 0,
    "ECC_DBE_VOL_TOTAL": 0,
    "CLOCKS_EVENT_REASONS": 0,
}
VOLTA = {"ROW_REMAP_FAILURE": None, "ROW_REMAP_PENDING": None, "RETIRED_PENDING": 0}
GONE = dict.fromkeys(HEALTHY)


def promtool(*args):
    program = os.environ.get("PROMTOOL")
    if not program:
        pytest.skip("no promtool: set PROMTOOL to what tools/find-promtool prints")
    process = subprocess.run([program, *args], capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stdout + process.stderr


def run_tests(folder, tests, rule_files=()):
    path = folder / "tests.json"
    path.write_text(
        json.dumps({"rule_files": list(rule_files), "evaluation_interval": "30s", "tests": tests})
    )
    promtool("test", "rules", path)


def write_rules(folder, *args):
    path = folder / "rules.yaml"
    path.write_text(sickbay("profile", "render", "--format", "prometheus", *args).out)
    return path


def series(name, values, **labels):
    """A sample every 30 s. A plain number is repeated for 20 minutes."""
    text = ",".join(f'{key}="{value}"' for key, value in labels.items())
    return {
        "series": f"{name}{{{text}}}",
        "values": f"{values}x40" if type(values) is int else values,
    }


def gpu(model="NVIDIA H100 80GB HBM3", labels=None, **changes):
    own = {"job": "dcgm", "instance": "i", "UUID": "GPU-a", "modelName": model, **(labels or {})}
    readings = {**HEALTHY, **changes}
    return [series(DEV + name, v, **own) for name, v in readings.items() if v is not None]


def up(values=1, job="dcgm", instance="i"):
    return [series("up", values, job=job, instance=instance)]


def case(name, inputs, *alerts, at="10m", exporter=None):
    """Exactly these alerts fire, once each. Write a coverage alert as NAME FIELD."""
    count = (
        'count by (alertname, field) (ALERTS{alertstate="firing", alertname="GPUMetricMissing"})'
    )
    count += ' or on (alertname) count by (alertname) (ALERTS{alertstate="firing"})'
    samples = []
    for alert, _, field in (each.partition(" ") for each in alerts):
        labels = f'alertname="{alert}"' + (f',field="{DEV}{field}"' if field else "")
        samples.append({"labels": f"{{{labels}}}", "value": 1})
    return {
        "name": name,
        "interval": "30s",
        "input_series": inputs + (up() if exporter is None else exporter),
        "promql_expr_test": [{"expr": count, "eval_time": at, "exp_samples": samples}],
    }


def mig(**changes):
    return [each for i in range(3) for each in gpu(labels={"GPU_I_ID": i}, **changes)]


def pod_change(before, after):
    first = gpu(labels={"pod": "a"}, **{**GONE, "PCIE_REPLAY_COUNTER": f"{before}x18 stale"})
    second = gpu(labels={"pod": "b"}, **{**GONE, "PCIE_REPLAY_COUNTER": f"_x19 {after}x5"})
    return gpu(PCIE_REPLAY_COUNTER=None) + first + second


FAULTS = [
    case("healthy, with no Xid series", gpu()),
    case("at the power cap", gpu(CLOCKS_EVENT_REASONS=0x4)),
    case("every harmless reason", gpu(CLOCKS_EVENT_REASONS=0x117)),
    *(case(f"bit {b}", gpu(CLOCKS_EVENT_REASONS=b | 4), "GPUSlowdown") for b in (8, 64, 128)),
    case("slowed by the driver", gpu(CLOCKS_EVENT_REASONS=0x24), "GPUThermalSlowdown"),
    case("a brief slowdown", gpu(CLOCKS_EVENT_REASONS="0x19 8 0")),
    case("remap failed", gpu(ROW_REMAP_FAILURE=1), "GPURemapFailed"),
    case("remap pending", gpu(ROW_REMAP_PENDING=1), "GPURepairPending"),
    case("ECC", gpu(ECC_DBE_VOL_TOTAL=1), "GPUEcc"),
    case("recovery", gpu(GET_GPU_RECOVERY_ACTION=2), "GPURecoveryAction"),
    case("SRAM", gpu(THRESHOLD_SRM=1), "GPUSramLimit"),
    case("unrepairable", gpu(MEMORY_UNREPAIRABLE_FLAG=1), "GPUUnrepairable"),
    case("fabric failed", gpu(FABRIC_MANAGER_STATUS=4), "GPUFabricFailed"),
    case("fabric unknown to DCGM", gpu(FABRIC_MANAGER_STATUS=6)),
    case("62 pages", gpu("Tesla T4", **VOLTA, RETIRED_SBE=60, RETIRED_DBE=2)),
    case("63 pages", gpu("Tesla T4", **VOLTA, RETIRED_SBE=60, RETIRED_DBE=3), "GPURetiredPages"),
    case("one alert for three instances", mig(ROW_REMAP_FAILURE=1), "GPURemapFailed"),
    *(
        case(
            f"blank {blank}",
            gpu(ECC_DBE_VOL_TOTAL=blank, CLOCKS_EVENT_REASONS=blank, XID_ERRORS=blank),
            "GPUMetricMissing ECC_DBE_VOL_TOTAL",
            "GPUMetricMissing CLOCKS_EVENT_REASONS",
        )
        for blank in BLANKS
    ),
]
COUNTERS = [
    case("30 a minute on Gen5", gpu(PCIE_REPLAY_COUNTER="0+15x40")),
    case("32 a minute on Gen5", gpu(PCIE_REPLAY_COUNTER="0+16x40"), "GPUPcieReplays"),
    case("16 on Gen4", gpu("NVIDIA A100-SXM4-80GB", PCIE_REPLAY_COUNTER="0+8x40")),
    case(
        "18 on Gen4", gpu("NVIDIA A100-SXM4-80GB", PCIE_REPLAY_COUNTER="0+9x40"), "GPUPcieReplays"
    ),
    case("a model with no known limit", gpu("NVIDIA RTX A1000", PCIE_REPLAY_COUNTER="0+99x40")),
    case("instances are not added up", mig(PCIE_REPLAY_COUNTER="0+15x40")),
    case("a reset", gpu(PCIE_REPLAY_COUNTER="9000x18 0 1")),
    case("into a blank", gpu(PCIE_REPLAY_COUNTER=f"9000x19 {BLANKS[0]}")),
    case("out of a blank", gpu(PCIE_REPLAY_COUNTER=f"9000x18 {BLANKS[2]} 9000")),
    case("past 2^31", gpu(PCIE_REPLAY_COUNTER="3000000000+99x40"), "GPUPcieReplays"),
    case("a new pod", pod_change(9000, 9000)),
    case("growth across pods", pod_change(9000, 9100), "GPUPcieReplays"),
]
XIDS = [
    case("a first Xid", gpu(XID_ERRORS="_x18 79x9"), "GPUXid"),
    case("an application's Xid", gpu(XID_ERRORS="0x18 13x9")),
    case("an Xid that the catalog lacks", gpu(XID_ERRORS="0x18 999x9"), "GPUXid"),
    case(
        "an old Xid",
        gpu(XID_ERRORS="79x130", **{k: f"{v}x130" for k, v in HEALTHY.items()}),
        at="61m",
    ),
]
COVERAGE = [
    case("missing", gpu(ROW_REMAP_FAILURE=None), "GPUMetricMissing ROW_REMAP_FAILURE"),
    case(
        "on one of two", gpu(GPU_TEMP=None) + gpu(labels={"UUID": "b"}), "GPUMetricMissing GPU_TEMP"
    ),
    case("not of this generation", gpu("Tesla V100-SXM2-32GB", **VOLTA)),
    case("not with MIG", mig(ROW_REMAP_FAILURE=None)),
    case("not in MIG mode", gpu(ROW_REMAP_FAILURE=None, MIG_MODE=1)),
    case("not with ECC off", gpu(ECC_DBE_VOL_TOTAL=None, ECC_CURRENT=0)),
    case("not on a vGPU", gpu("NVIDIA A10-24Q", **{**GONE, "SM_CLOCK": 1})),
    case(
        "a lost GPU",
        gpu() + gpu(labels={"UUID": "b"}, **dict.fromkeys(HEALTHY, "0 stale")),
        "GPUMetricsVanished",
    ),
    case("an empty answer", [], "GPUMetricsAbsent"),
    case("no exporter", [], "GPUMetricsAbsent", exporter=[]),
    case("never up", [], "GPUExporterDown", exporter=up(0)),
    case(
        "down, in a job of any name",
        gpu()
        + gpu(
            labels={"job": "x", "instance": "j", "UUID": "b"}, **dict.fromkeys(HEALTHY, "0 stale")
        ),
        "GPUExporterDown",
        exporter=up() + up("1 0x40", "x", "j"),
    ),
    case("another job is down", gpu(), exporter=up() + up(0, "node", "j")),
]


@pytest.mark.parametrize(
    "cases", [FAULTS, COUNTERS, XIDS, COVERAGE], ids=["faults", "counters", "xids", "coverage"]
)
def test_alerts_fire_exactly_when_they_should(tmp_path, cases):
    run_tests(tmp_path, cases, [write_rules(tmp_path, "extended-health").name])


def test_each_alert_has_a_case_that_fires(tmp_path):
    groups = yaml.safe_load(write_rules(tmp_path, "deep-diagnostics").read_text())["groups"]
    expected = json.dumps(
        [c["promql_expr_test"][0]["exp_samples"] for c in FAULTS + COUNTERS + XIDS + COVERAGE]
    )
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}
    assert len(alerts) > 10
    assert {alert for alert in alerts if f'\\"{alert}\\"' not in expected} == set()


def test_the_sites_xid_policy_applies(tmp_path):
    rules = write_rules(tmp_path, "baseline", "--set", "xid.ignore=79", "--set", "xid.enforce=13")
    cases = [case("ignored", gpu(XID_ERRORS=79)), case("enforced", gpu(XID_ERRORS=13), "GPUXid")]
    run_tests(tmp_path, cases, [rules.name])


def test_two_exporters_cover_a_gpu_together(tmp_path):
    extended = dict.fromkeys(["ROW_REMAP_PENDING", "ECC_DBE_VOL_TOTAL", "CLOCKS_EVENT_REASONS"], 0)
    first = gpu(**dict.fromkeys(extended))
    second = gpu(labels={"instance": "j"}, **{**GONE, **extended, "PCIE_LINK_WIDTH": 16})
    cases = [
        case("both", first + second, exporter=up() + up(instance="j")),
        case("only AKS's", first, *(f"GPUMetricMissing {name}" for name in extended)),
    ]
    run_tests(tmp_path, cases, [write_rules(tmp_path, "extended-health", "--beside-aks").name])


@pytest.mark.parametrize(
    "args", ["baseline --gpu t4", "extended-health --exporter 3.6.1", "deep-diagnostics"]
)
def test_promtool_accepts_the_rules(tmp_path, args):
    promtool("check", "rules", "--lint-fatal", write_rules(tmp_path, *args.split()))


def queries(board):
    panels = json.loads((REPO / f"deploy/grafana/{board}.json").read_text())["panels"]
    for panel in panels:
        for target in panel.get("targets", []):
            expr = target["expr"].replace("$node", "n1").replace("$__rate_interval", "2m")
            yield panel["title"], expr


def evaluate(folder, inputs, expectations):
    checks = [
        {"expr": expr, "eval_time": "3m", "exp_samples": [{"labels": labels, "value": value}]}
        for expr, labels, value in expectations
    ]
    run_tests(folder, [{"interval": "30s", "input_series": inputs, "promql_expr_test": checks}])


@pytest.mark.parametrize("host", ["Hostname", "hostname"])
def test_every_panel_has_data(tmp_path, host):
    fields = sickbay("profile", "show", "deep-diagnostics", "--json").json["fields"]
    inputs = [series(field["name"], "0+1x9", UUID="a", gpu=0, **{host: "n1"}) for field in fields]
    inputs += [series(f"sickbay_{of}_status", 1, node="n1") for of in ("node", "gpu")]
    inputs += [series("sickbay_finding", 1, rule=rule) for rule in ("gpu.xid", "gpu.coverage")]
    inputs += [series("sickbay_source_state", 1, node="n1", source="gpu_metrics", state="ok")]
    every = [expr for board in ("health", "nvlink", "throttling") for _, expr in queries(board)]
    assert len(every) > 50
    evaluate(tmp_path, inputs, [(f"group({expr})", "{}", 1) for expr in every])


def test_panels_count_a_shared_gpu_once_and_show_only_their_node(tmp_path):
    panels = dict([*queries("nvlink"), *queries("throttling")])
    inputs = [
        series(DEV + name, values, UUID=host, gpu=0, Hostname=host, hpc_job=job)
        for name, values in {
            "NVLINK_REPLAY_ERROR_COUNT_L12": "0+30x9",
            "POWER_VIOLATION": "0+15000000000x9",
            "CLOCKS_EVENT_REASONS": 0x44,
        }.items()
        for host, job in [("n1", 7), ("n1", 8), ("n2", 7)]
    ]
    of_job = '({}) and on (hpc_job) {{hpc_job="7"}}'.format
    owned = '{gpu="0",UUID="n1",hpc_job="7"}'
    expectations = [
        (panels["Replays on one link, per minute"], '{gpu="0",UUID="n1",link="12"}', 60),
        (of_job(panels["Time slowed by the power cap"]), owned, 0.5),
        (of_job(panels["Slowed by the hardware due to heat"]), owned, 1),
        (of_job(panels["Slowed by the power brake"]), owned, 0),
    ]
    evaluate(tmp_path, inputs, expectations)

"""The profile from its two sources, for a check and for the agent."""

import signal

import pytest

from harness import GPU, sickbay, wait_until, xid
from metrics import BASELINE, EXTENDED, Exporter, equip, series

NO_PERMISSION, NOT_SUPPORTED, GPU_IS_LOST = 4, 3, 15
QUICK = "gpu.interval=1s"
CRC = "DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_L*"


@pytest.fixture
def exporter(node):
    server = Exporter(len(node.gpus))
    yield server
    server.close()


def scrapes_again(exporter):
    count = len(exporter.requests)
    wait_until(lambda: len(exporter.requests) >= count + 2)


def has_metrics(result):
    """A probe that takes over 250 ms reports the GPUs' health before their metrics."""
    return "gpu_metrics" in result.coverage


def active(result):
    return [finding["rule"] for finding in result.matching(state="active")]


@pytest.mark.parametrize("profile", ["baseline", "extended-health", "deep-diagnostics"])
def test_a_busy_h100_is_healthy_from_nvml(node, profile):
    equip(node).gpus[GPU] |= {"reasons": 0x24, "f74": 10**15, "e2": 10**6, "replays": 10**6}
    result = node.check(f"gpu.profile={profile}")
    assert (result.code, result.findings, result.coverage["gpu_metrics"]) == (0, [], "ok")


@pytest.mark.parametrize(
    ("reading", "rule"),
    [
        ({"sram": 1}, "gpu.sram-limit"),
        ({"unrepairable": 1}, "gpu.unrepairable"),
        ({"reasons": 0x88}, "gpu.slowdown"),
        ({"model": "Tesla_V100-SXM2-32GB", "f29": 60, "f30": 3}, "gpu.retired-pages"),
    ],
)
def test_nvml_metrics_reach_only_the_rules_of_the_profile(node, reading, rule):
    equip(node).gpus[GPU] |= reading
    assert node.check().finding(rule=rule)["subject"] == f"gpu/{GPU}"
    assert node.check("gpu.profile=baseline").findings == []


@pytest.mark.parametrize("code", [NO_PERMISSION, NOT_SUPPORTED])
def test_a_required_field_that_nvml_refuses_is_unknown(node, code):
    equip(node).gpus[GPU]["nvmlDeviceGetPcieReplayCounter"] = code
    result = node.check()
    assert (result.code, result.gpus[GPU], result.coverage["nvml"]) == (2, "unknown", "ok")
    assert "PCIE_REPLAY_COUNTER" in result.finding(rule="gpu.coverage")["evidence"][0]


def test_an_unsupported_field_is_no_gap_on_an_unlisted_model(node):
    gpu = equip(node, "NVIDIA X900").gpus[GPU]
    gpu["nvmlDeviceGetPowerUsage"] = NOT_SUPPORTED
    assert node.check().code == 0
    gpu["nvmlDeviceGetPowerUsage"] = NO_PERMISSION
    assert node.check().code == 2


def test_an_old_driver_and_a_field_that_needs_root_leave_no_gap(node):
    equip(node).gpus[GPU]["nvmlDeviceGetSramEccErrorStatus"] = NO_PERMISSION
    assert node.check().code == 0
    node.library = node.library.parents[1] / "nvml-old" / node.library.name
    node.gpus[GPU]["reasons"] = 0x48
    assert active(node.check()) == ["gpu.slowdown"]


def test_a_check_scrapes_the_exporter_and_still_probes(node, exporter):
    exporter.values[1]["ROW_REMAP_FAILURE"] = 1
    node.gpus[GPU]["live"] = GPU_IS_LOST
    result = node.check(exporter.setting, env={"http_proxy": "http://127.0.0.1:1"})
    assert sorted(active(result)) == ["gpu.lost", "gpu.remap-failed"]
    assert exporter.requests == ["GET /metrics HTTP/1.1"]


@pytest.mark.parametrize(
    ("failure", "cause"),
    [("closed", "onnect"), ("empty", "no GPU"), ("error", "HTTP 500"), ("foreign", "another node")],
)
def test_a_failing_exporter_is_never_a_hardware_fault(node, exporter, failure, cause):
    exporter.values[0]["ROW_REMAP_FAILURE"] = 1
    exporter.status = 500 if failure == "error" else 200
    exporter.page = {"empty": "", "foreign": exporter.text().replace("GPU-0", "GPU-9")}.get(failure)
    if failure == "closed":
        exporter.close()
    result = node.check(exporter.setting)
    assert (result.code, result.matching(status="unhealthy")) == (2, [])
    assert cause in next(c for c in result.node["coverage"] if c["state"] == "blind")["detail"]


def test_a_node_with_no_gpus_needs_no_exporter(node, exporter):
    exporter.close()
    for pci in list(node.gpus):
        node.unplug(pci)
        del node.gpus[pci]
    result = node.check(exporter.setting)
    assert (result.code, result.coverage["gpu_metrics"]) == (0, "absent")


def test_an_exporter_must_supply_the_profile_for_each_gpu(node, exporter):
    extended = "gpu.profile=extended-health"
    assert node.check(exporter.setting).code == 0
    assert set(node.check(exporter.setting, extended).gpus.values()) == {"unknown"}
    exporter.values = [{**BASELINE, **EXTENDED}] * 3
    result = node.check(exporter.setting, extended)
    assert list(result.gpus.values()) == ["healthy"] * 3 + ["unknown"]


def test_an_old_exporter_is_matched_by_uuid(node, exporter):
    exporter.values[2]["ROW_REMAP_FAILURE"] = 1
    exporter.page = exporter.text().replace("pci_bus_id", "other")
    assert node.check(exporter.setting).finding()["subject"] == "gpu/0000:3d:00.0"


def test_a_fault_from_the_exporter_stays_while_it_is_down_and_then_recovers(agent, exporter):
    exporter.values[0]["ROW_REMAP_PENDING"] = 1
    agent.start(exporter.setting, QUICK).reaches("unhealthy")
    exporter.status = 500
    result = agent.shows(lambda result: result.coverage["gpu_metrics"] == "blind")
    assert active(result) == ["gpu.repair-pending"]
    exporter.values[0]["ROW_REMAP_PENDING"], exporter.status = 0, 200
    agent.reaches("healthy")
    agent.wait_for_events("finding-cleared")
    assert [event["event-type"] for event in agent.events("finding-")] == [
        "finding-active",
        "finding-probation",
        "finding-cleared",
    ]


def test_one_empty_page_during_a_reload_changes_nothing(agent, exporter):
    agent.start(exporter.setting, QUICK).reaches("healthy")
    before = agent.events("source-")
    pages = iter([""])
    exporter.page = lambda: next(pages, None)
    scrapes_again(exporter)
    scrapes_again(exporter)
    assert agent.events("source-") == before


def test_a_counter_is_followed_through_new_labels_and_a_reset(agent, exporter):
    exporter.values[0]["PCIE_REPLAY_COUNTER"] = 9000
    agent.start(exporter.setting, QUICK)
    for labels, value in ((',pod="a"', 9010), (',pod="b"', 5)):
        exporter.labels, exporter.values[0]["PCIE_REPLAY_COUNTER"] = labels, value
        scrapes_again(exporter)
    assert agent.status().findings == []
    exporter.labels, exporter.values[0]["PCIE_REPLAY_COUNTER"] = ',pod="c"', 30
    finding = agent.reaches("degraded").finding(rule="gpu.pcie-replays")
    assert "grew by 35 within 1m, past the limit of 31" in finding["evidence"][0]


def test_an_old_xid_is_history_and_a_new_one_counts_once(node, agent, exporter):
    exporter.values[0]["XID_ERRORS"] = 79
    result = agent.start(exporter.setting, QUICK).finds(xid=79)
    assert (result.code, result.finding(xid=79)["state"]) == (0, "history")

    node.write_log(xid(48, gpu="0000:3c:00.0"))
    exporter.values[1]["XID_ERRORS"], exporter.values[2]["XID_ERRORS"] = 48, 119
    assert agent.finds(xid=119).finding(xid=48)["count"] == 1
    node.run("clear")
    agent.stop()
    agent.start(exporter.setting, QUICK)
    scrapes_again(exporter)
    assert agent.status().code == 0


def test_a_site_rule_on_a_rate_takes_a_gpu_out_until_the_settings_drop_it(node, agent, tmp_path):
    config = tmp_path / "settings"
    config.write_text(
        "gpu:\n  profile: deep-diagnostics\n  promote:\n"
        f"    - {{name: crc, field: {CRC}, rate: 60/h,\n"
        "       window: 1h, models: h100, status: unhealthy}\n"
    )
    equip(node).gpus[GPU]["e3.7"] = 10**6
    agent.start(QUICK, args=("--config", config))
    assert agent.shows(has_metrics).code == 0
    node.gpus[GPU]["e3.7"] += 61
    node.apply()
    finding = agent.reaches("unhealthy").finding(rule="site.crc")
    assert not finding["certain"] and "COUNT_L7 grew by 61" in finding["evidence"][0]
    config.write_text("")
    agent.process.send_signal(signal.SIGHUP)
    agent.finds(rule="site.crc", state="history")


def test_the_field_of_a_site_rule_is_required(node, exporter):
    rule = f"gpu.promote=[{{name: crc, field: {CRC}, rate: 1/s, window: 1m, models: all}}]"
    exporter.values = [{**BASELINE, **EXTENDED} for _ in node.gpus]
    exporter.values[0]["NVLINK_CRC_DATA_ERROR_COUNT_L4"] = 0
    result = node.check(exporter.setting, "gpu.profile=deep-diagnostics", rule)
    assert list(result.gpus.values()) == ["healthy"] + ["unknown"] * 3


@pytest.mark.parametrize(
    ("profile", "tuning", "is_refused"),
    [
        ("baseline", "gpu.slowdown, status: unhealthy", True),
        ("baseline", "gpu.sram-limit, mode: on", True),
        ("baseline", "gpu.slowdown, mode: off", False),
        ("baseline", "gpu.ecc, mode: on", False),  # the probe reads it
        ("baseline", "gpu.pcie-replays, status: unhealthy", False),
        ("extended-health", "gpu.slowdown, status: unhealthy", False),
    ],
)
def test_tuning_is_refused_if_the_profile_lacks_the_rules_field(node, profile, tuning, is_refused):
    settings = ("--set", f"gpu.profile={profile}", "--set", f"rules=[{{name: {tuning}}}]")
    result = node.run("config", "check", *settings)
    assert result.code == is_refused
    assert ("set gpu.profile to extended-health" in result.out + result.err) == is_refused


def test_tuning_is_allowed_if_an_exporter_supplies_a_field_outside_the_profile(node, exporter):
    exporter.values[0]["CLOCKS_EVENT_REASONS"] = 0x8
    tuning = "rules=[{name: gpu.slowdown, status: unhealthy, window: 0s}]"
    assert (
        node.check(exporter.setting, tuning).finding(rule="gpu.slowdown")["status"] == "unhealthy"
    )
    promise = node.check(exporter.setting, "rules=[{name: gpu.slowdown, mode: on}]")
    assert "set gpu.profile to extended-health" in promise.out + promise.err


def test_a_hung_metric_is_a_stuck_probe(node):
    equip(node).gpus[GPU]["nvmlDeviceGetPowerUsage"] = "hang"
    result = node.check("gpu.timeout=3s")
    assert "nvmlDeviceGetPowerUsage" in result.finding(rule="gpu.probe-stuck")["evidence"][0]
    assert list(result.gpus.values()) == ["unknown"] + ["healthy"] * 3


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (f"field: {CRC}, rate: 1/s", "outside the profile extended-health"),
        ("field: DCGM_FI_DEV_GPU_TEMPS, above: 1", "the nearest is DCGM_FI_DEV_GPU_TEMP"),
        ("field: DCGM_FI_DEV_GPU_TEMP", "one of above, below and rate"),
        ("field: DCGM_FI_DEV_GPU_TEMP, above: 1, below: 2", "one of above, below and rate"),
        ("field: DCGM_FI_DEV_GPU_TEMP, rate: 1/s", "is a gauge"),
        ("field: DCGM_FI_DEV_GPU_TEMP, above: hot", "is not a number"),
        ("field: DCGM_FI_DEV_XID_ERRORS, above: 0", "not a quantity"),
        ("field: DCGM_FI_DEV_VGPU_LICENSE_STATUS, below: 1", "NVML does not supply"),
        ("field: DCGM_FI_DEV_PCIE_REPLAY_COUNTER, rate: 5", "is not a rate"),
        ("field: DCGM_FI_DEV_PCIE_REPLAY_COUNTER, rate: 5%", "a counter of time"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rule, cause):
    text = f"gpu:\n  promote:\n    - {{name: a, window: 1m, models: [all], {rule}}}\n"
    result = sickbay("config", "check", "-", stdin=text.encode())
    assert result.code == 1 and cause in result.err and "gpu.promote" in result.err


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("gpu.promote=[{name: a, field: DCGM_FI_DEV_GPU_TEMP, above: 1, models: all}]", "window"),
        ("gpu.promote=[{name: a, field: DCGM_FI_DEV_GPU_TEMP, above: 1, window: 1m}]", "models"),
        ("gpu.promote=[{name: a, field: x, above: 1, window: 1m, models: h1000}]", "not a model"),
        (f"gpu.promote=[{{name: a, field: {CRC}, rate: 1/s, window: 1m, models: all}}]", "profile"),
        ("gpu.waive=GPU_TEMP", "no profile has a field"),
    ],
)
def test_the_agent_refuses_such_settings(agent, setting, cause):
    agent.spawn(setting)
    assert agent.process.wait(timeout=30) == 3
    assert cause in agent.output.read_text()


def test_a_scrape_is_no_kernel_log(node):
    node.log.write_text("\n".join(series(BASELINE)) + "\n")
    assert node.check().coverage["kernel_log"] == "blind"


@pytest.mark.parametrize("with_agent", [False, True])
def test_a_crash_while_reading_a_metric_hides_no_fault(node, agent, with_agent):
    equip(node).gpus[GPU]["nvmlDeviceGetEncoderUtilization"] = "crash"
    node.gpus["0000:3d:00.0"]["ecc"] = 1
    result = agent.start().shows(has_metrics) if with_agent else node.check()
    assert result.matching(rule="gpu.ecc")
    assert list(result.gpus.values()) == ["healthy", "healthy", "unhealthy", "healthy"]
    assert (result.coverage["nvml"], result.coverage["gpu_metrics"]) == ("ok", "blind")
    assert "died in nvmlDeviceGetEncoderUtilization" in result.out


@pytest.mark.parametrize(
    ("field", "links"),
    [("DCGM_FI_PROF_DRAM_ACTIVE", 18), ("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", 18), (CRC, 0)],
)
def test_a_site_rules_field_that_is_not_expected_is_no_gap(node, field, links):
    rule = f"gpu.promote=[{{name: a, field: {field}, above: 9, window: 1m, models: h100}}]"
    assert equip(node, links=links).check("gpu.profile=deep-diagnostics", rule).code == 0


@pytest.mark.parametrize("words", [{"fabric": 0}, {"nvmlDeviceGetPowerUsage": "flaky"}])
def test_no_fabric_or_one_failed_call_is_no_fault(node, words):
    equip(node).gpus[GPU] |= words
    assert node.check().code == 0


def test_another_nodes_exporter_is_rejected_even_if_the_probe_partly_fails(node, exporter):
    node.gpus[GPU]["live"] = NO_PERMISSION
    exporter.values[1]["ROW_REMAP_FAILURE"] = 1
    exporter.page = exporter.text().replace("GPU-0", "GPU-9")
    assert node.check(exporter.setting).code == 2


def test_the_probe_decides_which_fields_an_exporter_may_lack(node, exporter):
    equip(node).gpus[GPU]["f1"] = 0
    exporter.values[0]["ROW_REMAP_FAILURE"] = None
    assert node.check(exporter.setting).code == 0

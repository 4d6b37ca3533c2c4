"""sickbay scan on saved scrapes of dcgm-exporter."""

import csv
import gzip

import pytest

from harness import GPU, REPO, dmesg, sickbay, xid
from metrics import BASELINE, series

CASES = REPO / "tests/cases/dcgm"
with (CASES / "expected.tsv").open() as table:
    EXPECTED = {row["file"]: row["outcome"] for row in csv.DictReader(table, delimiter="\t")}
CODES = {"healthy": 0, "degraded": 0, "unhealthy": 1, "unknown": 2, "invalid": 1}


def gpu(model="NVIDIA H100 80GB HBM3", **changes):
    return series({**BASELINE, **changes}, model=model)


def verdicts(result):
    return [(finding["rule"], finding["status"]) for finding in result.findings]


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.glob("*.prom")))
def test_each_case_gives_its_outcome(name):
    result = sickbay("scan", "--json", CASES / name)
    assert (result.json["status"], result.code) == (EXPECTED[name], CODES[EXPECTED[name]])


def test_mig_instances_are_one_gpu():
    assert len(sickbay("scan", "--json", CASES / "mig-repeats-gpu-values.prom").node["gpus"]) == 1


def test_a_gpu_with_no_address_is_reported_by_its_uuid():
    gpus = sickbay("scan", "--json", CASES / "sentinels-as-readings.prom").node["gpus"]
    assert [(g["pci"], g["uuid"][-1], g["status"]) for g in gpus] == [
        (None, "1", "healthy"),
        (None, "2", "unknown"),
    ]


@pytest.mark.parametrize(
    ("changes", "rule", "status", "remedy"),
    [
        (
            {"ROW_REMAP_FAILURE": None, "ROW_REMAP_FAILED": 1},
            "remap-failed",
            "unhealthy",
            "replace",
        ),
        ({"ECC_DBE_VOL_TOTAL": 2}, "ecc", "unhealthy", "reset-gpu"),
        ({"ROW_REMAP_PENDING": 1}, "repair-pending", "unhealthy", "reset-gpu"),
        (
            {"ROW_REMAP_PENDING": 1, "RETIRED_PENDING": 0},
            "repair-pending",
            "unhealthy",
            "reset-gpu",
        ),
        ({"GET_GPU_RECOVERY_ACTION": 2}, "recovery-action", "unhealthy", "reboot"),
        ({"THRESHOLD_SRM": 1}, "sram-limit", "unhealthy", "replace"),
        ({"MEMORY_UNREPAIRABLE_FLAG": "1.000000"}, "unrepairable", "unhealthy", "replace"),
        ({"RETIRED_SBE": 50, "RETIRED_DBE": 13}, "retired-pages", "unhealthy", "replace"),
        ({"FABRIC_MANAGER_STATUS": 4}, "fabric-failed", "unhealthy", "reboot"),
        ({"CLOCK_THROTTLE_REASONS": 0x4C}, "slowdown", "degraded", "inspect"),
        ({"XID_ERRORS": 79}, "xid", "unhealthy", "reboot"),
    ],
)
def test_every_rule_whose_field_is_there_applies(scan, changes, rule, status, remedy):
    (finding,) = scan(gpu(**changes)).findings
    assert (finding["rule"], finding["subject"]) == (f"gpu.{rule}", f"gpu/{GPU}")
    assert (finding["status"], finding["remedy"]) == (status, remedy)


@pytest.mark.parametrize(
    "changes",
    [
        {"CLOCKS_EVENT_REASONS": 0x125, "POWER_VIOLATION": 10**15, "THERMAL_VIOLATION": 10**15},
        {"ECC_DBE_AGG_TOTAL": 9, "ECC_SBE_VOL_TOTAL": 10**6, "UNCORRECTABLE_REMAPPED_ROWS": 7},
        {"PCIE_REPLAY_COUNTER": 2**31 + 5},
        {"RETIRED_SBE": 50, "RETIRED_DBE": 12},
        {"NVLINK_CRC_FLIT_ERROR_COUNT_L3": 10**9, "GPU_TEMP": 110},
        {"ECC_DBE_VOL_TOTAL": 2**63 - 14, "XID_ERRORS": 2**31 - 16, "THRESHOLD_SRM": "NaN"},
        {"FABRIC_MANAGER_STATUS": 6},
    ],
)
def test_telemetry_and_history_are_no_fault(scan, changes):
    result = scan(gpu(**changes))
    assert (result.code, result.findings) == (0, [])


def test_an_xid_of_unknown_age_is_inferred_and_follows_the_policy(scan):
    assert scan(gpu(XID_ERRORS=48)).finding(xid=48)["certain"] is False
    assert scan(gpu(XID_ERRORS=48), "--set", "xid.ignore=48").code == 0
    assert scan(gpu(XID_ERRORS=13)).json["status"] == "healthy"


def test_a_contained_xid_in_the_scrape_or_the_log_explains_the_ecc_count(scan, tmp_path):
    assert scan(gpu(XID_ERRORS=94, ECC_DBE_VOL_TOTAL=1)).json["status"] == "degraded"
    (tmp_path / "n1").write_text("\n".join(dmesg(xid(94))) + "\n")
    result = scan(gpu(ECC_DBE_VOL_TOTAL=1), tmp_path / "n1")
    assert (result.json["status"], set(result.coverage)) == (
        "degraded",
        {"kernel_log", "gpu_metrics"},
    )


@pytest.mark.parametrize(
    "blank",
    [
        None,
        2147483634,
        9223372036854775794,
        "140737488355330.000000",
        "9.223372036854776e+18",
        "N/A",
    ],
)
@pytest.mark.parametrize("field", BASELINE)
def test_a_required_field_that_is_blank_or_missing_is_unknown(scan, field, blank):
    result = scan(gpu(**{field: blank}) + series(BASELINE, 1))
    assert (result.code, list(result.gpus.values())) == (2, ["unknown", "healthy"])
    assert result.finding()["evidence"] == [f"no reading of DCGM_FI_DEV_{field}"]


@pytest.mark.parametrize(
    ("model", "status"),
    [
        ("Tesla V100-SXM2-32GB", "healthy"),
        ("Tesla T4", "healthy"),
        ("NVIDIA A10-24Q", "healthy"),
        ("NVIDIA GeForce RTX 4090", "healthy"),
        ("NVIDIA RTX A4000", "healthy"),
        ("NVIDIA A10", "unknown"),
        ("NVIDIA-A100-SXM4-80GB", "unknown"),
        ("NVIDIA GB200", "unknown"),
    ],
)
def test_only_what_the_model_has_is_required(scan, model, status):
    assert scan(gpu(model, ROW_REMAP_FAILURE=None)).json["status"] == status


def test_mig_ecc_turned_off_and_a_waiver_make_a_field_optional(scan):
    lacking = {**BASELINE, "ROW_REMAP_FAILURE": None}
    assert scan(series(lacking, labels=',GPU_I_ID="3"')).code == 0
    assert scan(series({**lacking, "ECC_CURRENT": 0})).code == 0
    assert scan(series(lacking), "--set", "gpu.waive=*REMAP*").code == 0
    assert scan(series(lacking), "--set", "gpu.waive=DCGM_FI_DEV_GPU_TEMP").code == 2


def test_a_known_fault_is_worse_than_a_missing_field(scan):
    result = scan(gpu(ROW_REMAP_FAILURE=1, GPU_TEMP=None))
    assert verdicts(result) == [("gpu.remap-failed", "unhealthy"), ("gpu.coverage", "unknown")]
    assert (result.code, result.gpus) == (1, {GPU: "unhealthy"})


def test_no_series_or_too_few_gpus_is_unknown(scan):
    assert scan(["# TYPE DCGM_FI_DEV_GPU_TEMP gauge"]).coverage == {"gpu_metrics": "blind"}
    result = scan(gpu(), "--set", "gpu.expect=2")
    assert (result.code, result.findings) == (2, [])


def test_each_host_is_a_node_and_localhost_is_the_file(scan):
    bad = {**BASELINE, "ROW_REMAP_FAILURE": 1}
    lines = series(bad, host="a") + series(BASELINE, host="b") + series(BASELINE, host="localhost")
    lines = [line.replace('Hostname="b"', 'hostname="b"') + " 1700000000000" for line in lines]
    assert scan(lines).statuses == {"a": "unhealthy", "b": "healthy", "log": "healthy"}


def test_two_exporters_pages_make_one_node(scan, tmp_path):
    (tmp_path / "second").write_text("\n".join(series({"ROW_REMAP_PENDING": 1})) + "\n")
    assert verdicts(scan(gpu(), tmp_path / "second")) == [("gpu.repair-pending", "unhealthy")]


def test_a_scrape_as_people_save_it(scan):
    text = "\r\n".join(
        ["$ curl -i :9400/metrics", "HTTP/1.1 200 OK", "", *gpu(ROW_REMAP_FAILURE=1)]
    )
    for content in (b"\xef\xbb\xbf" + text.encode(), gzip.compress(text.encode())):
        assert scan(content).code == 1
    assert sickbay("scan", "-", stdin=text.encode()).code == 1


def test_a_scrape_that_is_cut_short_is_refused(scan):
    result = scan("\n".join(gpu())[:-30].encode())
    assert result.code == 3 and "truncated" in result.err


def test_a_ticket_that_quotes_a_metric_is_still_a_log(scan):
    result = scan(series({"GPU_TEMP": 40}) + dmesg(xid(13)))
    assert (result.code, result.statuses) == (0, {"log": "healthy", "n1": "healthy"})


def test_a_node_that_is_only_in_a_scrape_needs_the_required_fields(scan):
    metrics = series({"GPU_TEMP": 40}, host="localhost")
    lines = [f"n1: {line}" for line in dmesg(xid(13)) + metrics] + [f"n2: {metrics[0]}"]
    assert scan(lines).statuses == {"n1": "healthy", "n2": "unknown"}


def test_a_word_before_a_quoted_metric_is_not_a_node_name(scan):
    (metric,) = series({"ROW_REMAP_FAILURE": 1}, host="localhost")
    assert scan([*dmesg(xid(13)), f"Output: {metric}"]).statuses == {"log": "unhealthy"}


@pytest.mark.parametrize("above", ["", "# TYPE DCGM_FI_DEV_ROW_REMAP_FAILURE gauge"])
@pytest.mark.parametrize("quote", ["", "> ", "n7: "])
def test_a_users_message_in_the_journal_is_not_a_scrape(scan, above, quote):
    wrapper = "Apr 07 06:01:00 n1 train.py[4242]: "
    forged = [above, *(quote + line for line in series({"ROW_REMAP_FAILURE": 1}, host="n7"))]
    lines = [wrapper + "starting", *(" " * len(wrapper) + line for line in forged)]
    result = scan(["Apr 07 06:00:00 n1 kernel: usb 1-1: new device", *lines])
    assert result.statuses == {"n1": "healthy"}


def test_a_fault_counts_when_it_is_quoted_beside_a_log(scan, tmp_path):
    lines = series({"ROW_REMAP_FAILURE": 1}, host="log") + dmesg(xid(13))
    result = scan(lines, "--set", "gpu.expect=8")
    assert verdicts(result) == [("gpu.remap-failed", "unhealthy"), ("gpu.xid", "healthy")]
    assert result.coverage == {"kernel_log": "ok", "gpu_metrics": "ok"}
    (tmp_path / "whole").write_text("\n".join(series({"GPU_TEMP": 40}, 1, host="log")) + "\n")
    assert ("gpu.coverage", "unknown") in verdicts(scan(lines, tmp_path / "whole"))


@pytest.mark.parametrize(
    ("lead", "node"),
    [
        ("> ", "log"),
        (" " * 20, "log"),
        ("     7\t", "log"),
        ("n5: ", "n5"),
        ("> a.prom:12:", "a.prom"),
    ],
)
@pytest.mark.parametrize("beside", [[], ["# TYPE DCGM_FI_DEV_GPU_TEMP gauge"]])
def test_a_scrape_is_read_behind_a_prefix(scan, lead, node, beside):
    lines = beside + series({**BASELINE, "ROW_REMAP_FAILURE": 1}, host="localhost")
    result = scan([lead + line for line in lines])
    assert (result.statuses, verdicts(result)) == (
        {node: "unhealthy"},
        [("gpu.remap-failed", "unhealthy")],
    )


@pytest.mark.parametrize(
    ("field", "values", "found"),
    [
        ("XID_ERRORS", (79, 94), [("gpu.xid", "unhealthy"), ("gpu.xid", "healthy")]),
        ("XID_ERRORS", (63, 0, 79, 63), [("gpu.xid", "unhealthy"), ("gpu.xid", "healthy")]),
        ("CLOCKS_EVENT_REASONS", (0x8, 0x100), [("gpu.slowdown", "degraded")]),
        ("FABRIC_MANAGER_STATUS", (4, 6), [("gpu.fabric-failed", "unhealthy")]),
    ],
)
def test_a_larger_value_in_another_scrape_hides_no_fault(scan, tmp_path, field, values, found):
    pages = [gpu(**{field: value}) for value in values]
    (tmp_path / "rest").write_text("".join(f"{line}\n" for page in pages[1:] for line in page))
    for result in scan(pages[0], tmp_path / "rest"), scan(sum(reversed(pages), [])):
        assert verdicts(result) == found
        assert field != "XID_ERRORS" or not result.finding(xid=79)["certain"]


def test_a_job_name_cannot_forge_labels_of_the_gpu(scan):
    forged = ',hpc_job="x",GPU_I_ID="1",nvlink="2",y="} 1 "'
    result = scan(series({**BASELINE, "ROW_REMAP_FAILURE": None}, labels=forged))
    assert result.finding()["evidence"] == ["no reading of DCGM_FI_DEV_ROW_REMAP_FAILURE"]


def test_too_many_gpus_on_a_node_are_refused(scan):
    result = scan([line for index in range(65) for line in series(BASELINE, index)])
    assert result.code == 3 and "limit of 64 GPUs" in result.err


def test_a_promoted_rule_reads_links_by_name_or_by_label(scan):
    rule = "{name: crc, field: DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_L*, above: 9, window: 0, "
    settings = ("--set", "gpu.profile=deep-diagnostics", "--set")
    by_label = series({"NVLINK_CRC_FLIT_ERROR_PER_LINK_TOTAL": 10}, labels=',nvlink="17"')
    for lines in (gpu(NVLINK_CRC_FLIT_ERROR_COUNT_L17=10), gpu() + by_label):
        found = scan(lines, *settings, f"gpu.promote=[{rule} models: [hopper]}}]").finding()
        assert (found["rule"], found["status"]) == ("site.crc", "degraded")
        assert "COUNT_L17 is 10" in found["evidence"][0]
        assert not scan(lines, *settings, f"gpu.promote=[{rule} models: [a100, b200]}}]").findings

"""sickbay gpus, and the series that carry a GPU's owner."""

import json
import re
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from agent import Agent
from gpu_jobs import end_jobs, saved_accounts, start_job
from harness import GPU, Node, recovery, sickbay, wait_until, xid
from metrics import Exporter, equip

QUICK = "gpu.interval=1s"
SECOND = "0000:3c:00.0"


def job_report(node, job):
    result = node.run("gpus", "--job", str(job), "--json")
    return result.json if result.code == 0 else {}


def watched(node, job, seconds=1):
    def is_ready():
        found = job_report(node, job)
        return found and found["gpus"][0]["watched_seconds"] >= seconds and found

    return wait_until(is_ready, pause=0.1)


@contextmanager
def relayed(node, *args):
    """Runs a command whose requests wait for the test. Yields its future result, and a function
    that passes its next request to `answer`."""
    path = node.folder / "relay"
    with ThreadPoolExecutor() as pool, socket.socket(socket.AF_UNIX) as server:
        server.settimeout(30)
        server.bind(str(path))
        server.listen()

        def serve(answer):
            with server.accept()[0] as client, client.makefile() as requests:
                client.sendall(json.dumps(answer(json.loads(requests.readline()))).encode() + b"\n")

        yield pool.submit(sickbay, *args, "--set", f"socket={path}"), serve


def exported(agent, name=r"DCGM_\w+|sickbay_gpu_nvlinks_up"):
    return re.findall(rf"^(?:{name})\{{.*", agent.get("/metrics").text, re.M)


@pytest.mark.parametrize("with_agent", [False, True])
def test_the_table_has_links_throttling_and_owners(node, agent, with_agent):
    equip(node).gpus[GPU] |= {"reasons": 0x24, "links_down": 0b101, "lanes": 8}
    node.gpus[SECOND]["live"] = 15
    start_job(node, 12, GPU)
    if with_agent:
        agent.start()
    wait_until(lambda: "job/12" in node.run("gpus").out, pause=0.1)
    rows = [re.split(r"  +", line) for line in node.run("gpus").out.splitlines()]
    assert rows[1] == [
        *("0", GPU, "NVIDIA H100 80GB HBM3", "healthy", "40C", "302W", "1980MHz", "99%"),
        *("Gen5 x8 of 16", "16/18", "power-cap,heat", "job/12"),
    ]
    assert rows[2][1:5] == [SECOND, "-", "unhealthy", "-"]
    lost = node.run("gpus", "--json").json["gpus"][1]
    assert (lost["celsius"], lost["throttling"], lost["owners"]) == (None, None, [])


def test_with_no_gpus_it_says_so(tmp_path):
    assert "no NVIDIA GPU" in Node(tmp_path, gpus=0).run("gpus").out


def test_the_report_names_the_lagging_gpu_during_and_after_the_job(node, agent):
    for gpu in equip(node).gpus.values():
        del gpu["f74"], gpu["f75"]
        gpu["reasons"] = 0x4
    node.gpus[SECOND] |= {"reasons": 0x20, "mhz": 1200}
    node.write_log(xid(13))
    start_job(node, 12, *list(node.gpus)[:3], task="SLURM_ARRAY_JOB_ID=10\0SLURM_ARRAY_TASK_ID=2\0")
    agent.start(QUICK)
    assert watched(node, 12)["running"]

    node.gpus[GPU] |= {"f38": 5, "f52": 2, "f163": 1}
    node.write_log(xid(31, gpu=SECOND), xid(63, gpu="0000:3e:00.0"))
    node.apply()
    wait_until(lambda: job_report(node, 12)["gpus"][0]["link_errors"], pause=0.1)
    end_jobs(node)
    wait_until(lambda: not job_report(node, 12)["running"], pause=0.1)
    agent.stop()

    found = job_report(node, "10_2")
    keys = ("power_throttled", "heat_throttled", "mean_mhz", "link_errors", "xids", "lags")
    assert [[gpu[key] for key in keys] for gpu in found["gpus"]] == [
        [1, 0, 1980, 7, [], None],
        [0, 1, 1200, 0, [31], "heat"],
        [1, 0, 1980, 0, [], None],
    ]
    assert (found["owner"], found["hardware_suspected"]) == ("job/12", True)
    text = node.run("gpus", "--job", "12").out
    assert f"{SECOND} lags its peers" in text and "that is not a fault of the GPU" in text
    assert agent.events("gpu-usage") == []


def test_a_job_that_ends_during_the_query_counts_once(node, agent):
    start_job(equip(node), 12, GPU)
    before = watched(agent.start(QUICK).node, 12, 3)

    def answer_and_end(request):
        answer = agent.ask(request)
        end_jobs(node)
        wait_until(lambda: saved_accounts(agent), pause=0.1)
        return answer

    with relayed(node, "gpus", "--job", "12", "--json") as (command, serve):
        serve(answer_and_end)
        serve(agent.ask)
    assert command.result().code == 0, command.result().err
    reports = (before, command.result().json, job_report(node, 12))
    seconds = [found["gpus"][0]["watched_seconds"] for found in reports]
    assert seconds == sorted(seconds)


def test_usage_that_is_not_saved_yet_is_reported(node, agent):
    start_job(equip(node), 12, GPU)
    watched(agent.start(QUICK).node, 12)
    with agent.history_write_locked():
        end_jobs(node)
        wait_until(lambda: "gpu-usage" in agent.output.read_text())
        unsaved = job_report(node, 12)
    assert unsaved.get("running") is False
    wait_until(lambda: saved_accounts(agent), pause=0.1)
    assert job_report(node, 12) == unsaved
    wait_until(lambda: agent.ask({"command": "gpus"})["usage"] == {"open": [], "unsaved": []})


def test_without_the_history_the_report_does_not_say_the_gpus_are_fine(node, agent):
    start_job(equip(node), 12, GPU)
    watched(agent.start(QUICK).node, 12)
    agent.stop()
    with agent.history_locked():
        found = watched(agent.start(QUICK).node, 12, 3)
    assert found["hardware_suspected"] is None
    assert "The history was not read" in found["remarks"][0]


def test_usage_that_ends_before_the_history_opens_is_saved(node, agent):
    equip(node)
    agent.start().stop()
    node.write_log(xid(79, gpu=SECOND))
    with agent.history_locked():
        start_job(node, 12, GPU)
        watched(agent.start(QUICK).node, 12)
        end_jobs(node)
        wait_until(lambda: "gpu-usage" in agent.output.read_text())
    wait_until(lambda: saved_accounts(agent), pause=0.1)
    agent.reaches("unhealthy")
    agent.stop()
    assert job_report(node, 12)["running"] is False
    assert len(agent.events("finding")) == 1


@pytest.mark.parametrize("leaked_mib", [0, 4000])
def test_the_epilog_counts_only_memory_that_outlasts_its_process(node, leaked_mib):
    equip(node).gpus[GPU] |= {"load": 0, "user_mib": 4000}
    start_job(node, 98)
    start_job(node, 99, GPU)
    node.calls.touch()
    job = {"SLURM_JOB_ID": "12", "SLURM_JOB_UID": "1000"}
    if leaked_mib:
        shutil.rmtree(node.root / "proc/199")
    with ThreadPoolExecutor() as pool:
        epilog = pool.submit(node.run, "slurm", "epilog", "--json", env=job)
        if not leaked_mib:  # another job ends just after the driver has listed it
            wait_until(lambda: "nvmlDeviceGetUtilizationRates" in node.calls.read_text())
            del node.gpus[GPU]["user"]
            node.apply()
            shutil.rmtree(node.root / "proc/199")
    assert epilog.result().json["gpu_bytes"] == leaked_mib << 20


def test_an_agent_with_no_history_keeps_the_last_64_records(tmp_path):
    node = equip(Node(tmp_path, gpus=22))
    agent = Agent(node)
    try:
        agent.start(QUICK, "state_dir=/dev/null/state")
        for first in (0, 22, 44):
            for job, pci in enumerate(node.gpus, first + 1):
                start_job(node, job, pci)
            for job in range(first + 1, first + 23):
                watched(node, job, 0)
        end_jobs(node)
        wait_until(lambda: not agent.ask({"command": "gpus"})["usage"]["open"], pause=0.1)
        dropped = [job for job in range(1, 67) if not job_report(node, job)]
        assert len(dropped) == 2 and max(dropped) <= 22
    finally:
        agent.stop()


def test_an_error_from_the_agent_is_not_treated_as_no_records(node):
    with relayed(node, "gpus", "--job", "12") as (command, serve):
        serve(lambda request: {"error": "out of order"})
    assert command.result().code == 3 and "out of order" in command.result().err


def test_a_report_spans_a_restart_and_a_power_cap_is_not_a_fault(node, agent):
    start_job(equip(node), 12, GPU, SECOND)
    first = watched(agent.start(QUICK).node, 12)
    agent.stop()
    agent.start(QUICK)
    node.gpus[GPU]["f74"] = node.gpus[SECOND]["f74"] = 10**9
    found = watched(node, 12, first["gpus"][0]["watched_seconds"] + 2)
    assert (found["from"], found["running"]) == (first["from"], True)
    assert found["hardware_suspected"] is False


@pytest.mark.parametrize(
    ("words", "remark"),
    [
        ({"live": 15}, "had the finding gpu.lost"),
        ({"reasons": 0x88}, "slowed by its hardware"),
        ({"live": "hang"}, "had the finding gpu.probe-stuck"),
    ],
)
def test_a_fault_with_no_xid_is_in_the_report(node, agent, words, remark):
    start_job(equip(node), 12, GPU)
    watched(agent.start(QUICK).node, 12, 0)
    node.gpus[GPU] |= words
    wait_until(lambda: remark in node.run("gpus", "--job", "12").out, pause=0.1)
    assert job_report(node, 12)["hardware_suspected"]


def test_an_unhealthy_xid_from_before_the_job_is_reported(node, agent):
    equip(node).write_log(xid(74, "NVLink: fatal error detected on link 3"))
    agent.start(QUICK).reaches("unhealthy")
    time.sleep(1.5)  # wait for one more reading
    start_job(node, 12, GPU)
    found = watched(node, 12)
    assert (found["gpus"][0]["xids"], found["hardware_suspected"]) == ([74], True)


@pytest.mark.parametrize(
    ("line", "remark", "suspected"),
    [
        (
            "nvidia-nvswitch3: SXid (PCI:0000:c6:00.0): 20034, Fatal, Link 28 LTSSM Fault Up",
            "had the finding nvswitch.sxid",
            True,
        ),
        (recovery(1, 0), "that is not a fault of the GPU", False),
    ],
)
def test_the_report_uses_the_judges_verdict_on_a_log_line(node, agent, line, remark, suspected):
    start_job(equip(node), 12, GPU)
    watched(agent.start(QUICK).node, 12)
    node.write_log(line)
    wait_until(lambda: remark in node.run("gpus", "--job", "12").out, pause=0.1)
    assert job_report(node, 12)["hardware_suspected"] is suspected


def test_a_job_that_was_not_seen_is_an_error(node, agent):
    result = node.run("gpus", "--job", "7")
    assert result.code == 3 and "only the agent" in result.err
    agent.start()
    result = node.run("gpus", "--job", "7\033[2J")
    assert result.code == 3 and "has not seen job/7\\x1b" in result.err
    assert sickbay("gpus", "--job", "1", "--pod", "a").code == 3


def test_the_profile_is_served_only_on_request_and_with_its_owner(node, agent):
    start_job(equip(node), 12, GPU)
    assert exported(agent.start()) == []
    agent.stop()
    node.write_log(xid(31))
    agent.start("gpu.export=true")
    wait_until(lambda: (lines := exported(agent)) and "hpc_job" in lines[0])
    first, second, *_ = exported(agent, "DCGM_FI_DEV_POWER_USAGE")
    assert first == (
        f'DCGM_FI_DEV_POWER_USAGE{{gpu="0",UUID="{node.gpus[GPU]["uuid"]}",'
        'pci_bus_id="00000000:3B:00.0",device="nvidia0",modelName="NVIDIA H100 80GB HBM3",'
        'Hostname="n1",DCGM_FI_DRIVER_VERSION="570.158.01",hpc_job="12"} 301.5'
    )
    assert "hpc_job" not in second
    assert [line.split()[-1] for line in exported(agent, "DCGM_FI_DEV_XID_ERRORS")][:2] == [
        "31",
        "0",
    ]
    assert exported(agent, "DCGM_FI_DEV_POWER_VIOLATION") == []

    page = agent.get("/metrics").text.encode()
    assert sickbay("scan", "--json", "-", stdin=page).gpus == dict.fromkeys(node.gpus, "healthy")


def test_rates_and_sums_over_links_are_in_the_exporters_units(node, agent):
    gpu = equip(node, "NVIDIA B200").gpus[GPU]
    gpu |= {"f208": 2, "f222": 0xFFF, "f222.5": 0x10C}
    agent.start(QUICK, "gpu.export=true", "gpu.profile=deep-diagnostics")

    def value(name):
        lines = exported(agent, f"DCGM_FI_{name}")
        return lines and float(lines[0].split()[-1])

    began = time.monotonic()

    def shows_the_rate():
        gpu["f138.2"] = int((time.monotonic() - began) * 10**6)  # KiB, so about 1,000 MB/s
        node.apply()
        return 300 <= (value("DEV_NVLINK_BANDWIDTH_L2") or 0) <= 2000

    wait_until(shows_the_rate, pause=0.1)
    assert (value("DEV_NVLINK_COUNT_RX_ERRORS"), value("DEV_NVLINK_COUNT_SYMBOL_BER")) == (
        36,
        0x10C,
    )
    assert (value("PROF_DRAM_ACTIVE"), value("PROF_PCIE_TX_BYTES")) == (0.5, 50 * 2**20)
    assert value("DEV_FB_USED") == 2048


def test_series_over_the_limit_are_dropped(node, agent):
    equip(node)
    agent.start("gpu.export=true", "gpu.max_series=10")
    lines = wait_until(lambda: exported(agent))
    assert len(lines) == 8 and agent.metric("gpu_series_dropped") > 100


def test_beside_an_exporter_the_table_still_has_what_only_nvml_gives(tmp_path):
    node, exporter = equip(Node(tmp_path, gpus=1)), Exporter(1)
    node.gpus[GPU]["reasons"] = 0x4
    exporter.values[0]["FB_USED"] = 77
    agent = Agent(node)
    try:
        agent.start(exporter.setting, "gpu.export=true")
        throttling = wait_until(lambda: node.run("gpus", "--json").json["gpus"][0]["throttling"])
        assert throttling == ["power-cap"]
        assert exported(agent, "DCGM_FI_DEV_FB_USED")[0].endswith(" 77")
    finally:
        agent.stop()
        exporter.close()

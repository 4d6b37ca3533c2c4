"""The agent follows the kernel log and the GPUs."""

import gzip
import lzma
import os
import shutil
import signal

import pytest

from harness import BANNER, GPU, is_running, suspend, wait_until, xid

SECOND = "0000:3c:00.0"


def calls_of(node, name):
    return [line for line in node.calls.read_text().splitlines() if f" {name} " in line]


def test_an_xid_logged_just_before_start_up(node, agent):
    node.write_log(xid(48), BANNER, xid(79))
    result = agent.start().status()
    assert [(f["xid"], f["state"]) for f in result.findings] == [(79, "active"), (48, "history")]
    assert [event["detail"]["xid"] for event in agent.events("finding")] == [79]
    assert [event["detail"]["xid"] for event in agent.events("past-finding")] == [48]


def test_800000_identical_xid_lines(node, agent):
    agent.start()
    node.write_log(*[xid(79)] * 800_000)
    # This takes seconds of CPU time, which a busy machine can stretch to minutes.
    wait_until(lambda: agent.status().matching(xid=79, count=800_000), pause=0.2, timeout=600)
    agent.stop()
    assert len(agent.events("finding")) == 1 and len(agent.logged()) < 10
    counts = agent.query("SELECT body ->> 'count' FROM observations WHERE body ->> 'kind' = 'xid'")
    assert sum(count for (count,) in counts) == 800_000 and len(counts) < 2000


def test_a_flood_does_not_end_log_reading(node, agent):
    agent.start()
    with node.log.open("ab") as log:
        log.write(b"x" * 300_000 + b"\n" + bytes(200_000) + b"\xff\xfe\n")
    node.write_log(*(f"nfs: server s{i} not responding" for i in range(20_000)), xid(79))
    assert agent.finds(xid=79).coverage["kernel_log"] == "ok"
    wait_until(lambda: "log lines were dropped" in agent.output.read_text())
    assert len(agent.logged()) < 300


def test_a_line_is_not_read_until_it_is_whole(node, agent):
    agent.start()
    with node.log.open("a", buffering=1) as log:
        log.write(xid(13) + "\n" + xid(7)[: xid(7).index(",")])
        log.flush()
        agent.finds(xid=13)
        log.write("9, the rest\n")
    assert [f["xid"] for f in agent.finds(xid=79).findings] == [79, 13]


def rotate_by_rename(node):
    with node.log.open("a") as writer:
        node.log.rename(f"{node.log}.1")
        node.log.touch()
        writer.write(xid(31) + "\n")


def rotate_by_truncation(node):
    node.log.write_text(f"{xid(31)}\n" + "usb 1-1: longer than the old file was\n" * 9)


def rotate_by_copy(node):
    node.write_log(xid(31))
    shutil.copy(node.log, f"{node.log}.1")
    node.log.write_text("")


def replace_by_copy(node):
    copy = node.folder / "copy"
    copy.write_text(node.log.read_text() + xid(31) + "\n")
    copy.rename(node.log)


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize(
    "rotate", [rotate_by_rename, rotate_by_truncation, rotate_by_copy, replace_by_copy]
)
def test_rotation(node, agent, rotate, running):
    node.write_log(xid(13))
    agent.start()
    if not running:
        agent.stop()
    rotate(node)
    node.write_log(xid(79))
    if not running:
        agent.start()
    found = {f["xid"]: f["count"] for f in agent.finds(xid=79).findings}
    assert found == {13: 1, 31: 1, 79: 1}


def logrotate(node, suffix, copy=False, pack=None):
    """As logrotate does it, which keeps a file's time when it compresses it."""
    rotated = node.log.with_name(node.log.name + suffix)
    shutil.copy(node.log, rotated) if copy else node.log.rename(rotated)
    node.log.write_text("")
    if pack:
        packed = rotated.with_name(rotated.name + (".gz" if pack is gzip else ".xz"))
        packed.write_bytes(pack.compress(rotated.read_bytes()))
        shutil.copystat(rotated, packed)
        rotated.unlink()


NOISE = [f"usb 1-{i}: new device" for i in range(4000)]


@pytest.mark.parametrize("started_empty", [False, True])
@pytest.mark.parametrize(("copy", "pack"), [(False, None), (True, None), (False, gzip)])
@pytest.mark.parametrize(
    "suffixes", [("-20261230", "-20261231", "-20270101", "-20270102"), (".11", ".10", ".9", ".1")]
)
def test_rotations_between_two_checks_are_followed(node, suffixes, copy, pack, started_empty):
    (node.folder / "state").mkdir()
    node.write_log(xid(48))
    logrotate(node, suffixes[0], copy, pack)
    if not started_empty:
        node.write_log(*NOISE, xid(13))
    assert node.check().code == 0
    for suffix, code in zip(suffixes[1:], (79, 31, 43), strict=True):
        node.write_log(*NOISE, xid(code))
        logrotate(node, suffix, copy, pack)

    expected = {79: 1, 31: 1, 43: 1} | ({} if started_empty else {13: 1})
    for _ in range(2):
        result = node.check()
        assert {f["xid"]: f["count"] for f in result.findings} == expected
        assert result.coverage["kernel_log"] == "ok"


@pytest.mark.parametrize("lines", [1, 3000])
def test_every_line_of_a_compressed_file_is_read(node, lines):
    (node.folder / "state").mkdir()
    node.write_log(xid(13))
    node.check()
    node.write_log(*(xid(31, f"Ch {i:08}") for i in range(lines)))
    logrotate(node, ".1", pack=gzip)
    assert node.check().finding(xid=31)["count"] == lines


def lose_to_xz(node):
    logrotate(node, ".1", pack=lzma)


def lose_to_a_cut_gzip(node):
    node.write_log(*NOISE)
    logrotate(node, ".1", pack=gzip)
    os.truncate(f"{node.log}.1.gz", 2000)


def lose_a_later_file(node):
    logrotate(node, ".2")
    node.write_log(xid(79))
    logrotate(node, ".1", pack=lzma)


def lose_to_truncation(node):
    node.write_log(xid(79))
    node.log.write_text("")


@pytest.mark.parametrize(
    "lose", [lose_to_xz, lose_to_a_cut_gzip, lose_a_later_file, lose_to_truncation]
)
def test_lost_lines_leave_the_node_unknown_until_probation_has_passed(node, agent, lose):
    node.write_log(xid(13))
    agent.start().stop()
    lose(node)
    node.write_log(xid(31))
    result = agent.start("recovery.probation=1h").status()
    assert (result.code, "lines were lost" in result.out) == (2, True)
    assert result.finding(xid=31)
    agent.kill()
    assert node.check("recovery.probation=1h").code == 2
    agent.start().reaches("healthy")


def test_a_truncation_under_the_agent_may_have_lost_lines(node, agent):
    node.write_log(xid(13))
    suspend(agent.start("recovery.probation=1h").process.pid)
    lose_to_truncation(node)
    agent.process.send_signal(signal.SIGCONT)
    assert agent.reaches("unknown").coverage["kernel_log"] == "blind"
    node.write_log(BANNER)
    agent.reaches("healthy")


def test_a_rotation_that_is_compressed_under_the_agent_is_read_once(node, agent):
    node.write_log(xid(13))
    agent.start()
    logrotate(node, "-20270101", pack=gzip)
    os.utime(f"{node.log}-20270101.gz")  # as an old logrotate leaves it
    node.write_log(xid(31))
    result = agent.finds(xid=31)
    assert (result.code, {f["xid"]: f["count"] for f in result.findings}) == (0, {13: 1, 31: 1})


def test_a_rotation_that_is_renamed_and_then_copied_is_read_once(node, agent):
    """As logrotate's renamecopy does it."""
    node.write_log(xid(13))
    agent.start()
    logrotate(node, ".tmp")
    shutil.copy(f"{node.log}.tmp", f"{node.log}.1")
    os.unlink(f"{node.log}.tmp")
    node.write_log(xid(31))
    result = agent.finds(xid=31)
    assert (result.code, {f["xid"]: f["count"] for f in result.findings}) == (0, {13: 1, 31: 1})


@pytest.mark.parametrize("lines_copied", [0, 1])
def test_a_copy_that_is_still_being_written_is_not_read(node, agent, lines_copied):
    node.write_log(xid(13), "usb 1-1: new device")
    lines = node.log.read_text().splitlines(keepends=True)
    suspend(agent.start().process.pid)
    logrotate(node, ".tmp")
    copy = node.log.with_name(f"{node.log.name}.1")
    copy.write_text("".join(lines[:lines_copied]))
    if lines_copied:
        node.write_log(xid(31))
    agent.process.send_signal(signal.SIGCONT)
    agent.status()
    with copy.open("a") as rest:
        rest.writelines(lines[lines_copied:])
    node.write_log(xid(43))
    assert [f["count"] for f in agent.finds(xid=43).matching(xid=13)] == [1]


def test_a_suspended_agent_reads_the_compressed_files_that_it_missed(node, agent):
    node.write_log(xid(13))
    suspend(agent.start().process.pid)
    logrotate(node, ".2", pack=gzip)
    node.write_log(xid(43))
    logrotate(node, ".1", pack=gzip)
    node.write_log(xid(31))
    agent.process.send_signal(signal.SIGCONT)
    result = agent.finds(xid=31)
    assert {f["xid"]: f["count"] for f in result.findings} == {13: 1, 43: 1, 31: 1}


def test_a_log_that_was_empty_may_lose_lines_too(node):
    (node.folder / "state").mkdir()
    assert node.check().code == 0
    node.write_log(xid(79))
    node.log.rename(node.folder / "elsewhere")
    node.log.touch()
    result = node.check()
    assert (result.code, "lines were lost" in result.out) == (2, True)


@pytest.mark.parametrize("remembers", [False, True])
def test_a_half_written_xid_is_neither_another_code_nor_healthy(node, remembers):
    if remembers:
        (node.folder / "state").mkdir()
    start, rest = xid(79).split("9,")
    node.write_log(xid(13))
    with node.log.open("a") as log:
        log.write(f"4,2,6000000,-;{start}")
    result = node.check()
    assert (result.code, [f["xid"] for f in result.findings]) == (2, [13])
    assert "stops within a line" in result.out
    with node.log.open("a") as log:
        log.write(f"9,{rest}\n")
    result = node.check()
    assert ([f["xid"] for f in result.findings], result.coverage["kernel_log"]) == ([79, 13], "ok")


def test_a_log_that_goes_away_is_blind_until_it_returns(node, agent):
    def changes():
        events = agent.events("source")
        return [e["event-type"] for e in events if e["detail"]["source"] == "kernel_log"]

    agent.start()
    node.log.unlink()
    assert agent.reaches("unknown").coverage["kernel_log"] == "blind"
    node.write_log(xid(13))
    assert agent.reaches("healthy").finding(xid=13)
    wait_until(lambda: "source-ok" in changes(), pause=0.1)
    assert changes() == ["source-blind", "source-ok"]


def test_the_kernels_own_log_is_resumed_or_the_cause_is_given(agent):
    agent.start("kernel_log=/dev/kmsg")
    first = agent.metric("kernel_log_lines_total")
    agent.stop()
    coverage = agent.start("kernel_log=/dev/kmsg").status().coverage["kernel_log"]
    if first:
        assert (coverage, agent.metric("kernel_log_lines_total") < first) == ("ok", True)
    else:
        assert coverage == "blind"


def test_an_xid_from_both_the_log_and_nvml_is_one_event(node, agent):
    os.mkfifo(node.folder / "nvml.events")
    agent.start()
    harmless = xid(145, "RLW Nonfatal XC1 i0 Link 17 (0x04084507 0x00000004)")
    with open(node.folder / "nvml.events", "w", buffering=1) as events:
        suspend(agent.process.pid)  # an event waits only 500 ms for its line
        node.write_log(xid(13))
        events.write(f"{GPU} 8 13\n{GPU} 8 145\n{SECOND} 8 31\n")
        node.write_log(harmless)
        agent.process.send_signal(signal.SIGCONT)
        agent.finds(xid=31, evidence=["NVML reports Xid 31"], subject=f"gpu/{SECOND}")
        node.write_log(xid(31, gpu=SECOND), xid(43))
    result = agent.finds(xid=43)
    assert {f["xid"]: f["count"] for f in result.findings} == {13: 1, 145: 1, 31: 1, 43: 1}
    assert result.code == 0


def test_a_gpu_that_answers_late_is_registered_for_events_and_blocks_nothing(node, agent):
    os.mkfifo(node.folder / "nvml.events")
    node.calls.touch()
    node.gpus[SECOND]["live"] = "hang"
    agent.start_answering()
    wait_until(lambda: "nvmlEventSetWait_v2" in node.calls.read_text())
    del node.gpus[SECOND]["live"]
    agent.reaches("healthy")
    wait_until(lambda: node.calls.read_text().count("nvmlDeviceRegisterEvents") >= len(node.gpus))
    (node.folder / "nvml.events").write_text(f"{SECOND} 8 31\n")
    assert agent.finds(xid=31, subject=f"gpu/{SECOND}").code == 0


def test_a_gpu_lost_with_no_log_line_and_its_return(node, agent):
    agent.start()
    node.gpus[SECOND]["live"] = 15
    assert agent.reaches("unhealthy").gpus[SECOND] == "unhealthy"
    del node.gpus[SECOND]["live"]
    agent.reaches("healthy")
    agent.wait_for_events("finding-cleared")
    kinds = [event["event-type"] for event in agent.events("finding")]
    assert kinds == ["finding-active", "finding-probation", "finding-cleared"]


def test_zero_visible_gpus_are_not_healthy(node, agent):
    agent.start()
    node.gpus = {}
    result = agent.shows(lambda result: list(result.gpus.values()) == ["unhealthy"] * 4)
    assert result.json["status"] == "unhealthy"


def test_a_stuck_call_stops_nothing_else(node, agent):
    node.calls.touch()
    agent.start()
    node.gpus[GPU]["live"] = "hang"
    result = agent.reaches("unknown")
    assert f"on GPU {GPU} did not return within 5s" in result.findings[0]["evidence"][0]

    node.write_log(xid(13))
    node.gpus[SECOND]["live"] = 15
    assert agent.finds(rule="gpu.lost").finding(xid=13)
    assert agent.get("/healthz").status == 200
    assert len(calls_of(node, "nvmlInit_v2")) == 1

    del node.gpus[GPU]["live"]
    agent.finds(rule="gpu.probe-stuck", state="history")


def test_a_probe_that_dies_while_idle_is_replaced(agent):
    agent.start()
    os.kill(agent.probe_pid(), signal.SIGKILL)
    wait_until(lambda: agent.metric("probe_crashes_total"))
    agent.wait_for_events("source-ok")
    assert agent.metric("probe_crashes_total") == 1


def test_a_driver_not_up_after_boot_is_unknown(node, agent):
    node.boot(uptime=20)
    node.driver["nvmlInit_v2"] = 9
    result = agent.start().status()
    assert (result.code, result.findings) == (2, [])
    node.driver = {}
    agent.reaches("healthy")


def test_links_still_training_after_boot_are_unknown(node, agent):
    node.boot(uptime=20)
    node.gpus[GPU]["fabric"] = 2
    result = agent.start().status()
    assert (result.code, result.findings) == (2, [])
    assert f"the links on GPU {GPU} are still training" in result.out
    node.gpus[GPU]["fabric"] = 3
    agent.reaches("healthy")


@pytest.mark.parametrize(
    ("uptime", "words"), [(9000, {"fabric": 2}), (20, {"nvmlDeviceGetGpuFabricInfo": 999})]
)
def test_the_fabric_alone_fails_no_gpu(node, agent, uptime, words):
    node.boot(uptime=uptime)
    node.gpus[GPU].update(words)
    assert agent.start().status().code == 0


def test_pause_keeps_the_driver_closed_across_a_restart(node, agent):
    agent.start()
    probe = agent.probe_pid()
    assert node.run("pause", "--for", "30m").code == 0
    assert not is_running(probe)
    agent.wait_for_events("action")

    agent.kill()
    node.calls.touch()
    node.write_log(xid(13))
    result = agent.start().finds(xid=13)
    assert (result.code, result.coverage["nvml"], node.calls.read_text()) == (2, "blind", "")
    assert "is now healthy" in node.run("resume").out


def test_a_pause_ends_by_itself(node, agent):
    agent.start()
    assert "is now unknown" in node.run("pause", "--for", "1s").out
    agent.reaches("healthy")

"""Repair on a node with no scheduler. Nothing real is ever reset or rebooted."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from fake_repair import DOUBLE_BIT, OFF_THE_BUS, QUICK, FakeRepair
from harness import GPU, is_running, sickbay, suspend, wait_until, xid
from replays import assert_reproduces, recorded

RESET = f"reset {GPU}"


@pytest.fixture
def fake(agent):
    agent.node.boot()
    fake = FakeRepair(agent)
    yield fake
    (fake.folder / "held").unlink(missing_ok=True)


def start(fake, *steps, settings=()):
    settings = (*fake.settings(*steps), *settings)
    fake.agent.start(*settings)
    fake.agent.reaches("healthy")
    return settings


def runs_no_step(fake, *lines):
    """Waits several times as long as a step takes to begin."""
    time.sleep(1.5)
    assert fake.ran == list(lines)


def test_repair_is_off_by_default(fake):
    fake.agent.start(*QUICK, fake.command("reset"), fake.command("reboot"))
    fake.node.write_log(DOUBLE_BIT, OFF_THE_BUS)
    fake.agent.reaches("unhealthy")
    runs_no_step(fake)
    assert fake.explained() == {"phase": "none", "proof": "none", "attempts": []}


def test_a_reset_runs_with_the_driver_closed_and_fixes_the_fault(fake):
    start(fake, "reset", "reboot")
    probe = fake.agent.probe_pid()
    fake.hold()
    fake.node.write_log(DOUBLE_BIT)
    fake.has_run(RESET)

    assert not is_running(probe)
    fake.node.calls.touch()
    time.sleep(2.5)
    assert fake.node.calls.read_text() == ""
    assert fake.agent.metric("repairing") == 1
    (event,) = fake.agent.events("action-reset-gpu")
    assert event["detail"]["gpus"] == [GPU]

    fake.release()
    fake.agent.reaches("healthy")
    assert fake.ran == [RESET]
    assert fake.agent.metric("repair_attempts") == 1
    assert fake.agent.status().finding(xid=48)["clears"] == "The GPU has been reset since."


def test_a_fault_that_outlasts_a_reset_gets_a_reboot_and_explain_says_why(fake):
    settings = start(fake, "reset", "reboot", settings=["gpu.interval=1s"])
    fake.set_gpu(remap_pending=1, recovery=1)
    fake.has_run(RESET, "reboot")

    fake.set_gpu(remap_pending=0, recovery=0)
    fake.boot(*settings)
    fake.agent.reaches("healthy")
    assert fake.ran == [RESET, "reboot"]
    assert [attempt["step"] for attempt in fake.explained()["attempts"]] == ["reset-gpu", "reboot"]
    fake.agent.stop()
    lines = fake.node.run("explain").out.splitlines()
    assert any("Z  reboot for gpu." in line and GPU in line for line in lines)


def test_a_reset_that_fails_is_followed_by_a_reboot(fake):
    fake.set_script("reset", "echo 'In use by \033[2Janother client'; exit 255")
    start(fake, "reset", "reboot")
    fake.node.write_log(DOUBLE_BIT)
    fake.has_run(RESET, "reboot")
    fake.wait_for_event("the reset failed: it exited with 255: In use by \\x1b[2Janother client")


def test_a_reset_that_hangs_is_killed_with_its_children(fake):
    fake.set_script("reset", "sleep 60 & echo $! >child; wait")
    start(fake, "reset", settings=["repair.timeout=2s"])
    fake.node.write_log(DOUBLE_BIT)
    assert fake.wait_for_handover().endswith(
        "is still there after a reset, and repair.reboot is off"
    )
    fake.wait_for_event("the reset failed: it did not end within 2s")
    wait_until(lambda: not is_running(int((fake.folder / "child").read_text())))


def test_a_reset_that_is_killed_while_the_agent_is_stopped_was_late(fake):
    fake.set_script("reset", "sleep 60 & echo $! >new; mv new child; wait")
    start(fake, "reset", settings=["repair.timeout=3s"])
    fake.node.write_log(DOUBLE_BIT)
    wait_until((fake.folder / "child").exists)
    suspend(fake.agent.process.pid)
    wait_until(lambda: not is_running(int((fake.folder / "child").read_text())))
    fake.agent.process.send_signal(signal.SIGCONT)
    fake.wait_for_event("the reset failed: it did not end within 3s")


def test_a_loop_stops_at_the_cap_until_a_person_clears_it(fake):
    settings = start(fake, "reboot")
    for reboots in (1, 2):
        fake.node.write_log(OFF_THE_BUS)
        fake.has_run(*["reboot"] * reboots)
        fake.boot(*settings)
        fake.agent.reaches("healthy")
    fake.node.write_log(OFF_THE_BUS)
    assert fake.wait_for_handover().endswith("has used all its attempts for 7 days")
    runs_no_step(fake, "reboot", "reboot")

    fake.node.run("clear")
    fake.agent.reaches("healthy")
    assert fake.explained()["attempts"] == []


def test_a_fault_that_outlasts_a_reboot_is_handed_over(fake):
    settings = start(fake, "reset", "reboot")
    fake.set_gpu(live=15)
    fake.has_run("reboot")
    fake.boot(*settings)
    assert fake.wait_for_handover() == f"gpu.lost@gpu/{GPU} is still there after a reboot"
    assert fake.ran == ["reboot"]


@pytest.mark.parametrize(
    ("steps", "lines", "why"),
    [
        (["reset"], [OFF_THE_BUS], "needs a reboot, and repair.reboot is off"),
        (["reset", "reboot"], [xid(109)], "is inferred, and there is no scheduler's budget"),
    ],
)
def test_what_repair_may_not_do_goes_to_a_person(fake, steps, lines, why):
    start(fake, *steps)
    fake.node.write_log(*lines)
    assert fake.wait_for_handover().endswith(why)
    assert fake.ran == []


def test_a_line_of_unknown_age_is_stale(fake):
    fake.node.log.write_text(f"{DOUBLE_BIT}\n")
    fake.agent.start(*fake.settings("reset"))
    assert fake.wait_for_handover().endswith("has not been seen in the last day")
    assert fake.ran == []


def test_a_dry_run_only_reports_the_step_once(fake):
    start(fake, "reset", "proof", settings=["dry_run=true"])
    fake.node.write_log(DOUBLE_BIT)
    assert fake.wait_for_event(f"would be resetting {GPU} for gpu.xid.48")["detail"]["dry_run"]
    runs_no_step(fake)
    assert len(fake.agent.events("action-")) == 1
    assert fake.explained() == {"phase": "none", "proof": "none", "attempts": []}


@pytest.mark.parametrize(
    ("scope", "device", "waits"),
    [("node", "nvidia3", True), ("gpu", "nvidia3", False), ("gpu", "nvidia0", True)],
)
def test_a_gpu_with_users_is_never_reset(fake, scope, device, waits):
    fake.number_gpus()
    fake.add_process(6, "nvidia-gpu-devi", "/dev/nvidia0")  # GKE's device plugin
    fake.add_process(7, "nvidia-persiste", "/dev/nvidia0")
    fake.add_process(8, "watch", "/dev/nvidiactl", "/dev/nvidia-uvm")
    user = fake.add_process(9, "train", "/dev/null", f"/dev/{device}")
    start(fake, "reset", settings=[f"repair.scope={scope}"])
    fake.node.write_log(DOUBLE_BIT)
    if waits:
        assert fake.wait_for_event("the reset waits")["message"].endswith("in use by train[9]")
        for command in ("status", "explain"):
            assert (
                " the reset waits: the node is in use by train[9]\n" in fake.node.run(command).out
            )
        (public,) = json.loads(fake.agent.get("/api/v1/report").text)["nodes"]
        assert public["repair_waiting"] == "(shown only to root)"
        runs_no_step(fake)
        shutil.rmtree(user.parent)
    fake.has_run(RESET)
    assert "waiting" not in fake.explained()


KEEPS_OPEN = "os.open(device, os.O_RDONLY)"
KEEPS_MAPPED = f"fd = {KEEPS_OPEN}; libc.mmap(None, 4096, 1, 1, fd, 0); os.close(fd)"
MAIN_ENDS = "threading.Thread(target=time.sleep, args=[60]).start(); libc.pthread_exit(None)"


@pytest.mark.parametrize(
    ("keeps", "then"),
    [(KEEPS_OPEN, MAIN_ENDS), (KEEPS_MAPPED, "time.sleep(60)"), (KEEPS_MAPPED, MAIN_ENDS)],
    ids=["thread", "mapping", "threads-mapping"],
)
def test_a_user_need_not_show_among_the_main_threads_files(fake, keeps, then):
    device = fake.folder / "dev/nvidia0"
    device.parent.mkdir()
    device.write_bytes(bytes(4096))
    script = (
        "import ctypes, os, sys, threading, time; libc = ctypes.CDLL(None); device = sys.argv[1];"
        f"{keeps}; print(flush=True); {then}"
    )
    with subprocess.Popen([sys.executable, "-c", script, device], stdout=subprocess.PIPE) as user:
        try:
            user.stdout.readline()
            (fake.node.root / f"proc/{user.pid}").symlink_to(f"/proc/{user.pid}")
            start(fake, "reset")
            fake.node.write_log(DOUBLE_BIT)
            assert fake.wait_for_event("the reset waits")["message"].endswith(f"[{user.pid}]")
            assert fake.ran == []
        finally:
            user.kill()
    fake.has_run(RESET)


def test_a_process_whose_maps_cannot_be_read_blocks_a_reset(fake):
    maps = fake.add_process(9, "train").with_name("maps")
    maps.unlink()
    os.mkfifo(maps)
    start(fake, "reset")
    fake.node.write_log(DOUBLE_BIT)
    fake.wait_for_event("cannot tell whether process 9 uses a GPU")
    assert fake.ran == []
    shutil.rmtree(maps.parent)
    fake.has_run(RESET)


def test_our_own_probe_is_no_user(fake):
    start(fake, "reset")
    name = Path(f"/proc/{fake.agent.probe_pid()}/comm").read_text().strip()
    fake.add_process(9, name, "/dev/nvidia0")
    fake.node.write_log(DOUBLE_BIT)
    fake.has_run(RESET)


@pytest.mark.parametrize(("name", "uid"), [("nv-hostengine", os.getuid() + 5000), ("sickbay-x", 0)])
def test_a_user_is_not_a_service_by_name_alone(fake, name, uid):
    fake.add_process(9, name, "/dev/nvidia0", uid=uid)
    start(fake, "reset")
    fake.node.write_log(DOUBLE_BIT)
    fake.wait_for_event(f"in use by {name}[9]")
    assert fake.ran == []


def test_a_pause_during_the_last_check_cancels_the_step(fake):
    """A process's status file is a FIFO, so each check blocks until the test opens it."""
    status = fake.add_process(9, "slow").with_name("status")
    status.unlink()
    os.mkfifo(status)
    start(fake, "reboot")
    fake.node.write_log(OFF_THE_BUS)

    def pause_during_last_check():
        with suppress(OSError), open(os.open(status, os.O_WRONLY | os.O_NONBLOCK), "w"):
            if fake.explained()["phase"] == "rebooting":
                assert "the node is rebooting" in fake.node.run("clear").err
                assert "the node is rebooting" in fake.node.run("accept").err
                return fake.node.run("pause", "--for", "1h")

    assert wait_until(pause_during_last_check, pause=0.05).code == 0
    fake.wait_for_event("the reboot was postponed: it is no longer needed")
    assert (fake.ran, fake.explained()["attempts"]) == ([], [])


def test_a_step_is_on_the_disk_before_it_is_taken(fake):
    """A row that is in the database file without its write-ahead log has been synced."""
    fake.set_script("reboot", f"cp {fake.agent.database} copying; mv copying copy.db")
    start(fake, "reboot")
    fake.node.write_log(OFF_THE_BUS)
    wait_until((fake.folder / "copy.db").exists)
    assert b"rebooting the node for gpu.xid.79" in (fake.folder / "copy.db").read_bytes()


def test_a_process_that_cannot_be_read_blocks_the_step(fake):
    descriptors = fake.add_process(9, "train")
    descriptors.rmdir()
    descriptors.touch()
    start(fake, "reset")
    fake.node.write_log(DOUBLE_BIT)
    fake.wait_for_event("cannot tell whether process 9 uses a GPU")
    assert fake.ran == []


@pytest.mark.parametrize("name", ["slurmd", "slurmd-wlm"])
def test_a_scheduler_that_is_not_in_the_settings_blocks_a_reboot(fake, name):
    fake.add_process(9, name)
    start(fake, "reboot")
    fake.node.write_log(OFF_THE_BUS)
    fake.wait_for_event("the reboot waits: the node is in use by slurmd[9]")
    assert fake.ran == []


def test_nothing_is_done_that_cannot_be_recorded(fake):
    (fake.node.folder / "state").touch()
    fake.agent.start(*fake.settings("reboot"))
    fake.node.write_log(OFF_THE_BUS)
    fake.reaches("rebooting")
    runs_no_step(fake)


@pytest.mark.parametrize("filesystem", ["tmpfs", "ramfs", "rootfs", "overlay"])
def test_no_reboot_if_no_record_of_it_would_survive(fake, filesystem):
    fake.set_state_filesystem(filesystem)
    fake.set_script("reset", "false")
    start(fake, "reset", "reboot")
    fake.node.write_log(DOUBLE_BIT)
    assert fake.wait_for_handover().endswith("neither state_dir nor a scheduler would record it")
    assert fake.ran == [RESET]


def test_a_history_on_disk_allows_a_reboot(fake):
    fake.set_state_filesystem("xfs")
    start(fake, "reboot")
    fake.node.write_log(OFF_THE_BUS)
    fake.has_run("reboot")


def test_the_proof_comes_on_an_idle_node_and_before_the_return(fake):
    fake.set_script("proof", "echo Diagnostic: Fail; exit 226")
    start(fake, "proof")
    user = fake.add_process(9, "train", "/dev/nvidia1")
    fake.set_gpu(live=15)
    fake.agent.reaches("unhealthy")
    fake.set_gpu(live=0)
    fake.wait_for_event("the proof waits: the node is in use by train[9]")
    assert "proof command must pass" in fake.agent.status().finding(rule="gpu.lost")["clears"]

    shutil.rmtree(user.parent)
    assert fake.wait_for_handover() == "the proof command has not passed"
    runs_no_step(fake, "proof")
    assert fake.agent.status().json["status"] == "unhealthy"
    advice = fake.node.run("explain").out
    assert "Fix what made the proof command fail" in advice
    assert "Wait for probation" not in advice

    fake.set_script("proof", "true")
    fake.node.run("clear", "repair.handed-over")
    fake.agent.reaches("healthy")
    assert fake.ran == ["proof", "proof"]
    results = fake.agent.events("compute-node-health-check")
    assert [event["detail"]["health-check-result"] for event in results] == [226, 0]
    lines = "\n".join(map(json.dumps, fake.agent.events())).encode()
    metrics = sickbay("events", "--json", "-", stdin=lines).json["metrics"]
    assert metrics["GpuHealthCheckFailures"]["total"] == 1


@pytest.mark.parametrize("step", ["reset", "reboot", "proof"])
def test_kill_9_during_a_step_does_not_repeat_it(fake, step):
    settings = start(fake, step)
    fake.set_script(step, "touch ended")
    fake.hold()
    fake.node.write_log(DOUBLE_BIT)
    if step == "proof":
        fake.agent.reaches("unhealthy")
        fake.node.write_log("NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.158.01")
    line = RESET if step == "reset" else step
    fake.has_run(line)

    fake.agent.kill()
    fake.release()
    wait_until((fake.folder / "ended").exists)
    fake.agent.start(*settings, "repair.timeout=4s")
    if step == "reboot":
        fake.wait_for_handover()
    else:
        fake.wait_for_event(f"the {step} succeeded")
        fake.agent.reaches("healthy")
    runs_no_step(fake, line)


@pytest.mark.parametrize("code", [0, 3])
def test_a_restart_during_a_reset_keeps_its_result(fake, code):
    settings = start(fake, "reset", "reboot")
    fake.set_script("reset", f"exit {code}")
    fake.hold()
    fake.node.write_log(DOUBLE_BIT)
    fake.has_run(RESET)
    fake.agent.stop()
    fake.agent.start(*settings)
    runs_no_step(fake, RESET)

    fake.release()
    if code:
        fake.wait_for_event("the reset failed: it exited with 3")
        fake.has_run(RESET, "reboot")
    else:
        fake.agent.reaches("healthy")
        runs_no_step(fake, RESET)


def test_another_steps_result_is_not_taken_for_this_ones(fake):
    settings = start(fake, "reset")
    fake.hold()
    fake.node.write_log(DOUBLE_BIT)
    fake.has_run(RESET)
    fake.agent.kill()
    receipt = fake.agent.database.with_name("repair-command")
    receipt.unlink()
    receipt.write_text("1\n0\n")
    fake.agent.start(*settings, "repair.timeout=3s")
    fake.wait_for_event(
        "the reset failed: the agent was restarted, and the command left no result in time"
    )


def test_a_reset_that_hangs_over_a_restart_is_killed_before_the_reboot(fake):
    fake.set_script("reset", "sleep 60 & echo $! >new; mv new child; wait")
    settings = start(fake, "reset", "reboot", settings=["repair.timeout=3s"])
    fake.node.write_log(DOUBLE_BIT)
    wait_until((fake.folder / "child").exists)
    fake.agent.kill()
    fake.agent.start(*settings)
    fake.has_run(RESET, "reboot")
    assert not is_running(int((fake.folder / "child").read_text()))


LINGERS = "setsid sh -c 'for i in $(seq 1200); do [ -e stuck ] && sleep 0.05; done' &"


def test_no_command_starts_beside_one_that_survives_sigkill(fake):
    (fake.folder / "stuck").touch()
    fake.set_script("proof", f"{LINGERS} wait")
    start(fake, "reset", "proof", settings=["repair.timeout=2s"])
    fake.node.write_log(DOUBLE_BIT)
    fake.wait_for_handover()
    fake.set_script("proof", "true")
    fake.node.run("clear", "repair.handed-over")
    fake.wait_for_event("the proof waits: the node is in use by an earlier repair command")
    assert fake.ran == [RESET, "proof"]
    (fake.folder / "stuck").unlink()
    fake.agent.reaches("healthy")


def test_a_daemon_that_a_reset_starts_blocks_nothing(fake):
    (fake.folder / "stuck").touch()
    fake.set_script("reset", LINGERS)
    start(fake, "reset", "proof")
    fake.node.write_log(DOUBLE_BIT)
    fake.has_run(RESET, "proof")
    (fake.folder / "stuck").unlink()


@pytest.mark.parametrize("delay_ms", [0, 60, 120, 180, 240, 300])
def test_kill_9_at_any_moment_takes_no_step_twice(fake, delay_ms):
    settings = start(fake, "reboot", settings=["repair.timeout=2s"])
    fake.node.write_log(OFF_THE_BUS)
    fake.agent.finds(xid=79)
    time.sleep(delay_ms / 1000)
    fake.agent.kill()
    fake.agent.start(*settings)
    fake.wait_for_handover()
    assert fake.ran in ([], ["reboot"])
    assert len(fake.agent.events("action-reboot")) == 1


def test_turning_repair_off_ends_a_wait(fake, tmp_path):
    user = fake.add_process(9, "train", "/dev/nvidia0")
    file = tmp_path / "sickbay.yaml"
    file.write_text("repair: {reset_gpu: true}")
    fake.agent.start(*QUICK, fake.command("reset"), args=("--config", file))
    fake.node.write_log(DOUBLE_BIT)
    fake.reaches("waiting")
    file.write_text("")
    fake.agent.process.send_signal(signal.SIGHUP)
    fake.reaches("none")
    shutil.rmtree(user.parent)
    runs_no_step(fake)


def test_a_replay_of_a_repair_gives_the_recorded_verdicts(fake, tmp_path):
    start(fake, "reset", "proof")
    fake.node.write_log(DOUBLE_BIT)
    fake.has_run(RESET, "proof")
    fake.agent.reaches("healthy")
    fake.agent.stop()
    verdicts = recorded(fake.agent)

    repair = "{reset_gpu: true, reset_command: never run, proof_command: never run}"
    policy = f"{{recovery: {{probation: 1s, grace: 0}}, repair: {repair}}}"
    (tmp_path / "policy.yaml").write_text(policy)
    result = sickbay("replay", "--json", "--config", tmp_path / "policy.yaml", fake.agent.database)
    assert_reproduces(result, verdicts)
    assert result.json["policies"][0]["lacks"] == []


def test_a_replay_decides_a_hand_over_by_its_own_settings(fake, tmp_path):
    def replay(repair):
        (tmp_path / "policy.yaml").write_text(f"{{recovery: {{grace: 0}}, repair: {repair}}}")
        return sickbay(
            "replay", "--json", "--config", tmp_path / "policy.yaml", fake.agent.database
        )

    start(fake, "reset")
    fake.node.write_log(OFF_THE_BUS)
    fake.wait_for_handover()
    fake.agent.stop()
    verdicts = recorded(fake.agent)
    assert_reproduces(replay("{reset_gpu: true, reset_command: never run}"), verdicts)
    assert_reproduces(replay("{}"), [v for v in verdicts if v[1] != "repair.handed-over@node"])


@pytest.mark.parametrize(
    ("setting", "need"),
    [
        ("repair.reset_gpu=true", "repair.reset_command"),
        ("repair.reboot=true", "repair.reboot_command"),
        ("repair.attempts=3", "2"),
    ],
)
def test_settings_that_cannot_work_are_refused(setting, need):
    result = sickbay("config", "check", "--config", "/dev/null", "--set", setting)
    assert result.code == 1
    assert need in result.out + result.err

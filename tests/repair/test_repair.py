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

from harness import GPU, is_running, sickbay, wait_until, xid
from replays import assert_reproduces, recorded
from workshop import DOUBLE_BIT, OFF_THE_BUS, QUICK, Workshop

RESET = f"reset {GPU}"


@pytest.fixture
def shop(agent):
    agent.node.boot()
    shop = Workshop(agent)
    yield shop
    (shop.folder / "held").unlink(missing_ok=True)


def start(shop, *steps, settings=()):
    settings = (*shop.settings(*steps), *settings)
    shop.agent.start(*settings)
    shop.agent.reaches("healthy")
    return settings


def stays_quiet(shop, *lines):
    """Several times as long as any step takes to begin."""
    time.sleep(1.5)
    assert shop.ran == list(lines)


def test_repair_is_off_by_default(shop):
    shop.agent.start(*QUICK, shop.command("reset"), shop.command("reboot"))
    shop.node.write_log(DOUBLE_BIT, OFF_THE_BUS)
    shop.agent.reaches("unhealthy")
    stays_quiet(shop)
    assert shop.explained() == {"phase": "none", "proof": "none", "attempts": []}


def test_a_reset_cures_with_the_driver_let_go(shop):
    start(shop, "reset", "reboot")
    probe = shop.agent.probe_pid()
    shop.hold()
    shop.node.write_log(DOUBLE_BIT)
    shop.has_run(RESET)

    assert not is_running(probe)
    shop.node.calls.touch()
    time.sleep(2.5)
    assert shop.node.calls.read_text() == ""
    assert shop.agent.metric("repairing") == 1
    (event,) = shop.agent.events("action-reset-gpu")
    assert event["detail"]["gpus"] == [GPU]

    shop.let_go()
    shop.agent.reaches("healthy")
    assert shop.ran == [RESET]
    assert shop.agent.metric("repair_attempts") == 1
    assert shop.agent.status().finding(xid=48)["clears"] == "The GPU has been reset since."


def test_a_fault_that_outlasts_a_reset_gets_a_reboot_and_explain_says_why(shop):
    settings = start(shop, "reset", "reboot")
    shop.set_gpu(remap_pending=1, recovery=1)
    shop.has_run(RESET, "reboot")

    shop.set_gpu(remap_pending=0, recovery=0)
    shop.boot(*settings)
    shop.agent.reaches("healthy")
    assert shop.ran == [RESET, "reboot"]
    assert [attempt["step"] for attempt in shop.explained()["attempts"]] == ["reset-gpu", "reboot"]
    shop.agent.stop()
    lines = shop.node.run("explain").out.splitlines()
    assert any("Z  reboot for gpu." in line and GPU in line for line in lines)


def test_a_reset_that_fails_is_followed_by_a_reboot(shop):
    shop.does("reset", "echo 'In use by \033[2Janother client'; exit 255")
    start(shop, "reset", "reboot")
    shop.node.write_log(DOUBLE_BIT)
    shop.has_run(RESET, "reboot")
    shop.says("the reset failed: it exited with 255: In use by \\x1b[2Janother client")


def test_a_reset_that_hangs_is_killed_with_its_children(shop):
    shop.does("reset", "sleep 60 & echo $! >child; wait")
    start(shop, "reset", settings=["repair.timeout=2s"])
    shop.node.write_log(DOUBLE_BIT)
    assert shop.hands_over().endswith("is still there after a reset, and repair.reboot is off")
    shop.says("the reset failed: it did not end within 2s")
    assert not is_running(int((shop.folder / "child").read_text()))


def test_a_loop_stops_at_the_cap_until_a_person_clears_it(shop):
    settings = start(shop, "reboot")
    for reboots in (1, 2):
        shop.node.write_log(OFF_THE_BUS)
        shop.has_run(*["reboot"] * reboots)
        shop.boot(*settings)
        shop.agent.reaches("healthy")
    shop.node.write_log(OFF_THE_BUS)
    assert shop.hands_over().endswith("has had all its attempts for 7 days")
    stays_quiet(shop, "reboot", "reboot")

    shop.node.run("clear")
    shop.agent.reaches("healthy")
    assert shop.explained()["attempts"] == []


def test_a_fault_that_outlasts_a_reboot_is_handed_over(shop):
    settings = start(shop, "reset", "reboot")
    shop.set_gpu(live=15)
    shop.has_run("reboot")
    shop.boot(*settings)
    assert shop.hands_over() == f"gpu.lost@gpu/{GPU} is still there after a reboot"
    assert shop.ran == ["reboot"]


def test_a_node_that_does_not_reboot_is_not_told_twice(shop):
    shop.does("reboot", "exit 1")
    start(shop, "reboot", settings=["repair.timeout=2s"])
    shop.node.write_log(OFF_THE_BUS)
    assert shop.hands_over().endswith("the node did not reboot when told to")
    assert shop.ran == ["reboot"]


@pytest.mark.parametrize(
    ("steps", "lines", "why"),
    [
        (["reset"], [OFF_THE_BUS], "needs a reboot, and repair.reboot is off"),
        (["reset", "reboot"], [xid(109)], "is inferred, and there is no scheduler's budget"),
    ],
)
def test_what_repair_may_not_do_goes_to_a_person(shop, steps, lines, why):
    start(shop, *steps)
    shop.node.write_log(*lines)
    assert shop.hands_over().endswith(why)
    assert shop.ran == []


def test_a_line_of_unknown_age_is_stale(shop):
    shop.node.log.write_text(f"{DOUBLE_BIT}\n")
    shop.agent.start(*shop.settings("reset"))
    assert shop.hands_over().endswith("has not been seen in the last day")
    assert shop.ran == []


@pytest.mark.parametrize("order", [("pause", "--for", "1h"), ("silence", "gpu.xid", "--for", "1h")])
def test_an_operator_at_work_is_left_alone(shop, order):
    start(shop, "reset")
    assert shop.node.run(*order).code == 0
    shop.node.write_log(DOUBLE_BIT)
    shop.agent.finds(xid=48)
    stays_quiet(shop)


def test_a_dry_run_only_says_so_and_once(shop):
    start(shop, "reset", "proof", settings=["dry_run=true"])
    shop.node.write_log(DOUBLE_BIT)
    assert shop.says(f"would be resetting {GPU} for gpu.xid.48")["detail"]["dry_run"]
    stays_quiet(shop)
    assert len(shop.agent.events("action-")) == 1
    assert shop.explained() == {"phase": "none", "proof": "none", "attempts": []}


@pytest.mark.parametrize(
    ("scope", "device", "waits"),
    [("node", "nvidia3", True), ("gpu", "nvidia3", False), ("gpu", "nvidia0", True)],
)
def test_a_gpu_with_users_is_never_reset(shop, scope, device, waits):
    shop.number_gpus()
    shop.add_process(7, "nvidia-persiste", "/dev/nvidia0")
    shop.add_process(8, "watch", "/dev/nvidiactl", "/dev/nvidia-uvm")
    user = shop.add_process(9, "train", "/dev/null", f"/dev/{device}")
    start(shop, "reset", settings=[f"repair.scope={scope}"])
    shop.node.write_log(DOUBLE_BIT)
    if waits:
        assert shop.says("the reset waits")["message"].endswith("in use by train[9]")
        stays_quiet(shop)
        shutil.rmtree(user.parent)
    shop.has_run(RESET)


KEEPS_OPEN = "os.open(device, os.O_RDONLY)"
KEEPS_MAPPED = f"fd = {KEEPS_OPEN}; libc.mmap(None, 4096, 1, 1, fd, 0); os.close(fd)"
MAIN_ENDS = "threading.Thread(target=time.sleep, args=[60]).start(); libc.pthread_exit(None)"


@pytest.mark.parametrize(
    ("keeps", "then"),
    [(KEEPS_OPEN, MAIN_ENDS), (KEEPS_MAPPED, "time.sleep(60)"), (KEEPS_MAPPED, MAIN_ENDS)],
    ids=["thread", "mapping", "threads-mapping"],
)
def test_a_user_need_not_show_among_the_main_threads_files(shop, keeps, then):
    device = shop.folder / "dev/nvidia0"
    device.parent.mkdir()
    device.write_bytes(bytes(4096))
    script = (
        "import ctypes, os, sys, threading, time; libc = ctypes.CDLL(None); device = sys.argv[1];"
        f"{keeps}; print(flush=True); {then}"
    )
    with subprocess.Popen([sys.executable, "-c", script, device], stdout=subprocess.PIPE) as user:
        try:
            user.stdout.readline()
            (shop.node.root / f"proc/{user.pid}").symlink_to(f"/proc/{user.pid}")
            start(shop, "reset")
            shop.node.write_log(DOUBLE_BIT)
            assert shop.says("the reset waits")["message"].endswith(f"[{user.pid}]")
            assert shop.ran == []
        finally:
            user.kill()
    shop.has_run(RESET)


def test_a_process_whose_memory_does_not_answer_holds_up_a_reset(shop):
    maps = shop.add_process(9, "train").with_name("maps")
    maps.unlink()
    os.mkfifo(maps)
    start(shop, "reset")
    shop.node.write_log(DOUBLE_BIT)
    shop.says("cannot tell whether process 9 uses a GPU")
    assert shop.ran == []
    shutil.rmtree(maps.parent)
    shop.has_run(RESET)


def test_our_own_probe_is_no_user(shop):
    start(shop, "reset")
    name = Path(f"/proc/{shop.agent.probe_pid()}/comm").read_text().strip()
    shop.add_process(9, name, "/dev/nvidia0")
    shop.node.write_log(DOUBLE_BIT)
    shop.has_run(RESET)


@pytest.mark.parametrize(("name", "uid"), [("nv-hostengine", os.getuid() + 5000), ("sickbay-x", 0)])
def test_a_user_is_not_a_service_by_name_alone(shop, name, uid):
    shop.add_process(9, name, "/dev/nvidia0", uid=uid)
    start(shop, "reset")
    shop.node.write_log(DOUBLE_BIT)
    shop.says(f"in use by {name}[9]")
    assert shop.ran == []


def test_a_pause_during_the_last_look_calls_off_the_step(shop):
    """Each look waits at a process's status, until we open its other end."""
    status = shop.add_process(9, "slow").with_name("status")
    status.unlink()
    os.mkfifo(status)
    start(shop, "reboot")
    shop.node.write_log(OFF_THE_BUS)

    def pause_the_last_look():
        with suppress(OSError), open(os.open(status, os.O_WRONLY | os.O_NONBLOCK), "w"):
            if shop.explained()["phase"] == "rebooting":
                assert "the node is rebooting" in shop.node.run("clear").err
                assert "the node is rebooting" in shop.node.run("accept").err
                return shop.node.run("pause", "--for", "1h")

    assert wait_until(pause_the_last_look, pause=0.05).code == 0
    shop.says("the reboot was put off: it is no longer called for")
    assert (shop.ran, shop.explained()["attempts"]) == ([], [])


def test_a_step_is_on_the_disk_before_it_is_taken(shop):
    """What has reached the database itself, without its log, has been synced."""
    shop.does("reboot", f"cp {shop.agent.database} copying; mv copying copy.db")
    start(shop, "reboot")
    shop.node.write_log(OFF_THE_BUS)
    wait_until((shop.folder / "copy.db").exists)
    assert b"rebooting the node for gpu.xid.79" in (shop.folder / "copy.db").read_bytes()


def test_users_that_cannot_be_seen_are_not_taken_for_none(shop):
    descriptors = shop.add_process(9, "train")
    descriptors.rmdir()
    descriptors.touch()
    start(shop, "reset")
    shop.node.write_log(DOUBLE_BIT)
    shop.says("cannot tell whether process 9 uses a GPU")
    assert shop.ran == []


def test_a_scheduler_that_we_were_not_told_of_holds_up_a_reboot(shop):
    shop.add_process(9, "slurmd")
    start(shop, "reboot")
    shop.node.write_log(OFF_THE_BUS)
    shop.says("the reboot waits: the node is in use by slurmd[9]")
    assert shop.ran == []


def test_nothing_is_done_that_cannot_be_recorded(shop):
    (shop.node.folder / "state").touch()
    shop.agent.start(*shop.settings("reboot"))
    shop.node.write_log(OFF_THE_BUS)
    shop.reaches("rebooting")
    stays_quiet(shop)


@pytest.mark.parametrize("filesystem", ["tmpfs", "ramfs", "rootfs", "overlay"])
def test_no_reboot_that_nothing_would_remember(shop, filesystem):
    shop.keeps_state_on(filesystem)
    shop.does("reset", "false")
    start(shop, "reset", "reboot")
    shop.node.write_log(DOUBLE_BIT)
    assert shop.hands_over().endswith("neither state_dir nor a scheduler would remember it")
    assert shop.ran == [RESET]


def test_a_disk_remembers_a_reboot(shop):
    shop.keeps_state_on("xfs")
    start(shop, "reboot")
    shop.node.write_log(OFF_THE_BUS)
    shop.has_run("reboot")


def test_the_proof_comes_on_an_idle_node_and_before_the_return(shop):
    shop.does("proof", "echo Diagnostic: Fail; exit 226")
    start(shop, "proof")
    user = shop.add_process(9, "train", "/dev/nvidia1")
    shop.set_gpu(live=15)
    shop.agent.reaches("unhealthy")
    shop.set_gpu(live=0)
    shop.says("the proof waits: the node is in use by train[9]")
    assert "proof command must pass" in shop.agent.status().finding(rule="gpu.lost")["clears"]

    shutil.rmtree(user.parent)
    assert shop.hands_over() == "the proof command has not passed"
    stays_quiet(shop, "proof")
    assert shop.agent.status().json["status"] == "unhealthy"
    advice = shop.node.run("explain").out
    assert "Mend what made the proof command fail" in advice
    assert "Wait for probation" not in advice

    shop.does("proof", "true")
    shop.node.run("clear", "repair.handed-over")
    shop.agent.reaches("healthy")
    assert shop.ran == ["proof", "proof"]
    results = shop.agent.events("compute-node-health-check")
    assert [event["detail"]["health-check-result"] for event in results] == [226, 0]
    lines = "\n".join(map(json.dumps, shop.agent.events())).encode()
    metrics = sickbay("events", "--json", "-", stdin=lines).json["metrics"]
    assert metrics["GpuHealthCheckFailures"]["total"] == 1


@pytest.mark.parametrize("step", ["reset", "reboot", "proof"])
def test_kill_9_during_a_step_does_not_repeat_it(shop, step):
    settings = start(shop, step, settings=["repair.timeout=4s"])
    shop.does(step, "touch ended")
    shop.hold()
    shop.node.write_log(DOUBLE_BIT)
    if step == "proof":
        shop.agent.reaches("unhealthy")
        shop.node.write_log("NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.158.01")
    line = RESET if step == "reset" else step
    shop.has_run(line)

    shop.agent.kill()
    shop.let_go()
    wait_until((shop.folder / "ended").exists)
    shop.agent.start(*settings)
    if step == "reboot":
        shop.hands_over()
    else:
        shop.says(f"the {step} succeeded")
        shop.agent.reaches("healthy")
    stays_quiet(shop, line)


@pytest.mark.parametrize("code", [0, 3])
def test_a_restart_during_a_reset_keeps_its_result(shop, code):
    settings = start(shop, "reset", "reboot")
    shop.does("reset", f"exit {code}")
    shop.hold()
    shop.node.write_log(DOUBLE_BIT)
    shop.has_run(RESET)
    shop.agent.stop()
    shop.agent.start(*settings)
    stays_quiet(shop, RESET)

    shop.let_go()
    if code:
        shop.says("the reset failed: it exited with 3")
        shop.has_run(RESET, "reboot")
    else:
        shop.agent.reaches("healthy")
        stays_quiet(shop, RESET)


def test_another_steps_result_is_not_taken_for_this_ones(shop):
    settings = start(shop, "reset", settings=["repair.timeout=3s"])
    shop.hold()
    shop.node.write_log(DOUBLE_BIT)
    shop.has_run(RESET)
    shop.agent.kill()
    receipt = shop.agent.database.with_name("repair-command")
    receipt.unlink()
    receipt.write_text("1\n0\n")
    shop.agent.start(*settings)
    shop.says("the reset failed: the agent was restarted, and the command left no result in time")


def test_a_reset_that_hangs_over_a_restart_is_killed_before_the_reboot(shop):
    shop.does("reset", "sleep 60 & echo $! >new; mv new child; wait")
    settings = start(shop, "reset", "reboot", settings=["repair.timeout=3s"])
    shop.node.write_log(DOUBLE_BIT)
    wait_until((shop.folder / "child").exists)
    shop.agent.kill()
    shop.agent.start(*settings)
    shop.has_run(RESET, "reboot")
    assert not is_running(int((shop.folder / "child").read_text()))


LINGERS = "setsid sh -c 'for i in $(seq 1200); do [ -e stuck ] && sleep 0.05; done' &"


def test_no_command_starts_beside_one_that_outlives_being_killed(shop):
    (shop.folder / "stuck").touch()
    shop.does("proof", f"{LINGERS} wait")
    start(shop, "reset", "proof", settings=["repair.timeout=2s"])
    shop.node.write_log(DOUBLE_BIT)
    shop.hands_over()
    shop.does("proof", "true")
    shop.node.run("clear", "repair.handed-over")
    shop.says("the proof waits: the node is in use by an earlier repair command")
    assert shop.ran == [RESET, "proof"]
    (shop.folder / "stuck").unlink()
    shop.agent.reaches("healthy")


def test_a_daemon_that_a_reset_starts_holds_nothing_up(shop):
    (shop.folder / "stuck").touch()
    shop.does("reset", LINGERS)
    start(shop, "reset", "proof")
    shop.node.write_log(DOUBLE_BIT)
    shop.has_run(RESET, "proof")
    (shop.folder / "stuck").unlink()


@pytest.mark.parametrize("delay_ms", [0, 60, 120, 180, 240, 300])
def test_kill_9_at_any_moment_takes_no_step_twice(shop, delay_ms):
    settings = start(shop, "reboot", settings=["repair.timeout=2s"])
    shop.node.write_log(OFF_THE_BUS)
    shop.agent.finds(xid=79)
    time.sleep(delay_ms / 1000)
    shop.agent.kill()
    shop.agent.start(*settings)
    shop.hands_over()
    assert shop.ran in ([], ["reboot"])
    assert len(shop.agent.events("action-reboot")) == 1


def test_turning_repair_off_ends_a_wait(shop, tmp_path):
    user = shop.add_process(9, "train", "/dev/nvidia0")
    file = tmp_path / "sickbay.yaml"
    file.write_text("repair: {reset_gpu: true}")
    shop.agent.start(*QUICK, shop.command("reset"), args=("--config", file))
    shop.node.write_log(DOUBLE_BIT)
    shop.reaches("waiting")
    file.write_text("")
    shop.agent.process.send_signal(signal.SIGHUP)
    shop.reaches("none")
    shutil.rmtree(user.parent)
    stays_quiet(shop)


def test_a_replay_of_a_repair_gives_the_recorded_verdicts(shop, tmp_path):
    start(shop, "reset", "proof")
    shop.node.write_log(DOUBLE_BIT)
    shop.has_run(RESET, "proof")
    shop.agent.reaches("healthy")
    shop.agent.stop()
    verdicts = recorded(shop.agent)

    repair = "{reset_gpu: true, reset_command: never run, proof_command: never run}"
    policy = f"{{recovery: {{probation: 1s, grace: 0}}, repair: {repair}}}"
    (tmp_path / "policy.yaml").write_text(policy)
    result = sickbay("replay", "--json", "--config", tmp_path / "policy.yaml", shop.agent.database)
    assert_reproduces(result, verdicts)
    assert result.json["policies"][0]["lacks"] == []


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

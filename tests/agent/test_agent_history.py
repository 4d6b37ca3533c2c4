"""The history survives crashes and disk failures, for the agent and for a check without it."""

import fcntl
import random
import resource
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness import BANNER, DRIVER_LOAD, GPU, REPO, wait_until, xid

SECOND = "0000:3c:00.0"


def test_an_old_event_is_not_acted_on_again(node, agent):
    node.write_log(xid(79), xid(13))
    agent.start()
    assert node.run("clear", "--reason", "reseated").code == 0
    agent.wait_for_events("action-clear")
    before = agent.events()
    agent.kill()
    result = agent.start().status()
    assert (result.code, result.finding(xid=13)["count"]) == (0, 1)
    assert agent.events() == before


def test_kill_9_at_any_moment(node, agent):
    dice = random.Random(1)
    for number in range(25):
        agent.spawn()
        node.write_log(xid(200 + number), xid(13))
        time.sleep(dice.random() * 0.06)
        node.write_log(xid(300 + number))
        time.sleep(dice.random() * 0.003)
        agent.kill()

    found = {f["xid"]: f["count"] for f in agent.start().status().findings}
    assert found == {13: 25, **{first + i: 1 for first in (200, 300) for i in range(25)}}
    stored = agent.events("finding")
    assert sorted(event["detail"]["xid"] for event in stored) == sorted(found)
    logged = [line["id"] for line in agent.logged() if line.get("event-type") == "finding-active"]
    assert len(set(logged)) == len(logged) and set(logged) <= {event["id"] for event in stored}


def test_a_reported_finding_outlives_its_log(node, agent):
    agent.start()
    node.write_log(xid(79))
    agent.reaches("unhealthy")
    agent.kill()
    node.log.write_text("")
    assert agent.start().status().finding(xid=79)["state"] == "active"


def test_a_reboot_starts_probation(node, agent):
    node.boot()
    node.write_log(xid(79))
    agent.start().stop()
    node.boot()
    result = agent.start("recovery.probation=1h").status()
    assert (result.code, result.finding(xid=79)["state"]) == (1, "probation")


BAD_DIMM = "EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1 slot:0)"
SITE_PART = "patterns=[{name: riser, match: 'riser is burnt', status: unhealthy, remedy: replace}]"


@pytest.mark.parametrize("line", [BAD_DIMM, "riser is burnt"])
def test_a_part_that_must_be_replaced_is_not_fixed_by_a_reboot(node, agent, line):
    node.boot()
    node.write_log(line)
    agent.start(SITE_PART).stop()
    node.boot()
    node.write_log(BANNER)
    finding = agent.start(SITE_PART, "recovery.probation=0").status().finding(remedy="replace")
    assert (finding["state"], "has been replaced" in finding["clears"]) == ("active", True)
    assert "is now healthy" in node.run("clear").out


def test_a_bad_part_in_an_old_boots_log_takes_no_node_out(node, agent):
    node.write_log(BAD_DIMM, BANNER)
    assert agent.start().status().code == 0


def lose_a_gpu_in_a_reboot(node, agent):
    node.boot(hardware="one")
    agent.start().stop()
    node.unplug(SECOND)
    del node.gpus[SECOND]


def test_a_gpu_missing_after_a_reboot(node, agent):
    lose_a_gpu_in_a_reboot(node, agent)
    node.boot(hardware="one", uptime=20)
    assert agent.start().status().finding(rule="gpu.missing")["subject"] == f"gpu/{SECOND}"
    assert "is now healthy" in node.run("accept").out


def test_a_disk_moved_to_other_hardware_starts_with_a_new_state(node, agent):
    node.write_log(xid(79))
    lose_a_gpu_in_a_reboot(node, agent)
    node.boot(hardware="another")
    result = agent.start().status()
    assert (result.code, result.findings, len(agent.events("node-moved"))) == (0, [], 1)


def test_events_have_the_envelope(node, agent):
    node.write_log(xid(79))
    agent.start("cluster=lab")
    (event,) = agent.events("finding")
    assert event.items() >= {"version": 0, "cluster-name": "lab", "level": "ERROR"}.items()
    assert {"scheduler", "node-role", "component", "instance-id", "message"} <= set(event)
    assert event["datetime"].endswith("+00:00") and event["compute"]["name"] == "n1"
    assert event in agent.logged()
    assert agent.query("SELECT id FROM findings") == [(event["detail"]["id"],)]


def test_an_idle_agent_records_nothing(node, agent):
    def surveys():
        return agent.query("SELECT seq FROM observations WHERE body ->> 'kind' = 'survey'")

    node.calls.touch()
    agent.start()
    before = wait_until(surveys)
    wait_until(lambda: node.calls.read_text().count("nvmlDeviceGetCount") >= 3)
    agent.stop()
    assert surveys() == before


def test_history_is_bounded_by_size(node, agent):
    agent.start("history.max_mib=1")
    node.write_log(xid(79), *(xid(13, f"pid={i}, name=trainer") for i in range(60_000)))
    agent.finds(xid=13, count=60_000)
    agent.stop()
    assert agent.database.stat().st_size < 2 << 20
    assert agent.events("finding")[0]["detail"]["xid"] == 79


def test_history_is_bounded_by_age(node, agent):
    node.write_log(xid(79))
    agent.start().stop()
    for table in ("events", "observations", "checkpoints"):
        agent.query(f"UPDATE {table} SET time_ms = time_ms - 91 * 86400000")
    agent.start().stop()
    assert agent.events() == []
    assert agent.start().status().finding(xid=79)["state"] == "active"


def overwrite_start(agent):
    agent.database.write_bytes(b"not a database " * 100)


def overwrite_middle(agent):
    data = agent.database.read_bytes()
    agent.database.write_bytes(data[:8192] + b"\xa5" * (len(data) - 8192))


def corrupt_checkpoint(agent):
    agent.query("UPDATE checkpoints SET body = replace(body, '\"active\"', '\"nonsense\"')")


@pytest.mark.parametrize("damage", [overwrite_start, overwrite_middle, corrupt_checkpoint])
def test_a_damaged_history_is_set_aside(node, agent, damage):
    node.write_log(xid(79))
    agent.start().stop()
    damage(agent)
    damaged = agent.database.read_bytes()

    result = agent.start().status()
    (aside,) = agent.database.parent.glob("history.db.damaged-*[0-9]")
    assert (result.code, aside.read_bytes()) == (1, damaged)
    assert aside.name in result.out and aside.name in agent.output.read_text()
    assert len(agent.events("finding")) == 1


@pytest.mark.parametrize(("logged_s", "code"), [(5, 1), (-3600, 0)])
def test_a_bad_part_counts_if_the_node_rebooted_before_the_next_check(node, logged_s, code):
    """A line from before the first check does not count: the part may have been replaced."""
    (node.folder / "state").mkdir()
    node.boot()
    node.check()
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(time.time() + logged_s))
    node.log.write_text(f"{stamp} n1 kernel: {BAD_DIMM}\n{stamp} n1 kernel: {BANNER}\n")
    node.boot()
    assert node.check().code == code


def empty_it(agent):
    agent.database.write_bytes(b"")


def delete_it(agent):
    agent.database.unlink()


def delete_checkpoints(agent):
    agent.query("DELETE FROM checkpoints")


def corrupt_gpus(agent):
    agent.query("UPDATE checkpoints SET body = replace(body, 'answered', 'nonsense')")


LOSSES = [overwrite_start, corrupt_gpus, empty_it, delete_it, delete_checkpoints]


@pytest.mark.parametrize("damage", LOSSES)
@pytest.mark.parametrize("by", ["agent", "check"])
def test_the_baseline_survives_the_loss_of_the_history(node, agent, damage, by):
    lose_a_gpu_in_a_reboot(node, agent)
    damage(agent)
    if by == "agent":
        agent.start()
    for _ in range(2):
        result = node.check()
        assert (result.code, result.finding()["id"]) == (1, f"gpu.missing@gpu/{SECOND}")
    assert len(agent.events("history-restored")) == 1


def test_a_cleared_finding_stays_cleared_when_the_history_is_lost(node, agent):
    node.write_log(xid(79), xid(48))
    agent.start()
    node.run("clear", "gpu.xid.79")
    agent.wait_for_events("action")
    agent.kill()
    empty_it(agent)
    states = {f["xid"]: f["state"] for f in agent.start().status().findings}
    assert states == {79: "history", 48: "active"}


@pytest.mark.parametrize("damage", [overwrite_start, empty_it])
@pytest.mark.parametrize("copy", [None, b"", b'{"judge": {"ver', b"{}"])
def test_without_history_and_baseline_copy_the_node_is_unknown_until_accepted(
    node, agent, damage, copy
):
    lose_a_gpu_in_a_reboot(node, agent)
    damage(agent)
    backup = agent.database.with_name("checkpoint.json")
    backup.unlink() if copy is None else backup.write_bytes(copy)
    node.run("history")  # it finds the damage first, and saves nothing
    assert node.run("explain").out.startswith("n1: unknown")
    assert node.check("recovery.probation=0").code == 2
    assert "is now unknown" in node.run("clear").out
    node.boot()
    result = agent.start("recovery.probation=0").status()
    assert (result.code, result.finding()["rule"]) == (2, "history.lost")
    assert "is now healthy" in node.run("accept").out


def test_explain_calls_no_node_healthy_that_has_not_been_checked(node):
    (node.folder / "state").mkdir()
    assert node.run("explain").out.startswith("n1: unknown")
    node.check()
    assert node.run("explain").out.startswith("n1: healthy")


def test_a_history_that_was_never_written_is_no_loss(node, agent):
    agent.database.parent.mkdir()
    node.run("history")
    empty_it(agent)
    assert agent.start().status().code == 0


def test_a_newer_history_is_left_alone(node, agent):
    agent.start().stop()
    agent.query("PRAGMA user_version = 99")
    before = agent.database.read_bytes()
    node.write_log(xid(79))
    result = agent.start().status()
    agent.stop()
    assert (result.code, "newer sickbay" in result.out) == (1, True)
    assert agent.database.read_bytes() == before


def test_a_full_disk_stops_only_the_saving(node, agent):
    agent.start()
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (4096, -1))
    node.write_log(xid(79))
    agent.shows(lambda result: (result.code, result.coverage["history"]) == (1, "blind"))
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    agent.shows(lambda result: result.coverage["history"] == "ok")
    assert len(agent.events("finding")) == 1


def test_a_blocked_history_does_not_delay_the_verdict(node, agent):
    agent.start()
    with agent.history_write_locked():
        node.write_log(xid(79))
        agent.reaches("unhealthy")
    wait_until(lambda: agent.query("SELECT * FROM findings"))


@pytest.mark.parametrize("command", [("history", "--json"), ("explain",), ("stalls", "--export")])
def test_a_history_that_is_behind_is_reported_as_incomplete(node, agent, command):
    agent.start()
    with agent.history_write_locked():
        node.write_log(xid(79))
        agent.shows(lambda result: result.coverage["history"] == "blind")
        behind = node.run(*command)
    assert behind.code == 0 and "the latest events may be missing" in behind.err
    assert "missing" not in behind.out
    agent.shows(lambda result: result.coverage["history"] == "ok")
    assert node.run(*command).err == ""


def test_with_no_state_dir_it_still_judges(node, agent):
    result = agent.start("state_dir=/dev/null/state").status()
    assert (result.code, result.coverage["history"]) == (0, "blind")
    assert node.run("history").code == 3 and node.run("explain").code == 0
    assert "keeps no history" in node.run("explain").err


def test_check_asks_the_agent_and_starts_no_probe(node, agent):
    node.write_log(xid(79))
    node.calls.touch()
    agent.start()
    result = node.run("check", "--format", "nagios", env={"NVML_STANDIN": "/no/such"})
    assert (result.code, result.out.count("CRITICAL"), result.out.count("unlisted")) == (2, 1, 0)
    assert node.check("kernel_log=/dev/null").finding(xid=79)


@pytest.fixture
def cron(node):
    (node.folder / "state").mkdir()
    return lambda *settings: node.check("recovery.probation=1s", *settings)


def test_a_check_with_a_state_dir_gets_probation(node, cron):
    node.write_log(xid(13))
    node.gpus[GPU]["live"] = 15
    assert cron().code == 1
    del node.gpus[GPU]["live"]
    assert cron().finding(rule="gpu.lost")["state"] == "probation"
    assert wait_until(lambda: (result := cron()).code == 0 and result).finding(xid=13)["count"] == 1


def test_a_check_with_a_state_dir_finds_a_lasting_hang(node, agent, cron):
    node.gpus[GPU]["live"] = "hang"
    assert cron("gpu.timeout=1500ms").code == 2
    age = "'$.judge.watch.age_ms'"
    agent.query(
        f"UPDATE checkpoints SET body = json_set(body, {age}, ifnull(body ->> {age}, 0) + 40000)"
    )
    assert cron("gpu.timeout=1500ms").finding(status="unhealthy")["rule"] == "gpu.probe-stuck"


def test_no_probe_starts_beside_one_that_is_stuck(node, cron):
    node.calls.touch()
    with open(node.folder / "state/probe.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        result = cron("gpu.timeout=3s")
    assert (result.code, "an earlier probe" in result.out, node.calls.read_text()) == (2, True, "")


def test_overlapping_checks_count_a_line_once(node, agent, cron):
    node.write_log(xid(79))
    node.apply()
    node.apply = lambda: None
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: cron(), range(8)))
    assert [result.finding(xid=79)["count"] for result in results] == [1] * 8
    assert len(agent.events("finding")) == 1


def test_commands_change_the_stored_state_and_the_agent_loads_it(node, agent, cron):
    node.write_log(xid(79), xid(48))
    assert cron().code == 1
    assert node.run("clear", "gpu.xid.79").code == 0
    assert "is now healthy" in node.run("silence", "gpu.xid", "--for", "1h").out
    states = {f["xid"]: f["state"] for f in agent.start().status().findings}
    assert states == {79: "history", 48: "silenced"}


def test_checks_do_not_let_the_write_ahead_log_grow(node, cron):
    for _ in range(40):
        assert cron().code == 0
    assert sum(path.stat().st_size for path in node.folder.glob("state/*-wal")) < 600_000


def test_a_history_that_cannot_be_read_for_now_is_not_written_over(node, agent):
    lose_a_gpu_in_a_reboot(node, agent)
    assert node.check().code == 1
    agent.database.with_name("checkpoint.json").unlink()
    with agent.history_locked():
        assert node.check().code == 2
        assert agent.start().status().code == 2
        assert "not saved" in node.run("silence", "nvme.lost", "--for", "1h").err
    agent.finds(rule="gpu.missing", state="active")


def test_a_deleted_state_dir_is_made_again(node, agent):
    node.write_log(xid(79))
    agent.start()
    shutil.rmtree(agent.database.parent)
    assert node.run("clear").code == 0
    agent.wait_for_events("action-clear")
    assert "history" not in [event["detail"]["source"] for event in agent.events("source-blind")]
    wait_until(lambda: not list(node.folder.glob("unsaved-*")))
    agent.kill()
    assert agent.start().status().code == 0


@pytest.mark.parametrize(
    ("content", "code"),
    [(b"Dear support\n", 2), (f"{xid(79)}\n".encode("utf-16"), 2), (xid(79).encode(), 1)],
)
def test_a_check_reads_a_log_the_same_with_or_without_a_state_dir(node, cron, content, code):
    node.log.write_bytes(content)
    assert [cron().code, cron().code] == [code, code]
    assert all(finding["count"] == 1 for finding in cron().findings)


def test_a_file_that_is_no_kernel_log_stays_so_after_a_reboot(node, cron):
    node.boot()
    node.log.write_text("this is not\na kernel log\n")
    assert cron().code == 2
    node.boot()
    assert cron().code == 2


def test_an_old_driver_load_starts_no_grace_period(node, cron):
    node.write_log(DRIVER_LOAD)
    del node.gpus[GPU]
    assert cron().code == 1


@pytest.mark.parametrize(
    "dump", sorted(REPO.glob("tests/cases/history/*.sql")), ids=lambda p: p.stem
)
def test_each_released_history_loads_completely(node, agent, dump):
    agent.database.parent.mkdir()
    with closing(sqlite3.connect(agent.database)) as database:
        database.executescript(dump.read_text())
    explained = node.run("explain", "--json").json
    assert {f["id"]: f["state"] for f in explained["findings"]} == {
        f"gpu.xid.79@gpu/{GPU}": "active",
        f"gpu.xid.48@gpu/{GPU}": "silenced",
        f"gpu.missing@gpu/{SECOND}": "active",
    }
    assert [event["detail"]["reason"] for event in agent.events("action")] == ["known"]


def test_the_boot_is_identified_under_a_root_with_no_proc(agent, cron):
    cron()
    (stored,) = agent.query("SELECT body ->> '$.place.boot_id' FROM checkpoints")
    assert stored == (Path("/proc/sys/kernel/random/boot_id").read_text().strip(),)

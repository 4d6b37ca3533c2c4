"""sickbay replay, on real agents' histories, long generated histories and saved logs."""

import copy
import gzip
import json
import os
import pty
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from agent import Agent
from harness import BANNER, CASES, GPU, REPO, SICKBAY, Node, dmesg, sickbay, wait_until, xid
from histories import DAY, HOUR, MINUTE, History, Template, stamp
from replays import assert_reproduces, policy, recorded

SECOND = "0000:3c:00.0"
TEMPERATURE = "DCGM_FI_DEV_GPU_TEMP"
PATTERN = "patterns: [{name: %s, match: '%s', status: unhealthy}]"
LONG = "beegfs: " + "x" * 400
MARK = {"kind": "mark", "source": "agent"}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    agent = Agent(Node(tmp_path_factory.mktemp("template"), gpus=4))
    agent.start().reaches("healthy")
    agent.shows(lambda result: "gpu_metrics" in result.coverage)
    agent.stop()
    return Template(agent)


@pytest.fixture
def history(template):
    return lambda name="n1": History(template, name)


@pytest.fixture
def replay(tmp_path):
    """Runs sickbay replay with settings given as text."""

    def run(new, *sources, old=None, json=True, **kwargs):
        (tmp_path / "new.yaml").write_text(new)
        (tmp_path / "old.yaml").write_text(old or "")
        words = ["--against", "old.yaml"] * (old is not None) + ["--json"] * json
        return sickbay("replay", "--config", "new.yaml", *words, *sources, cwd=tmp_path, **kwargs)

    return run


def spans(result, which=0, key="removals"):
    """Maps each node that has intervals to their (start, end) pairs."""
    nodes = policy(result, which)["nodes"]
    return {n["name"]: [(s["from"], s["until"]) for s in n[key]] for n in nodes if n[key]}


def span(start, end=None):
    return (stamp(start), None if end is None else stamp(end))


def lacks(result, which=0):
    return "\n".join(lack["detail"] for lack in policy(result, which)["lacks"])


def syslog(path, *lines):
    path.write_text("".join(f"{stamp(at)} {host} kernel: {text}\n" for at, host, text in lines))
    return path


def test_the_policy_in_force_gives_the_recorded_verdicts(node, agent, replay, tmp_path):
    settings = "patterns: [{name: fs, match: 'beegfs: (?<subject>\\w+) is gone'}]"
    (tmp_path / "agent.yaml").write_text(settings)
    args = ("--config", tmp_path / "agent.yaml")
    node.boot()
    agent.start(args=args).reaches("healthy")

    node.gpus[SECOND]["live"] = 15
    node.apply()
    agent.reaches("unhealthy")
    del node.gpus[SECOND]["live"]
    agent.reaches("healthy")

    node.write_log(xid(79), *[xid(13)] * 40, "beegfs: meta1 is gone")
    agent.finds(rule="site.fs")
    agent.kill()
    agent.start(args=args)
    node.run("silence", "gpu.xid.79", "--for", "1s", "--reason", "known")
    agent.finds(xid=79, state="active")
    agent.stop()

    node.unplug(SECOND)
    del node.gpus[SECOND]
    node.boot()
    agent.start(args=args).finds(xid=79, state="history")
    node.run("accept")
    agent.reaches("healthy")
    node.run("pause", "--for", "1h")
    node.run("resume")
    node.write_log(xid(48))
    agent.finds(xid=48)
    node.run("clear")
    agent.reaches("healthy")
    agent.stop()

    verdicts = recorded(agent)
    assert {v[2] for v in verdicts} == {"active", "probation", "silenced", "history", None}
    result = replay(settings + "\nrecovery: {probation: 1s}", node.folder / "state")
    assert_reproduces(result, verdicts)
    assert lacks(result) == ""
    first = agent.query("SELECT json_extract(body, '$.text') FROM observations WHERE seq = 1")
    assert first == [("prints: 808025",)], "stored histories depend on how the hash is made"


def test_clean_time_before_a_restart_counts(node, agent, replay):
    node.boot()
    node.write_log(xid(79))
    agent.start().stop()
    node.boot()
    agent.start("recovery.probation=5s").finds(state="probation")
    time.sleep(3)  # this time stores no row in the history
    agent.stop()
    agent.start("recovery.probation=5s").reaches("healthy")
    agent.stop()
    assert_reproduces(replay("recovery: {probation: 5s}", agent.database), recorded(agent))


def test_repeated_readings_make_no_recorded_verdict_earlier(node, agent, replay, tmp_path):
    settings = "gpu: {interval: 7s}\nrules: [{name: gpu.slowdown, status: unhealthy, window: 8s}]"
    (tmp_path / "agent.yaml").write_text(settings)
    node.gpus[GPU]["reasons"] = 0x08
    agent.start(args=("--config", tmp_path / "agent.yaml")).finds(rule="gpu.slowdown")
    agent.stop()
    assert_reproduces(replay(settings, agent.database), recorded(agent))


def test_checks_with_saved_state_and_a_moved_disk(node, agent, replay):
    node.boot()
    node.write_log(xid(79))
    (node.folder / "state").mkdir()
    words = (*node.options, "--config", os.devnull)
    node.apply()
    assert sickbay("--json", "check", *words, env=node.env).code == 1
    node.boot(hardware="another")
    assert sickbay("--json", "check", *words, env=node.env).code == 0
    result = replay("", agent.database)
    assert_reproduces(result, recorded(agent))
    assert spans(result)["n1"][0][1] is not None


def test_a_history_is_read_while_it_is_written_and_never_changed(node, agent, replay, tmp_path):
    agent.start()
    for count, code in enumerate((79, 48, 95), 1):
        node.write_log(xid(code))
        agent.finds(xid=code)
        wait_until(lambda count=count: len(agent.events("finding-active")) >= count)
        (removal,) = policy(replay("", node.folder / "state"))["nodes"][0]["removals"]
        assert len(removal["causes"]) == count

    agent.kill()
    unindexed = shutil.copytree(node.folder / "state", tmp_path / "a copy?#%41")
    (unindexed / "history.db-shm").unlink()
    crashed = shutil.copytree(node.folder / "state", tmp_path / "crashed")
    agent.start().stop()
    for folder in (unindexed, crashed, node.folder / "state"):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        assert len(policy(replay("", folder))["nodes"][0]["removals"][0]["causes"]) == 3
        assert {path: path.read_bytes() for path in folder.iterdir()} == before


def load_history(tmp_path, name):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript((REPO / "tests/cases/history" / name).read_text())
    old = Agent(Node(tmp_path, gpus=0))
    old.database = tmp_path / "old.db"
    return old


def test_a_released_history(replay, tmp_path):
    old = load_history(tmp_path, "version-1.sql")
    assert_reproduces(replay("", old.database), recorded(old))
    assert "may not have been in force" in lacks(
        replay("patterns: [{name: a, match: a}]", old.database)
    )


def test_a_released_history_in_which_the_agents_rules_are_messages(replay, tmp_path):
    old = load_history(tmp_path, "agent-rules/version-1.sql")
    verdicts = recorded(old)
    assert {v[1].split("@")[0] for v in verdicts if v[1]} == {
        "gpu.xid.79",
        "kubernetes.overcount",
        "kubernetes.undercount",
        "filesystem.stall",
        "node.starves-jobs",
        "repair.handed-over",
    }
    settings = "repair: {reset_gpu: true, reset_command: never run}"
    assert_reproduces(replay(settings, old.database), verdicts)


def test_an_agent_goes_on_from_such_a_history(agent, tmp_path_factory):
    old = load_history(tmp_path_factory.mktemp("old"), "agent-rules/version-1.sql")
    agent.database.parent.mkdir()
    shutil.copy(old.database, agent.database)
    ((boot_id,),) = old.query("SELECT DISTINCT body ->> '$.place.boot_id' FROM checkpoints")
    agent.node.boot()
    (agent.node.root / "proc/sys/kernel/random/boot_id").write_text(boot_id)
    explained = agent.node.run("explain", "--json").json["findings"]
    assert {f["rule"] for f in explained if f["state"] == "active"} == {
        "gpu.xid",
        "kubernetes.undercount",
        "filesystem.stall",
        "node.starves-jobs",
        "repair.handed-over",
    }

    # No time passes between the checkpoint and the start, whatever this machine's uptime.
    now_ms = time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 10**6
    agent.query(
        f"UPDATE checkpoints SET body = json_set(body, '$.judge.watch.uptime_ms', {now_ms})"
    )
    result = agent.start().finds(rule="repair.handed-over", state="history")
    assert {f["rule"]: f["state"] for f in result.findings} == {
        "gpu.xid": "active",
        "node.starves-jobs": "active",
        "kubernetes.overcount": "history",
        "kubernetes.undercount": "history",  # the agent uses no scheduler
        "filesystem.stall": "history",
        "repair.handed-over": "history",
    }


def test_a_wrong_allocatable_becomes_a_finding_between_two_stored_ticks(history, replay, tmp_path):
    count = {"kind": "allocatable", "source": "agent", "known": 1, "advertised": 1, "capacity": 4}
    source = history().event(HOUR, count | {"allocatable": 3})
    result = replay("", source.event(2 * HOUR, count | {"allocatable": 4}).save(tmp_path, DAY))
    (node,) = policy(result)["nodes"]
    assert [(v["time"], v["id"], v["state"]) for v in node["verdicts"] if "id" in v] == [
        (stamp(HOUR + 15), "kubernetes.undercount@node", "active"),
        (stamp(2 * HOUR), "kubernetes.undercount@node", "history"),
    ]
    assert "device counts are the recorded ones" in lacks(result)


def test_enforcing_xid_94_costs_capacity_that_the_default_kept(history, replay, tmp_path):
    sources = [
        history("n1").xid(HOUR, 94).save(tmp_path, 3 * DAY),
        history("n2").xid(2 * DAY, 94).reboot(2 * DAY + 55 * MINUTE).save(tmp_path, 3 * DAY),
        history("n3").save(tmp_path, 3 * DAY),
    ]
    result = replay("xid: {enforce: [94]}", *sources, old="")
    assert spans(result) == {
        "n1": [span(HOUR, 25 * HOUR)],
        "n2": [span(2 * DAY, 2 * DAY + HOUR)],
    }
    assert [policy(result, i)["gpu_hours"] for i in (0, 1)] == [4 * 25, 0]

    text = replay("xid: {enforce: [94]}", *sources, old="", json=False).out
    assert "new.yaml takes out 2 nodes, in 2 removals that cost 100.00 GPU-hours." in text
    assert f"n1    {stamp(HOUR)}  {stamp(25 * HOUR)}  96.00      gpu.xid gpu/{GPU}: Xid 94" in text
    assert "old.yaml takes out no node." in text
    assert "costs 100.00 GPU-hours more than the old" in text


def test_probation_and_relapses_run_in_virtual_time(history, replay, tmp_path):
    node = history()
    for day in range(4):
        node.xid(day * DAY + 10, 79).reboot(day * DAY + HOUR)
    result = replay("recovery: {probation: 1h}", node.save(tmp_path, 9 * DAY))
    assert spans(result)["n1"] == [
        span(10, 2 * HOUR),
        span(DAY + 10, DAY + 3 * HOUR),
        span(2 * DAY + 10, 2 * DAY + 5 * HOUR),
        span(3 * DAY + 10),
    ]
    causes = policy(result)["nodes"][0]["removals"][-1]["causes"]
    assert [cause["rule"] for cause in causes] == ["gpu.xid", "node.repeat-offender"]


def test_the_budget_holds_back_until_a_place_is_free(history, replay, tmp_path):
    nodes = [history(f"n{i}") for i in range(1, 9)]
    nodes[0].xid(100, 109).reboot(HOUR)
    nodes[1].xid(200, 109)
    nodes[2].xid(300, 109)
    nodes[3].xid(400, 79)
    sources = [node.save(tmp_path, 2 * HOUR) for node in nodes]
    result = replay("slurm: {enabled: true}", *sources, old="budget: {nodes: 2}")
    freed = HOUR + 5 * MINUTE
    assert spans(result) == {
        "n1": [span(100, freed)],
        "n2": [span(200)],
        "n3": [span(freed)],
        "n4": [span(400)],
    }
    assert spans(result, key="held_back") == {"n3": [span(300, freed)]}
    assert spans(result, 1, "held_back") == {"n2": [span(200, freed)], "n3": [span(300)]}


def test_a_node_whose_record_has_ended_frees_its_place(history, replay, tmp_path):
    ends = {"n1": HOUR, "n2": 3 * HOUR, "n3": 3 * HOUR + MINUTE, "n4": 3 * HOUR}
    sources = [
        history(name).xid(100 * number, 109).save(tmp_path, end)
        for number, (name, end) in enumerate(ends.items(), 1)
    ]
    result = replay("budget: {nodes: 2}", *sources)
    assert spans(result) == {"n1": [span(100)], "n2": [span(2 * HOUR)]}


@pytest.mark.parametrize(
    ("mark", "until"),
    [
        ("filesystem.bad-client inferred from=event budget=granted subject=filesystem", None),
        ("node.nhc-drain inferred state=probation budget=granted subject=node", HOUR + 5 * MINUTE),
    ],
)
def test_a_mark_from_outside_counts_after_a_restart(history, replay, tmp_path, mark, until):
    node = history().reboot(10 * MINUTE).event(HOUR, {**MARK, "text": mark})
    assert spans(replay("", node.save(tmp_path, DAY))) == {"n1": [span(HOUR, until)]}


def test_a_mark_written_by_the_old_policy_is_ignored(history, replay, tmp_path):
    mark = "host.limit inferred from=probe budget=granted boot=5be0a9d3 subject=host/load1"
    node = history().reboot(10 * MINUTE).event(HOUR, {**MARK, "text": mark})
    assert spans(replay("", node.save(tmp_path, DAY))) == {}


def test_groups_apply_by_name(history, replay, tmp_path):
    sources = [history(name).xid(10, 94).save(tmp_path, HOUR) for name in ("a1", "b1")]
    result = replay("node: a1\ngroups: [{nodes: 'b[1-4]', xid: {enforce: [94]}}]", *sources)
    assert spans(result) == {"b1": [span(10)]}


def test_a_withdrawn_gpu_costs_only_itself(history, replay, tmp_path):
    source = history().xid(HOUR, 48).save(tmp_path, 3 * HOUR)
    result = replay("kubernetes: {scope: gpu, proxy_device_plugin: true}", source, old="")
    removals = [policy(result, i)["nodes"][0]["removals"][0] for i in (0, 1)]
    assert [(r["scope"], r["gpu_hours"]) for r in removals] == [("gpu", 2), ("node", 8)]


def test_drills_are_ignored(history, replay, tmp_path):
    source = history().xid(10, 79, drill=1).xid(HOUR, 48).save(tmp_path, DAY)
    result = replay("", source)
    assert spans(result) == {"n1": [span(HOUR)]}
    assert "79" not in json.dumps([v.get("id") for v in policy(result)["nodes"][0]["verdicts"]])


def test_a_reading_that_was_stored_once_stays_valid(template, history, replay, tmp_path):
    node = history()
    for at, bits in ((HOUR, 8.0), (2 * HOUR, 0.0)):
        reading = copy.deepcopy(template.latest["gpu_metrics"])
        (reasons,) = (metric for metric in reading["gpus"][0]["metrics"] if metric["field"] == 112)
        reasons |= {"state": "read", "value": bits}
        node.tick(at)
        node.read(at, [reading])
    rule = "rules: [{name: gpu.slowdown, status: unhealthy, window: %s}]"
    result = replay(rule % "2m", node.save(tmp_path, DAY), old=rule % "2h")
    assert spans(result) == {"n1": [span(HOUR + 2 * MINUTE, 2 * HOUR + 5 * MINUTE)]}
    assert spans(result, 1) == {}


@pytest.mark.parametrize(
    ("settings", "about", "words"),
    [
        ("patterns: [{name: fs, match: beegfs}]", "site.fs", "site.fs was not in force"),
        ("mounts: [{path: /scratch}]", "mounts", "the setting mounts was not the same"),
        ("commands: [{name: ib, run: 'true'}]", "commands", "the setting commands was not"),
        ("expect: {free_memory: 1G}", "expect.free_memory", "only when something else changes"),
        (
            f"gpu: {{promote: [{{name: cold, field: {TEMPERATURE}, below: 5, window: 0s,"
            " models: all, status: unhealthy}]}",
            "site.cold",
            f"{TEMPERATURE} was not recorded",
        ),
    ],
)
def test_what_was_not_recorded_is_named(history, replay, tmp_path, settings, about, words):
    result = replay(settings, history().save(tmp_path, DAY), old="")
    assert {(lack["about"], *lack["nodes"]) for lack in policy(result)["lacks"]} == {(about, "n1")}
    assert words in lacks(result)
    assert (spans(result), lacks(result, 1)) == ({}, "")


def test_what_was_recorded_is_judged_by_the_new_settings(node, agent, replay, tmp_path):
    hot = "gpu: {promote: [{name: hot, field: %s, above: %d, window: 0s, models: all}]}\n"
    command = "commands: [{name: %s, run: 'exit 2', status: unhealthy}]\n"
    pattern = "patterns: [{name: %s, match: '%s'}]\n"
    (tmp_path / "agent.yaml").write_text(
        hot % (TEMPERATURE, 90) + command % "ib" + pattern % ("fs", "beegfs: ")
    )
    node.write_log("beegfs: slow", "beegfs: gone")
    agent.start(args=("--config", tmp_path / "agent.yaml")).finds(rule="command.failed")
    agent.shows(lambda result: result.coverage.get("gpu_metrics") == "ok")
    agent.stop()

    new = hot % (TEMPERATURE, 30) + command % "other" + pattern % ("gone", "beegfs: gone")
    result = replay(new, agent.database)
    verdicts = policy(result)["nodes"][0]["verdicts"]
    assert {v["id"].split("@")[0] for v in verdicts if "id" in v} == {"site.hot", "site.gone"}
    assert "the command other was not checked" in lacks(result)
    assert TEMPERATURE not in lacks(result)


@pytest.mark.parametrize(
    ("settings", "about"),
    [
        ("reset_gpu: true, reset_command: never run", "repair.reset_gpu"),
        ("reboot: true, reboot_command: never run", "repair.reboot"),
        ("proof_command: never run", "repair.proof_command"),
    ],
)
def test_a_repair_that_is_not_on_record_is_named(node, agent, replay, settings, about):
    node.boot()
    agent.start().reaches("healthy")
    node.write_log(xid(48))
    agent.reaches("unhealthy")
    agent.stop()
    result = replay(f"repair: {{{settings}}}", agent.database, old="")
    assert [(lack["about"], lack["nodes"]) for lack in policy(result)["lacks"]] == [(about, ["n1"])]
    assert lacks(result, 1) == ""


def test_a_pruned_history_starts_from_a_checkpoint(node, agent, replay):
    node.write_log(xid(79))
    agent.start().finds(xid=79)
    node.run("clear")
    agent.reaches("healthy")
    agent.stop()
    agent.query("DELETE FROM observations WHERE seq < 4")
    result = replay("", agent.database, old="xid: {ignore: [79]}")
    assert "has been pruned" in lacks(result)
    assert spans(result)["n1"][0][1] is not None and spans(result, 1) == {}

    agent.query("DELETE FROM observations")
    assert "has been pruned" in lacks(replay("", agent.database))


def test_a_line_that_an_earlier_release_stored_with_a_stray_number(history, replay, tmp_path):
    source = history().xid(HOUR, 79, gap_ms=2**63 - 1).save(tmp_path, DAY)
    assert spans(replay("", source)) == {"n1": [span(HOUR)]}


def test_lost_observations_are_named(history, replay, tmp_path):
    node = history()
    node.rows.append({"kind": "gap", "count": 9})
    result = replay("", node.xid(HOUR, 79).save(tmp_path, DAY))
    assert "some observations were lost" in lacks(result)
    assert spans(result) == {"n1": [span(HOUR)]}


def test_logs_in_any_order_and_with_duplicates(replay, tmp_path):
    first = [(0, "n1", xid(13)), (HOUR, "n1", xid(79)), (HOUR, "n2", xid(94))]
    second = [(HOUR, "n1", xid(79)), (2 * HOUR, "n1", BANNER), (3 * DAY, "n2", "eth0: up")]
    rotated = tmp_path / "syslog.1.gz"
    rotated.write_bytes(gzip.compress(syslog(tmp_path / "plain", *first).read_bytes()))
    sources = (syslog(tmp_path / "syslog", *second), rotated)
    result = replay("xid: {enforce: [94]}\ngpu: {expect: 8}", *sources, old="")
    assert spans(result, 1) == {"n1": [span(HOUR, 2 * HOUR + 5 * MINUTE)]}
    assert spans(result)["n2"] == [span(HOUR, 25 * HOUR)]
    assert policy(result, 1)["gpu_hours"] == pytest.approx(8 * 65 / 60)
    assert "gpu.expect" not in lacks(result, 1)


def test_a_reboot_between_rotated_files(replay, tmp_path):
    old = syslog(tmp_path / "syslog.1", (HOUR, "n1", f"[900000.100000] {xid(79)}"))
    lines = [(2 * HOUR, "n1", "[   12.100000] eth0: up"), (DAY, "n1", "[79212.100000] eth0: up")]
    result = replay("", syslog(tmp_path / "syslog", *lines), old)
    assert spans(result) == {"n1": [span(HOUR, 2 * HOUR + 5 * MINUTE)]}


def test_a_node_that_stops_logging_costs_until_the_logs_end(replay, tmp_path):
    old, new = [(HOUR, "n1", xid(79)), (DAY, "n1", "eth0: up")], [(4 * DAY, "n2", "eth0: up")]
    whole = policy(replay("", syslog(tmp_path / "whole", *old, *new)))
    files = (syslog(tmp_path / "syslog", *new), syslog(tmp_path / "syslog.1", *old))
    assert policy(replay("", *files)) == whole
    assert whole["gpu_hours"] == pytest.approx(95)


def test_each_policy_has_its_own_patterns_on_one_pipe(replay, tmp_path):
    log = syslog(tmp_path / "log", (0, "a1", "beegfs: slow"), (HOUR, "a1", "beegfs: gone"))
    pattern = "patterns: [{name: fs, match: '%s', status: unhealthy}]"
    new = "groups: [{nodes: a1, %s}]" % (pattern % "beegfs: gone")
    result = replay(new, "-", old=pattern % "beegfs: ", stdin=log.read_bytes())
    assert [spans(result, i) for i in (0, 1)] == [{"a1": [span(HOUR)]}, {"a1": [span(0)]}]


@pytest.mark.parametrize(
    ("line", "match", "matches"),
    [
        (f"{LONG} gone", "beegfs: .* gone", True),
        (f"{LONG} harmless", "beegfs: (?!.*harmless)", False),
        ("beegfs: \x07 gone", r"beegfs: \x07 gone", True),
    ],
    ids=["its end matches", "its end prevents a match", "an unprintable byte"],
)
def test_a_pattern_sees_all_of_a_logs_line(replay, tmp_path, line, match, matches):
    log = syslog(tmp_path / "log", (0, "n1", line))
    result = replay(PATTERN % ("fs", match), log, old=PATTERN % ("fs", "beegfs: "))
    assert (bool(spans(result)), bool(spans(result, 1))) == (matches, True)


def test_a_repeat_goes_with_the_line_that_it_repeats(replay, tmp_path):
    log = syslog(tmp_path / "log", (0, "n1", "beegfs: gone"))
    with log.open("a") as file:
        file.write(f"{stamp(HOUR)} n1 last message repeated 3 times\n")
        file.write(f"{stamp(2 * HOUR)} n1 kernel: beegfs: slow\n")
        file.write(f"{stamp(3 * HOUR)} n1 last message repeated 3 times\n")
        file.write(f"{stamp(3 * DAY)} n1 kernel: eth0: up\n")
    result = replay(PATTERN % ("fs", "beegfs: gone"), log, old=PATTERN % ("fs", "beegfs: "))
    assert [spans(result, i)["n1"] for i in (0, 1)] == [[span(0, 25 * HOUR)], [span(0, 27 * HOUR)]]


def test_a_cut_line_counts_only_for_the_pattern_that_stored_it(node, agent, replay, tmp_path):
    in_force = PATTERN % ("fs", "beegfs: .* gone")
    (tmp_path / "agent.yaml").write_text(in_force)
    node.write_log(f"{LONG} gone")
    agent.start(args=("--config", tmp_path / "agent.yaml")).finds(rule="site.fs")
    agent.stop()
    result = replay(PATTERN % ("fs", "lustre: "), agent.database, old=in_force)
    assert (list(spans(result)), list(spans(result, 1))) == ([], ["n1"])
    assert "cut short" in lacks(result) and lacks(result, 1) == ""


def test_an_undated_log_costs_no_time_and_says_so(replay):
    result = replay("mounts: [{path: /a}]", "-", stdin="\n".join([*dmesg(xid(79)), ""]).encode())
    assert (spans(result), result.json["from"]) == ({"stdin": [(None, None)]}, None)
    assert all(words in lacks(result) for words in ("no dates", "set gpu.expect", "for mounts"))


def test_every_saved_case_that_scan_fails_is_taken_out(replay):
    compared = 0
    for case in sorted(path for path in CASES.rglob("*") if path.is_file()):
        scanned = sickbay("scan", "--json", case)
        result = replay("", case)
        assert (result.code == 3) == (scanned.code == 3), case
        if scanned.code == 1:
            unhealthy = {name for name, status in scanned.statuses.items() if status == "unhealthy"}
            assert unhealthy <= {*spans(result), *spans(result, key="held_back")}, case
            compared += 1
    assert compared


def test_control_characters_from_files_are_escaped(history, replay, tmp_path):
    source = history("n\x1b[2J").xid(10, 79, text="\x1b]0;title\x07").save(tmp_path, HOUR)
    settings = 'patterns: [{name: a, match: a}]\ncommands: [{name: a, run: "true"}]'
    text, data = replay(settings, source, json=False), replay(settings, source)
    assert "n\\x1b[2J" in text.out and "\x1b" not in text.out + text.err
    assert "\\u001" not in data.out


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("PRAGMA user_version = 99", "from a newer sickbay"),
        ("PRAGMA user_version = 0", "not a history"),
        ("DROP TABLE observations", "no such table"),
        ("DELETE FROM checkpoints", "has no record of a node"),
        ("UPDATE checkpoints SET body = '{}'", "is damaged"),
        ("DELETE FROM observations WHERE seq = 3", "lacks some of its observations"),
        ("UPDATE observations SET body = '[' WHERE seq = 3", "near observation 3: it is not JSON"),
        ("""UPDATE observations SET body = '{"kind":"x"}' WHERE seq = 3""", '"kind" is damaged'),
        ("""UPDATE observations SET body = '{"uptime_ms":9000000000000000000}'""", "out of range"),
    ],
)
def test_a_bad_history(history, replay, tmp_path, sql, words):
    source = history().save(tmp_path, DAY)
    with closing(sqlite3.connect(source)) as database:
        database.executescript(sql)
    result = replay("", source)
    assert (result.code, result.out) == (3, "")
    assert words in result.err and str(source) in result.err


def test_an_empty_history_is_refused_and_its_log_is_kept(replay, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/history.db").touch()
    (tmp_path / "state/history.db-wal").write_bytes(bytes(100))
    result = replay("", "state")
    assert (tmp_path / "state/history.db-wal").exists()
    assert (result.code, "is empty" in result.err) == (3, True)


@pytest.mark.parametrize(
    "settings", ["ports: [{name: bond0}]", "expect: {cores: 4}", "expect: {load1: ..9}"]
)
def test_what_is_read_only_when_it_is_set_is_named(history, replay, tmp_path, settings):
    assert "only when" not in lacks(replay("", source := history().save(tmp_path, HOUR)))
    assert "read only when it is set" in lacks(replay(settings, source))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("ports: [{name: bond0}]", "too few ports named bond0"),
        ("ports: [{name: 'mlx5_*', count: 3}]", "too few ports named mlx5_*"),
        ("expect: {cores: 4}", "nothing was read for expect.cores"),
        ("expect: {load1: ..9}", "nothing was read for expect.load1"),
    ],
)
def test_what_was_never_read_gives_no_verdict(cpu, replay, settings, words):
    cpu.watch()
    result = replay(settings, cpu.folder / "state", old="")
    new, old = (policy(result, i)["nodes"][0]["verdicts"] for i in (0, 1))
    assert new == old and old[-1]["status"] == "healthy"
    assert words in lacks(result)


def test_a_new_expectation_is_checked_against_stored_readings(cpu, replay):
    in_force = "expect: {sockets: 1..}\nports: [{name: bond9}]"
    cpu.watch(text=in_force)
    cpu.remove_class("infiniband", "mlx5_0")
    cpu.watch(text=in_force)
    new = "expect: {cores: 9999}\nports: [{name: 'mlx5_0:1', window: 0s}, {name: bond0}]"
    result = replay(new, cpu.folder / "state", old=in_force)
    new, old = (
        {v["id"] for v in policy(result, i)["nodes"][0]["verdicts"] if "id" in v} for i in (0, 1)
    )
    assert new == {"cpu.missing@cpu", "port.down@port/mlx5_0:1"}
    assert old == {"port.down@port/bond9"}


def test_bad_usage(history, replay, tmp_path):
    source = history().save(tmp_path, DAY)
    log = syslog(tmp_path / "log", (0, "n1", xid(79)))
    for result, words in (
        (replay(""), "needs a history"),
        (replay("", "missing"), "missing"),
        (replay("", tmp_path), "has no history.db"),
        (replay("", source, source), "both histories of n1"),
        (replay("", log, source), "n1 is both in a log and in"),
        (replay("", "-", "-"), "only once"),
        (replay("", source, old="xid: {enforse: []}"), "old.yaml"),
        (replay("rules: [{name: nothing}]", source), "nothing"),
    ):
        assert (result.code, result.out) == (3, "") and words in result.err, words


def test_progress_is_shown_only_on_a_terminal(history, replay, tmp_path):
    source = history().save(tmp_path, DAY)
    assert replay("", source).err == ""
    ours, theirs = pty.openpty()
    command = [SICKBAY, "replay", "--config", os.devnull, source]
    subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, check=True)
    shown = bytearray()
    wait_until(lambda: shown.extend(os.read(ours, 4096)) or shown.endswith(b"%\r\x1b[K"))
    os.close(ours)
    os.close(theirs)
    assert b"\r\x1b[Kreplaying: " in shown

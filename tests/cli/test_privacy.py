"""Without root, a user gets statuses and their own work only."""

import gzip
import json
import os
import socket

import pytest

from gpu_jobs import end_jobs, saved_accounts, start_job
from harness import GPU, wait_until, xid
from metrics import equip
from users import as_user, shared_agent

ANN, BOB = 1000, 1001
NAME, PID = "secret-sim", "3141592"
WITHHELD = "(shown only to root)"
SECOND = "0000:3c:00.0"
LINES = (
    xid(79, f"pid={PID}, name={NAME}, GPU has fallen off the bus."),
    xid(31, f"pid={PID}, name={NAME}, Ch 00000008", SECOND),
    f"INFO: task {NAME}:{PID} blocked for more than 120 seconds.",
    f"watchdog: BUG: soft lockup - CPU#3 stuck for 22s! [{NAME}:{PID}]",
    f"EXT4-fs error (device sda1): ext4_lookup:1: inode #2: comm {NAME}: bad entry",
    f"a message that only the site knows, about {NAME}",
)
SETTINGS = (
    "patterns=[{name: own, match: a message that only the site knows}]",
    f"commands=[{{name: hogs, run: 'echo {NAME} {PID}; exit 1'}}]",
)


@pytest.fixture
def shared():
    with shared_agent() as agent:
        yield agent


def names_the_process(text):
    return NAME in text or PID in text


def ask_as(agent, uid, request):
    """The agent gets the uid from the kernel, so connect as that user."""
    with socket.socket(socket.AF_UNIX) as client, client.makefile() as answers:
        client.settimeout(30)
        os.seteuid(uid)
        try:
            client.connect(str(agent.socket))
        finally:
            os.seteuid(0)
        client.sendall(json.dumps(request).encode() + b"\n")
        return answers.readline()


def store_event(agent, kind, message, **detail):
    event = {"datetime": "2026-03-14T09:30:00Z", "event-type": kind, "message": message}
    body = json.dumps({**event, "detail": detail})
    agent.query(
        f"INSERT INTO events (id, type, time_ms, body) VALUES "
        f"(hex(randomblob(8)), '{kind}', strftime('%s') * 1000, '{body}')"
    )


def test_another_user_learns_why_but_not_whose_process(shared):
    node = shared.node
    node.write_log(*LINES)
    shared.start(*SETTINGS).finds(rule="command.failed")
    assert node.run("silence", "kernel.hung-task", "--for=1h", f"--reason={NAME}").code == 0
    bob = as_user(node, BOB)

    for words in (
        ["status"],
        ["status", "--json"],
        ["check"],
        ["explain"],
        ["explain", "gpu.xid", "--json"],
        ["history"],
        ["history", "--json"],
    ):
        ours, theirs = node.run(*words), node.run(*words, **bob)
        assert names_the_process(ours.out), words
        assert not names_the_process(theirs.out + theirs.err), words
        assert (theirs.code, "Xid 79" in theirs.out) == (ours.code, True), words

    def without_evidence(result):
        return [{**finding, "evidence": None} for finding in result.findings]

    theirs = node.run("status", "--json", **bob)
    assert without_evidence(theirs) == without_evidence(shared.status())
    assert theirs.finding(xid=79)["evidence"] == [WITHHELD]
    for request in ({"watch": True}, {"format": "nagios"}, {"format": "npd"}):
        answer = ask_as(shared, BOB, {"command": "status", **request})
        assert "Xid 79" in answer and not names_the_process(answer)


def test_another_users_bundle(shared):
    node = shared.node
    node.write_log(*LINES)
    node.log.chmod(0o600)
    shared.start()
    (node.folder / "out").mkdir()
    os.chown(node.folder / "out", BOB, BOB)
    assert node.run("bundle", node.folder / "out/b.tgz", **as_user(node, BOB)).code == 0
    text = gzip.decompress((node.folder / "out/b.tgz").read_bytes()).decode()
    assert "Xid 79" in text and not names_the_process(text)


def test_the_port_names_no_process(node, agent):
    harmless = xid(48, "pid='<unknown>', name=<unknown>, An uncorrectable double bit error")
    node.write_log(*LINES, harmless)
    agent.start(*SETTINGS, "gpu.expect=8").finds(rule="command.failed")
    assert names_the_process(agent.status().out)
    assert not names_the_process(agent.get("/metrics").text)

    page = agent.get("/api/v1/report").text
    assert not names_the_process(page)
    evidence = {f["id"]: f["evidence"] for f in json.loads(page)["nodes"][0]["findings"]}
    assert evidence[f"gpu.xid.48@gpu/{GPU}"] == [harmless]
    assert evidence["gpu.missing@gpu"] == ["gpu.expect is 8; the bus shows 4 and NVML lists 4"]


def test_a_user_gets_the_record_of_their_own_job_only(shared):
    node = equip(shared.node)
    start_job(node, 12, GPU)
    shared.start("gpu.interval=1s")
    ann, bob = as_user(node, ANN), as_user(node, BOB)

    def owners(**who):
        return node.run("gpus", "--json", **who).json["gpus"][0]["owners"]

    def check_accounts():
        assert node.run("gpus", "--job", "12", "--json", **ann).json["owner"] == "job/12"
        refused = node.run("gpus", "--job", "12", **bob)
        assert (refused.code, refused.out) == (3, "")
        assert "job/12" not in ask_as(shared, BOB, {"command": "gpus"})
        assert node.run("history", "job/12", "--json", **bob).json["events"] == []

    wait_until(owners, pause=0.1)
    assert (owners(), owners(**ann), owners(**bob)) == (["job/12"], ["job/12"], ["other"])
    check_accounts()
    end_jobs(node)
    wait_until(lambda: saved_accounts(shared), pause=0.1)
    check_accounts()


def test_events_about_work_go_to_its_user_only(shared):
    node = shared.node
    shared.start().wait_for_events("node-status")
    shared.query("DELETE FROM events WHERE type LIKE 'source-%'")  # from a late first reading
    thief = {"pid": int(PID), "name": NAME, "uid": BOB}
    store_event(shared, "job-stalled", "job 7 is stalled", id="7", uid=ANN, thieves=[])
    store_event(shared, "job-starved", f"job 8 loses to {NAME}", id="8", uid=ANN, thieves=[thief])
    store_event(shared, "repair-waiting", f"in use by {NAME}[{PID}]", step="reset")
    store_event(shared, "source-blind", f"jobs is blind: /proc/{PID}", source="jobs", cause=PID)
    store_event(shared, "action-end-orphan", f"ended {NAME}", uid=BOB, name=NAME)
    store_event(shared, "job-leftovers", f"job 9 left {NAME}", job_id="9")
    store_event(shared, "not-yet-invented", NAME, uid=ANN)

    def history(uid, *words):
        return node.run("history", "--json", *words, **as_user(node, uid))

    def types(result):
        return [event["event-type"] for event in result.json["events"]]

    public = ["repair-waiting", "source-blind"]
    assert types(history(ANN)) == ["node-status", "job-stalled", "job-starved", *public]
    assert "job 7 is stalled" in history(ANN).out and not names_the_process(history(ANN).out)
    assert types(history(BOB)) == ["node-status", *public, "action-end-orphan"]
    assert types(history(ANN, "--limit=2")) == public


def test_the_history_is_private_in_a_directory_that_is_not(node, agent):
    state = node.folder / "state"
    state.mkdir(mode=0o755)

    def open_files():
        return [path.name for path in state.iterdir() if path.stat().st_mode & 0o77]

    node.write_log(*LINES)
    agent.start()
    assert agent.database.exists() and open_files() == []
    agent.kill()
    for path in state.glob("history.db*"):
        path.chmod(0o644)
    agent.start()
    assert open_files() == []

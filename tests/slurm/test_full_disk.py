"""A cure is not lost to a kill, or to a disk that is really full, which takes root to mount."""

import json
from contextlib import closing

from slurm_node import poll
from soak_node import SoakNode

from fake_repair import OFF_THE_BUS


def test_an_agent_that_starts_on_a_full_disk_remembers_what_was_cleared(n1):
    with closing(SoakNode(n1)) as node:
        node.start()
        n1.node.write_log(OFF_THE_BUS)
        n1.is_drained_for("gpu.xid")
        n1.ask({"command": "clear"})
        n1.is_resumed()
        n1.stop()

        node.fill_disk()
        node.start()
        result = n1.shows(lambda result: result.coverage.get("slurm") == "ok")
        assert (result.finding(xid=79)["state"], result.coverage["agent"]) == ("history", "ok")
        assert n1.reason == ""


def test_a_kill_after_a_cure_on_a_full_disk_does_not_drain_again(n1):
    with closing(SoakNode(n1)) as node:
        node.start()
        n1.node.write_log(OFF_THE_BUS)
        n1.is_drained_for("gpu.xid")
        poll(node.reports_full_disk)
        n1.ask({"command": "clear"})
        n1.is_resumed()

        n1.kill()
        node.start()
        result = n1.shows(lambda result: result.coverage.get("slurm") == "ok")
        assert result.finding(xid=79)["state"] == "history"
        assert "drain" not in n1.slurm.node("n1").state

        node.reboot()
        result = n1.shows(lambda result: result.coverage.get("slurm") == "ok")
        assert result.finding(xid=79)["state"] == "history"
        assert "drain" not in n1.slurm.node("n1").state


def test_a_hook_saves_a_cure_before_it_resumes(slurm, n1, tmp_path):
    (n1.node.root / "proc").unlink()  # for a boot id of its own
    n1.node.write_log(OFF_THE_BUS)
    n1.node.boot()
    n1.run_hook("health")
    n1.is_drained_for("gpu.xid")
    n1.node.log.write_text("")
    n1.node.boot()

    saved = tmp_path / "saved.json"
    copy = f"/bin/cp {n1.database.with_name('checkpoint.json')} {saved}"
    copying = slurm.wrap(tmp_path, "scontrol", f'case "$*" in update*) {copy};; esac')

    def is_resumed_by_hook():
        n1.run_hook("health", copying)
        return "drain" not in slurm.node("n1").state

    poll(is_resumed_by_hook)
    (fault,) = json.loads(saved.read_text())["judge"]["faults"]
    assert fault.get("state", "history") == "history"

"""A disk that is really full, which takes the lab's root to mount."""

from contextlib import closing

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

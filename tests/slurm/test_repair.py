"""Repair on a real Slurm. Its RebootProgram and the reset command only write to a file."""

import time

import pytest
from slurm import FAKE_JOB
from slurm_node import poll

from harness import GPU
from workshop import DOUBLE_BIT, OFF_THE_BUS, QUICK, Workshop

REBOOT = (*QUICK, "repair.reboot=true")


@pytest.fixture
def shops(slurm_nodes, slurm):
    """Makes Workshops. A SlurmNode shares the lab's /proc, so these get a boot id of their own."""
    made = []

    def make(name):
        shop = Workshop(slurm_nodes(name))
        (shop.node.root / "proc").unlink()
        shop.node.boot()
        made.append(shop)
        cases = (f"{s.agent.name}) echo reboot >>{s.folder}/ran ;;" for s in made)
        slurm.set_hook("reboot", f"case $(hostname) in {' '.join(cases)} esac")
        return shop

    yield make
    for shop in made:
        shop.agent.stop()
        if any(word.startswith("reboot") for word in slurm.node(shop.agent.name).state):
            slurm.boot(shop.agent.name)


def test_a_diskless_node_reboots_after_its_job_stays_drained_and_stops_at_the_cap(shops, slurm):
    shop = shops("n1")
    n1 = shop.agent.start(*REBOOT, "repair.attempts=1")
    job = slurm.submit(f"exec {FAKE_JOB} idle", node="n1")
    slurm.wait_running(job)
    shop.node.write_log(OFF_THE_BUS)
    shop.says(f"the reboot waits: the node is in use by job {job}")
    assert (shop.ran, slurm.job(job)["JobState"]) == ([], "RUNNING")

    slurm.run("scancel", job)
    shop.has_run("reboot")
    n1.kill()
    slurm.boot("n1")
    assert slurm.node("n1").state == {"idle", "drain"}
    shop.boot(*REBOOT, "repair.attempts=1", diskless=True)
    n1.is_resumed()
    assert "reboot for gpu.xid.79" in shop.node.run("explain").out

    shop.node.write_log(OFF_THE_BUS)
    assert shop.hands_over().endswith("has had all its attempts for 7 days")
    assert shop.ran == ["reboot"]


def test_jobs_are_evicted_after_the_deadline_and_the_gpu_is_reset(shops, slurm):
    shop = shops("n1")
    shop.agent.start(*shop.settings("reset"), "repair.evict=true", "repair.evict_after=2s")
    jobs = [
        slurm.submit(f"exec {FAKE_JOB} idle", option, node=node)
        for option, node in (("--requeue", "n1"), ("--no-requeue", "n1"), ("--requeue", "n2"))
    ]
    for job in jobs:
        slurm.wait_running(job)
    shop.hold()
    began = time.monotonic()
    shop.node.write_log(DOUBLE_BIT)
    shop.says("evicting the node's work for gpu.xid.48")
    assert time.monotonic() - began > 2

    shop.has_run(f"reset {GPU}")
    assert [slurm.job(job)["JobState"] for job in jobs] == ["PENDING", "CANCELLED", "RUNNING"]
    assert " repair=resetting " in shop.agent.reason
    shop.let_go()
    shop.agent.is_resumed()


@pytest.mark.parametrize(
    ("words", "state"),
    [(("scontrol", "suspend"), "SUSPENDED"), (("scancel", "--signal=STOP"), "STOPPED")],
)
def test_jobs_that_stand_still_are_evicted_too(shops, slurm, words, state):
    shop = shops("n1")
    shop.agent.start(*shop.settings("reset"), "repair.evict=true", "repair.evict_after=1s")
    options = ("--requeue", "--no-requeue")
    jobs = [slurm.submit(f"exec {FAKE_JOB} idle", option, node="n1") for option in options]
    for job in jobs:
        slurm.wait_running(job)
        slurm.run(*words, job)
    poll(lambda: all(slurm.job(job)["JobState"] == state for job in jobs))

    shop.hold()
    shop.node.write_log(DOUBLE_BIT)
    shop.has_run(f"reset {GPU}")
    assert [slurm.job(job)["JobState"] for job in jobs] == ["PENDING", "CANCELLED"]
    shop.let_go()
    shop.agent.is_resumed()


def test_one_node_is_repaired_at_a_time(shops):
    both = [shops("n1"), shops("n2")]
    for shop in both:
        shop.hold()
        shop.agent.start(*shop.settings("reset"))
    for shop in both:
        shop.node.write_log(DOUBLE_BIT)

    (first,) = poll(lambda: [shop for shop in both if shop.ran])
    (second,) = (shop for shop in both if shop is not first)
    second.says("as many nodes as repair.nodes allows are in repair")
    time.sleep(2)
    assert second.ran == []
    first.let_go()
    second.let_go()
    second.has_run(f"reset {GPU}")


def test_a_node_that_an_administrator_has_drained_is_left_alone(shops, slurm):
    shop = shops("n1")
    slurm.drain("n1", "new cables")
    shop.agent.start(*REBOOT)
    shop.node.write_log(OFF_THE_BUS)
    shop.says("the reboot waits: somebody else has taken the node out")
    assert (shop.ran, slurm.node("n1")) == ([], ({"idle", "drain"}, "new cables"))

"""Real stalls and real starvation, as sickbay jobs, the agent and the doctor see them."""

import csv
import json
import os
import re
import signal
import subprocess

import pytest
from controller_load import WHOLE_TABLE, ControllerLoad
from slurm import FAKE_JOB, processes_of, sleeping_workers
from slurm_node import QUICK, poll

from harness import GPU, SICKBAY, xid
from metrics import equip

CPU = min(os.sched_getaffinity(0))


def reader(stallfs, name):
    """The batch task only waits for it, and so can be killed."""
    return f"{FAKE_JOB} work {stallfs.path}/{name} &"


def start(slurm, script, *options, node="n1", **kwargs):
    """Submits a job, and waits until each of its workers has been seen asleep."""
    job = slurm.submit(f"{script}\nwait", "--job-name=sim-a", *options, node=node, **kwargs)
    slurm.wait_running(job)
    count = len(re.findall(r"fake_job (?:idle|vfork|work)", script))
    started = set()

    def all_have_started():
        started.update(sleeping_workers(job))
        return len(started) >= count

    poll(all_have_started)
    return job


def verdicts(slurm_node, **kwargs):
    report = json.loads(slurm_node.jobs(**kwargs).stdout)
    return report, {job["id"]: (job["state"], job["advice"]) for job in report["jobs"]}


def until_waiting(slurm, count):
    poll(
        lambda: (
            slurm.run("ps", "-u", "alice", "-o", "wchan:30").stdout.count("request_wait") == count
        )
    )


def restarts(slurm, job):
    return int(slurm.job(job)["Restarts"])


def test_two_jobs_stalled_together_and_none_requeued(slurm, n1, stallfs):
    jobs = [start(slurm, reader(stallfs, name)) for name in "ab"]
    poll(lambda: verdicts(n1)[1] == dict.fromkeys(jobs, ("running", "none")))
    stallfs.stall_reads()
    until_waiting(slurm, 2)
    report, seen = verdicts(n1)
    assert (report["node_stalled"], seen) == (True, dict.fromkeys(jobs, ("stalled", "wait")))
    assert {job["filesystem"] for job in report["jobs"]} == {str(stallfs.path)}

    n1.start(*QUICK, "jobs.names=sim-*", "jobs.long_wait=3s").finds(rule="filesystem.stall")
    n1.wait_for_events("job-long-wait")
    assert n1.metric("jobs_stalled") == 2
    stallfs.answer()
    n1.wait_for_events("stall-ended")
    (evidence,) = n1.finds(rule="filesystem.stall", state="history").finding(
        rule="filesystem.stall"
    )["evidence"]
    assert evidence.startswith(f"{stallfs.path}: job ")
    assert [restarts(slurm, job) for job in jobs] == [0, 0] and n1.reason == ""
    (episode,) = csv.DictReader(n1.node.run("stalls", "--export").out.splitlines())
    assert (episode["node"], episode["jobs_hit"], episode["outcome"]) == ("n1", "2", "recovered")


def test_one_job_waits_too_if_the_mount_hangs_and_no_second_probe_starts(slurm, n1, stallfs):
    job = start(slurm, reader(stallfs, "a"))
    stallfs.stall()
    until_waiting(slurm, 1)
    for _ in range(2):
        report, seen = verdicts(n1)
        assert (report["node_stalled"], seen) == (True, {job: ("stalled", "wait")})
    assert len(slurm.run("pgrep", "^sickbay:").stdout.split()) == 1


@pytest.mark.parametrize(("waiting", "state"), [(4, "stalled"), (2, "running")])
def test_a_stall_with_some_of_nine_workers_waiting(slurm, n1, stallfs, waiting, state):
    others = f"{FAKE_JOB} work {FAKE_JOB} &\n" * (9 - waiting)
    start(slurm, "\n".join(reader(stallfs, i) for i in range(waiting)) + "\n" + others)
    stallfs.stall_reads()
    until_waiting(slurm, waiting)
    (job,) = verdicts(n1, user="alice")[0]["jobs"]
    assert (job["state"], job["waiting"], job["workers"]) == (state, waiting, 9)


def test_a_job_that_stalls_alone_is_requeued_after_its_time_limit_and_no_other(
    slurm, slurm_nodes, stallfs
):
    lone = start(slurm, reader(stallfs, "a"))
    start(slurm, f"{FAKE_JOB} work {FAKE_JOB}")
    unkillable = start(slurm, f"exec {FAKE_JOB} work {stallfs.path}/b", node="n2")
    forged = "x\n1|1|0|root|lab|RUNNING|sim-a|"
    stranger = start(slurm, reader(stallfs, "c"), f"--job-name={forged}", node="n3")
    stallfs.stall_reads()
    n1, n2, n3 = (
        slurm_nodes(name).start(*QUICK, "jobs.names=sim-*", "jobs.cycles=8")
        for name in ("n1", "n2", "n3")
    )

    n1.wait_for_events("action-requeue")
    told = [
        (event["event-type"], event["detail"]["advice"])
        for event in n1.events()
        if "advice" in event["detail"]
    ]
    assert told[:3] == [  # a later sweep may see the job's next run
        ("job-stalled", "recheck"),
        ("job-stalled", "requeue"),
        ("action-requeue", "requeue"),
    ]
    assert told.count(("action-requeue", "requeue")) == 1
    assert (restarts(slurm, lone), slurm.job(lone)["ExcNodeList"], n1.reason) == (1, "(null)", "")
    assert "may be unkillable" in n2.wait_for_events("job-spared")[0]["message"]
    poll(lambda: len(n3.events("job-stalled")) == 2)
    assert restarts(slurm, unkillable) == restarts(slurm, stranger) == 0


def test_restarts_of_the_agent_do_not_put_off_a_requeue_or_split_its_stall(slurm, n1, stallfs):
    lone = start(slurm, reader(stallfs, "a"))
    start(slurm, f"{FAKE_JOB} work {FAKE_JOB}")
    stallfs.stall_reads()
    n1.start(*QUICK, "jobs.names=sim-*", "jobs.cycles=1000", "jobs.long_wait=3s")
    n1.wait_for_events("job-long-wait")
    n1.kill()
    # It has waited long enough, so the first sweep that sees it stalled requeues it.
    n1.start(*QUICK, "jobs.names=sim-*", "jobs.cycles=10", "jobs.max_restarts=1")
    n1.wait_for_events("action-requeue")
    n1.stop()
    assert restarts(slurm, lone) == 1
    slurm.run("scancel", lone)
    n1.start(*QUICK)
    (ended, *_) = n1.wait_for_events("stall-ended")
    began = n1.events("stall-began")[0]["detail"]["start"]
    assert (ended["detail"]["start"], ended["detail"]["outcome"]) == (began, "requeued")
    advice = [event["detail"]["advice"] for event in n1.events("job-stalled")]
    assert advice[:2] == ["recheck", "requeue"]


@pytest.fixture
def cpu_hogs(slurm):
    """Each has its own session: the kernel may share CPU by session, and ours can be busy."""
    command = slurm.command("taskset", "-c", CPU, FAKE_JOB, "spin", user="bob")
    processes = [subprocess.Popen(command, start_new_session=True) for _ in range(2)]
    yield [process.pid for process in processes]
    for process in processes:
        process.kill()
        process.wait()


def test_a_starved_array_task_is_moved_with_its_siblings_undisturbed(slurm, n1, cpu_hogs):
    script = f"""case $SLURM_ARRAY_TASK_ID$SLURMD_NODENAME in
        2n1) exec taskset -c {CPU} {FAKE_JOB} spin ;; *) exec {FAKE_JOB} work {FAKE_JOB} ;; esac"""
    array = slurm.submit(script, "--array=0-2", "--exclude=n3", "--comment=doctor")
    tasks = [f"{array}_{i}" for i in range(3)]
    assert [slurm.wait_running(task)["BatchHost"] for task in tasks] == ["n1"] * 3
    assert slurm.job(tasks[2])["JobId"] == array  # so that to requeue its number restarts all

    def is_starved_by_both_hogs():
        report, seen = verdicts(n1)
        if seen[tasks[2]] != ("starved", "requeue"):
            return False
        (starved,) = (job for job in report["jobs"] if job["id"] == tasks[2])
        thieves = [hog["pid"] for hog in starved["thieves"]]
        return [thieves.count(pid) for pid in cpu_hogs] == [1, 1]

    poll(is_starved_by_both_hogs)

    load = ControllerLoad(slurm)
    n1.start(*QUICK, "jobs.comments=[doctor]").wait_for_events("action-requeue")
    for pid in cpu_hogs:  # the task takes seconds to start again, and other tests need the CPU
        os.kill(pid, signal.SIGKILL)
    poll(lambda: slurm.job(tasks[2])["NodeList"] == "n2")
    excluded = slurm.run("scontrol", "show", "hostnames", slurm.job(tasks[2])["ExcNodeList"])
    assert sorted(excluded.stdout.split()) == ["n1", "n3"]
    assert [restarts(slurm, task) for task in tasks] == [0, 0, 1]
    assert load.counts()[WHOLE_TABLE] == 0
    assert n1.status().finding(rule="node.starves-jobs")["status"] == "degraded"


def test_the_third_starved_job_drains_the_node_and_no_job_excludes_every_node(slurm, n1, cpu_hogs):
    n1.start(*QUICK, "jobs.users=alice")
    for starved in (1, 2, 3):
        assert n1.reason == ""
        job = slurm.submit(f"exec taskset -c {CPU} {FAKE_JOB} spin", "--exclude=n[2-3]")
        poll(lambda count=starved: len(n1.events("action-requeue")) == count)
        assert slurm.job(job)["ExcNodeList"] == "n[2-3]"
        slurm.run("scancel", job)
    n1.is_drained_for("node.starves-jobs inferred")


def test_a_watched_job_that_hangs_alone_is_requeued_but_not_two_together(slurm, slurm_nodes):
    alone = start(slurm, f"{FAKE_JOB} idle")
    young = start(slurm, f"{FAKE_JOB} idle", node="n3")
    pair = [start(slurm, f"{FAKE_JOB} idle", node="n2") for _ in range(2)]
    n3 = slurm_nodes("n3").start(*QUICK, "jobs.partitions=lab", "jobs.min_age=5m")
    # n1 starts last, because it requeues its job again soon after the job has restarted.
    n2, n1 = (slurm_nodes(name).start(*QUICK, "jobs.partitions=lab") for name in ("n2", "n1"))
    n1.wait_for_events("action-requeue")
    assert "younger than jobs.min_age" in n3.wait_for_events("job-spared")[0]["message"]
    poll(lambda: len(n2.events("job-")) >= 2)
    assert [event["detail"]["advice"] for event in n2.events("job-")] == ["wait", "wait"]
    assert [restarts(slurm, job) for job in (alone, young, *pair)] == [1, 0, 0, 0]


def test_orphans_are_ended_only_when_their_own_users_job_is_over(slurm, n1, tmp_path):
    script = f"(setsid {FAKE_JOB} idle &); until [ -e {tmp_path}/end ]; do sleep 0.1; done"
    job = start(slurm, script)
    claim = ("env", f"SLURM_JOB_ID={job}", FAKE_JOB, "vfork")
    with subprocess.Popen(slurm.command(*claim, user="bob", node="n1")) as forger:
        n1.start(*QUICK, "jobs.end_orphans=true")
        poll(lambda: verdicts(n1)[1] == {job: ("running", "none")})
        assert n1.events("action-") == []
        (tmp_path / "end").touch()
        (event,) = n1.wait_for_events("action-end-orphan")
        assert event["detail"]["name"] == "fake_job"
        poll(lambda: not processes_of("alice"))
        assert forger.poll() is None
        forger.kill()


def test_an_orphan_is_ended_though_its_job_ended_while_no_agent_ran(slurm, n1, tmp_path):
    script = f"(setsid {FAKE_JOB} idle &); until [ -e {tmp_path}/end ]; do sleep 0.1; done"
    job = start(slurm, script)
    n1.start(*QUICK, "jobs.end_orphans=true")
    poll(lambda: "sickbay_jobs_stalled{" in n1.get("/metrics").text)
    n1.stop()
    assert n1.query("SELECT body FROM checkpoints")[-1][0].count(f'"owners":{{"{job}":') == 1
    (tmp_path / "end").touch()
    poll(lambda: slurm.job(job)["JobState"] == "COMPLETED")
    n1.start(*QUICK, "jobs.end_orphans=true").wait_for_events("action-end-orphan")
    poll(lambda: not processes_of("alice"))


def test_an_orphan_gets_sigterm_first_even_after_a_dry_run(slurm, n1, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("dry_run: true\n")
    start(slurm, f"(setsid {FAKE_JOB} idle &); until [ -e {tmp_path}/end ]; do sleep 0.1; done")
    n1.start(*QUICK, "jobs.end_orphans=true", args=("--config", config))
    poll(lambda: list(verdicts(n1)[1].values()) == [("running", "none")])
    (tmp_path / "end").touch()
    n1.wait_for_events("action-end-orphan")
    config.write_text("dry_run: false\n")
    n1.process.send_signal(signal.SIGHUP)
    poll(lambda: not processes_of("alice"))
    poll(lambda: len(n1.events("action-end-orphan")) == 2)


def test_jobs_are_shown_with_no_controller_and_another_users_idle_job_is_unknown(slurm, n1):
    job = start(slurm, f"{FAKE_JOB} idle")
    with slurm.controller_stopped():
        report, seen = verdicts(n1)
    assert seen == {job: ("idle", "none")} and "squeue" in report["controller_error"]
    assert verdicts(n1, user="bob")[1] == {job: ("unknown", "none")}


def doctor(*options):
    settings = (word for setting in QUICK for word in ("--set", setting))
    return " ".join(
        map(str, [SICKBAY, "doctor --config /dev/null --match 'sim-*'", *settings, *options])
    )


@pytest.mark.parametrize("via", ["srun", "ssh"])
def test_the_doctor_run_by_an_ordinary_user(slurm, stallfs, tmp_path, via):
    stuck = start(slurm, reader(stallfs, "a"))
    fine = start(slurm, f"{FAKE_JOB} work {FAKE_JOB}", node="n2")
    others = [start(slurm, f"{FAKE_JOB} vfork", "--job-name=other", node="n3")]
    others += [start(slurm, f"{FAKE_JOB} idle", node="n3", user="bob")]
    stallfs.stall_reads()
    log, episodes = tmp_path / "doctor.log", tmp_path / "stalls.csv"
    # Cancelling a job would cut a sweep short, so the sweep after the requeue waits for that.
    cancelled = tmp_path / "cancelled"
    pause = f"""scontrol show job {stuck} | grep -q Restarts=1 &&
        until [ -e {cancelled} ]; do sleep 0.05; done"""
    pausing = ("--set", slurm.wrap(tmp_path, "squeue", pause))
    script = "exec " + doctor("--via", via, "--episodes", episodes, *pausing)
    load = ControllerLoad(slurm)
    own = slurm.submit(script, "--job-name=sim-doctor", f"--output={log}", node="n2")

    poll(lambda: restarts(slurm, stuck) == 1)
    assert [restarts(slurm, job) for job in (fine, own, *others)] == [0] * 4
    slurm.run("scancel", stuck, fine)
    cancelled.touch()
    poll(lambda: slurm.job(own)["JobState"] == "COMPLETED")
    assert "(0 incomplete)" in log.read_text() and "requeued 1" in log.read_text().splitlines()[-1]
    (episode,) = csv.DictReader(episodes.read_text().splitlines())
    assert (episode["node"], episode["campaign"], episode["outcome"]) == ("n1", "sim-*", "requeued")
    assert load.counts()[WHOLE_TABLE] == 0


def test_the_doctor_waits_across_nodes_and_outlives_a_stall_of_its_own_log(
    slurm, stallfs, tmp_path
):
    jobs = [start(slurm, reader(stallfs, node), node=node) for node in ("n1", "n2")]
    script = f"until [ -e {tmp_path}/hang ]; do sleep 0.1; done; exec {FAKE_JOB} idle"
    hung = slurm.submit(script, "--job-name=sim-a", node="n3")
    slurm.wait_running(hung)
    own = slurm.submit(f"cd {stallfs.path}; exec {doctor()} >log 2>&1", node="n3")
    poll(lambda: stallfs.log.exists() and "3 jobs on 3 nodes" in stallfs.log.read_text())
    stallfs.stall()
    (tmp_path / "hang").touch()

    poll(lambda: restarts(slurm, hung) == 1)
    assert [restarts(slurm, job) for job in jobs] == [0, 0]
    assert "requeued the idle job" not in stallfs.log.read_text()
    stallfs.answer()
    slurm.run("scancel", hung, *jobs)
    poll(lambda: slurm.job(own)["JobState"] == "COMPLETED")
    assert all(
        words in stallfs.log.read_text()
        for words in ("advice: wait", "requeued the idle job", "summary")
    )


@pytest.mark.parametrize("blind", [False, True])
def test_the_doctor_waits_if_a_whole_node_is_idle_or_most_nodes_cannot_be_read(
    slurm, tmp_path, blind
):
    idle = [start(slurm, f"{FAKE_JOB} idle") for _ in range(1 if blind else 2)]
    for node in ("n2", "n3"):
        start(slurm, f"{FAKE_JOB} work {FAKE_JOB}", node=node)
    refusal = 'case "$*" in *nodelist=n[23]*) exit 1 ;; esac' if blind else ""
    script = "exec " + doctor("--set", slurm.wrap(tmp_path, "srun", refusal))
    log = tmp_path / "doctor.log"
    slurm.submit(script, f"--output={log}", node="n3")

    poll(lambda: log.exists() and log.read_text().count("jobs on 3 nodes") > 5)
    assert log.read_text().count("advice: wait") == len(idle), log.read_text()
    assert [restarts(slurm, job) for job in idle] == [0] * len(idle)


def test_a_finished_job_has_a_report_of_its_gpu_use(slurm, n1):
    job = start(slurm, f"exec {FAKE_JOB} idle")
    (pid,) = slurm.run("pgrep", "-u", "alice", "fake_job").stdout.split()
    equip(n1.node).gpus[GPU]["user"] = pid
    n1.start("gpu.interval=1s")

    def account():
        result = n1.node.run("gpus", "--json", "--job", str(job))
        return result.json if result.code == 0 else {}

    poll(lambda: account().get("running"))
    n1.node.write_log(xid(94))
    slurm.run("scancel", str(job))
    del n1.node.gpus[GPU]["user"]
    n1.node.apply()
    poll(lambda: not account()["running"])
    assert (account()["gpus"][0]["xids"], account()["hardware_suspected"]) == ([94], True)

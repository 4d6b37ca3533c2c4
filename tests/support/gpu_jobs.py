"""Slurm jobs that hold GPUs, in a /proc made of files."""

import shutil


def start_job(node, job, *gpus, pid=None, task=""):
    pid = pid or 100 + job
    folder = node.root / f"proc/{pid}"
    folder.mkdir(parents=True)
    (folder / "stat").write_text(
        " ".join(map(str, [pid, "(sim)", "S", 1, *[0] * 15, 1, *[0] * 30]))
    )
    (folder / "status").write_text("Name:\tsim\nUid:\t1000\t0\n")
    (folder / "cgroup").write_text(
        f"0::/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0"
    )
    (folder / "environ").write_text(f"SLURM_JOB_ID={job}\0{task}")
    for pci in gpus:
        node.gpus[pci]["user"] = pid
    node.apply()


def end_jobs(node):
    for gpu in node.gpus.values():
        gpu.pop("user", None)
    shutil.rmtree(node.root / "proc")
    node.apply()


def saved_accounts(agent):
    return agent.query("SELECT body FROM events WHERE type = 'gpu-usage'")

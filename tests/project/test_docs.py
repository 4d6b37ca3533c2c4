"""The manual's commands run, and its links lead somewhere."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import tarfile

import pytest

from agent import Agent
from harness import BUILD, CASES, REPO, Node, environment
from metrics import equip

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted(REPO.glob("docs/*.md"))]
# The labs run these, in tests/slurm/test_guide.py and tests/k8s/test_guide.py.
GUIDES = [REPO / "docs/start-slurm.md", REPO / "docs/start-kubernetes.md"]
SAMPLES = REPO / "tests/cases"

# These need what only the labs have, so here each must get as far as saying that.
NEEDS = {
    "sickbay gpus --job": "has not seen job/12",
    "sickbay release": "kubernetes.kubeconfig is not set",
}


def commands(page):
    """Those of the page's shell blocks that start with sickbay."""
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    found = (re.fullmatch(r"(?:\$ )?(?:sudo )?(sickbay [a-z-]+\b.*)", line) for line in lines)
    return [match[1] for match in found if match]


def lay_out_files(folder):
    """The files that the examples name."""
    report = CASES / "02-bug-report-xid79-repeated.log"
    (folder / "nvidia-bug-report.log.gz").write_bytes(gzip.compress(report.read_bytes()))
    for name in ("cluster.events", "clustermgtd.events"):
        shutil.copy(SAMPLES / "events/cluster.events", folder / name)
    with tarfile.open(folder / "demo-logs.tar.gz", "w:gz") as archive:
        archive.add(folder / "cluster.events", "logs/cluster.events")
    shutil.copy(SAMPLES / "nhc.conf", folder)
    (folder / "mine.yaml").write_text("kernel_log: /dev/null\n")
    rule = "{alert: Hot, expr: DCGM_FI_DEV_GPU_TEMP > 90}"
    (folder / "my-alerts.yaml").write_text(f"groups: [{{name: a, rules: [{rule}]}}]\n")


def link_proc(proc):
    """Links this machine's /proc, without any process but pid 1. Others may be Slurm's jobs."""
    proc.mkdir()
    for name in os.listdir("/proc"):
        if name == "1" or not name.isdigit():
            (proc / name).symlink_to(f"/proc/{name}")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in GUIDES and commands(page)], ids=lambda p: p.name
)
def test_the_commands_of_a_page_run_in_order(page, tmp_path):
    node = equip(Node(tmp_path, gpus=4))
    link_proc(node.root / "proc")
    folder = tmp_path / "home"
    folder.mkdir()
    lay_out_files(folder)
    options = shlex.join(map(str, node.options))

    agent = Agent(node).start()
    try:
        for command in commands(page):
            line = re.sub(r"/etc/sickbay/|/var/log/parallelcluster/", "", command)
            ours = "" if "import-nhc" in line else options
            alias = f'sickbay() {{ {BUILD / "sickbay"} "$@" {ours}; }}'
            ran = subprocess.run(
                ["bash", "-o", "pipefail", "-c", f"{alias}; {line}"],
                cwd=folder,
                env=environment(node.env),
                capture_output=True,
                text=True,
                timeout=120,
            )
            need = next((words for key, words in NEEDS.items() if command.startswith(key)), None)
            assert need in ran.stderr if need else ran.returncode in (0, 1), (command, ran.stderr)
    finally:
        agent.stop()


def anchors(page):
    titles = re.findall(r"^#+ (.*)$", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))
    assert listed == {page.name for page in REPO.glob("docs/*.md")}

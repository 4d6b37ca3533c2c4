"""The manual's commands run, and the targets of its links exist."""

import re

import pytest

from examples import run_examples
from harness import REPO

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted(REPO.glob("docs/*.md"))]
# The labs run these, in tests/slurm/test_guide.py and tests/k8s/test_guide.py.
GUIDES = [REPO / "docs/start-slurm.md", REPO / "docs/start-kubernetes.md"]


def commands(page):
    """The commands in the page's shell blocks that start with sickbay."""
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    found = (re.fullmatch(r"(?:\$ )?(?:sudo )?(sickbay [a-z-]+\b.*)", line) for line in lines)
    return [match[1] for match in found if match]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in GUIDES and commands(page)], ids=lambda p: p.name
)
def test_the_commands_of_a_page_run_in_order(page, tmp_path):
    run_examples(commands(page), tmp_path)


def anchors(page):
    titles = re.findall(r"^#+ (.*)$", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))
    assert listed == {page.name for page in REPO.glob("docs/*.md")}

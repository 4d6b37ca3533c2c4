"""The chart that the release workflow publishes."""

import os
import re
import subprocess

import pytest

from harness import REPO, sickbay


def make_chart(folder, repository):
    command = [REPO / "packaging/make-chart", folder, repository]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("repository", ["example.com/sickbay", "example.com:5000/a-team/sickbay"])
def test_every_pod_has_the_published_image(tmp_path, repository):
    if not os.environ.get("HELM"):
        pytest.skip("no Helm: install conda-forge's kubernetes-helm, and set HELM to its path")
    made = make_chart(tmp_path, repository)
    assert made.returncode == 0, made.stderr

    version = re.match(r"sickbay ([\d.]+)", sickbay("--version").out)[1]
    chart = tmp_path / f"packages/sickbay-{version}.tgz"
    command = [os.environ["HELM"], "template", chart, "--set", "fleet.enabled=true,fleet.secret=s"]
    rendered = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.findall(r'\bimage: "(.*)"', rendered) == [f"{repository}:{version}"] * 3


@pytest.mark.parametrize(
    "repository", ["", "/sickbay", "example.com//sickbay", "example.com/Team/sickbay", "a/b:1.0"]
)
def test_a_name_that_no_cluster_could_pull_is_refused(tmp_path, repository):
    made = make_chart(tmp_path, repository)
    assert made.returncode == 1 and "is not an image repository" in made.stderr

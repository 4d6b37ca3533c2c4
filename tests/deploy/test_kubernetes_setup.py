"""Kubernetes setup that needs no cluster: the kubeconfig, the settings and the libraries."""

import json
import shutil
import subprocess

import pytest

from agent import SICKBAYD, free_port
from harness import SICKBAY, sickbay, xid

KUBECONFIG = """\
current-context: c
contexts: [{{name: c, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {cluster}}}]
users: [{{name: u, user: {user}}}]
"""


def release(tmp_path, text):
    (tmp_path / "config").write_bytes(text.encode())
    result = sickbay("release", env={"KUBECONFIG": str(tmp_path / "config")})
    assert result.code == 3
    return result.err


def kubeconfig(cluster=None, user=None):
    cluster = {"server": f"https://127.0.0.1:{free_port()}", **(cluster or {})}
    return KUBECONFIG.format(cluster=json.dumps(cluster), user=json.dumps(user or {"token": "t"}))


@pytest.mark.parametrize(
    ("cluster", "user", "cause"),
    [
        ({}, {}, "connect to server"),
        ({"server": ""}, {}, "is not a server's URL"),
        ({"server": "http://api.invalid"}, {}, "is not https"),
        ({"server": "http://127.0.0.1:1@api.invalid"}, {}, "is not a server's URL"),
        ({"insecure-skip-tls-verify": True}, {}, "insecure-skip-tls-verify is refused"),
        ({"certificate-authority-data": "%"}, {}, "certificate-authority-data is not base64"),
        ({"certificate-authority": "gone.crt"}, {}, "/gone.crt: No such file"),
        ({}, {"tokenFile": "gone"}, "/gone: No such file"),
        ({}, {"token": "a\nX-Other: b"}, "the token has more than one line"),
        ({}, {"auth-provider": {"name": "gcp"}}, '"auth-provider" is not supported'),
        ({}, {"exec": {"command": "no-such-plugin"}}, "cannot run no-such-plugin"),
        ({}, {"exec": {"command": "false"}}, "false failed"),
        ({}, {"exec": {"command": "true"}}, "true gave no credentials"),
        ({}, {"exec": {"command": "yes"}}, "cannot read the output of yes"),
    ],
)
def test_a_kubeconfig_that_cannot_be_used_says_why(tmp_path, cluster, user, cause):
    assert cause in release(tmp_path, kubeconfig(cluster, user))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it has no current-context"),
        ("current-context: gone\n", 'there is no context named "gone"'),
        ("a: [\n", "config: line 2: not valid YAML"),
        ("&a [*a, {? [1] : *a}]\n", "it has no current-context"),
        ("[" * 100, "nested deeper than 16 levels"),
        ("#" * (9 << 20), "larger than the limit of 8192 KiB"),
    ],
    ids=range(6),
)
def test_a_file_that_is_not_a_kubeconfig_says_why(tmp_path, text, cause):
    assert cause in release(tmp_path, text)


def test_a_kubeconfig_saved_on_windows_or_full_of_aliases_is_read(tmp_path):
    doubling = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(99))
    for text in ("\ufeff" + kubeconfig().replace("\n", "\r\n"), doubling + kubeconfig()):
        assert "connect to server" in release(tmp_path, text)


@pytest.mark.parametrize(
    ("key", "valid"),
    [
        ("a", True),
        ("example.com/GPU_bad.1", True),
        ("a/b/c", False),
        ("Example.com/a", False),
        ("a-", False),
        ("a=b:NoSchedule", False),
        ("x" * 64, False),
    ],
)
def test_the_taints_key_is_checked(key, valid):
    result = sickbay("config", "check", "/dev/null", "--set", f"kubernetes.taint_key={key}")
    assert result.code == (0 if valid else 1)


def test_the_two_ways_to_withdraw_exclude_each_other():
    both = b"kubernetes: {proxy_device_plugin: true, withdraw_by_label: true}"
    result = sickbay("config", "check", "-", stdin=both)
    assert result.code == 1 and "choose one" in result.err


def detail(result, source):
    (found,) = (each for each in result.node["coverage"] if each["source"] == source)
    return found["detail"]


def test_with_no_cluster_the_agent_judges_and_holds_inferred_findings_back(node, agent):
    agent.start("kubernetes.enabled=true")
    result = agent.shows(lambda result: result.coverage.get("kubernetes") == "blind")
    assert "kubernetes.kubeconfig is not set" in detail(result, "kubernetes")
    assert result.json["status"] == "healthy"

    node.write_log(xid(109))
    agent.finds(xid=109, held_back=True)
    assert "inferred, held back" in node.run("status").out

    # Once no scheduler is in use, its coverage and its effect on findings are dropped.
    agent.stop()
    result = node.check()
    assert "kubernetes" not in result.coverage and not result.finding(xid=109)["held_back"]


def test_an_invalid_node_name_is_never_sent(agent):
    agent.start("kubernetes.enabled=true", "node=n1/../../secrets")
    result = agent.shows(lambda result: result.coverage.get("kubernetes") == "blind")
    assert "cannot be a Node's name" in detail(result, "kubernetes")


@pytest.mark.parametrize(
    ("folder", "settings"),
    [
        ("run/nvidia/driver/usr/lib/x86_64-linux-gnu", ()),
        ("run/nvidia/driver/usr/lib64", ()),
        ("opt/driver/lib64", ("gpu.driver_root=/opt/driver",)),
        ("usr/lib64", ()),
    ],
)
def test_the_library_is_found_under_the_drivers_root_or_the_hosts(node, folder, settings):
    settings = ("gpu.nvml_library=libstandin.so", *settings)
    assert node.check(*settings).coverage["nvml"] == "blind"
    (node.root / folder).mkdir(parents=True)
    shutil.copy(node.library, node.root / folder / "libstandin.so")
    assert node.check(*settings).json["status"] == "healthy"


@pytest.mark.parametrize("program", [SICKBAY, SICKBAYD], ids=["sickbay", "sickbayd"])
def test_libcurl_is_not_loaded_at_the_start(program):
    linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    assert "jansson" in linked and "curl" not in linked

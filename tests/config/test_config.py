"""Settings: the file, --set, and sickbay config."""

import pytest

from harness import sickbay

FULL = """\
node: n1
root: /
kernel_log: /dev/kmsg
state_dir: /var/lib/sickbay
socket: /run/sickbay/agent.sock
listen: 127.0.0.1:9742
dry_run: false
gpu:
  nvml_library: libnvidia-ml.so.1
  expect: 8
  profile: extended-health
  exporter_url: null
xid: {ignore: [109], enforce: [], reclassify: {63: RESET_GPU}}
mounts: [{path: /scratch}]
recovery: {probation: 5m}
budget: {nodes: 10%}
kubernetes: {enabled: false, kubeconfig: /path, proxy_device_plugin: false}
slurm: {enabled: false}
fleet: {url: https://fleet.example:9743, token_file: /path}
patterns:
  - {name: raid, match: 'md/raid1:\\w+: "Disk" #1', summary: défaut}
"""


def config(command, text, *args, **kwargs):
    return sickbay("config", command, "-", *args, stdin=text.encode(), **kwargs)


@pytest.mark.parametrize(
    "text", [FULL, "", "# nothing\n", "---\ngpu:\n", "\ufeff" + FULL.replace("\n", "\r\n")]
)
def test_valid_settings(text):
    result = config("check", text)
    assert (result.code, result.err, "valid" in result.out) == (0, "", True)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("node: a\ngpu:\n  expcet: 8\n", ["line 3", "gpu.expcet", "gpu.expect"]),
        ("kernal_log: x\n", ["line 1", "kernel_log"]),
        ("gpus:\n  expect: 8\n", ["line 1", '"gpu"']),
        ("expect: 8\n", ["gpu.expect"]),
        ("patterns:\n  - name: a\n    mtach: b\n", ["line 3", "match"]),
        ("patterns: [{name: a}]\n", ["match"]),
        ("patterns: [{name: a, match: '('}]\n", ["regular expression"]),
        ("gpu: {expect: eight}\n", ["gpu.expect", "eight"]),
        ("gpu: {expect: 65}\n", ["64"]),
        ("gpu: {timeout: 8}\n", ["gpu.timeout"]),
        ("xid: {ignore: [48, x]}\n", ['"x"']),
        ("xid: {reclassify: {63: REBOOT}}\n", ["RESET_GPU"]),
        ("node: a\nnode: b\n", ["line 2", "node"]),
        ("node: [a\n", ["line 2"]),
        ("- node\n", ["line 1"]),
        ("\ufeffgpu:\r\n\texpect: 8\r\n", ["line 2", "not tabs"]),
        ("# café\ngpu:\n\texpect: 8\n", ["line 3", "not tabs"]),
        pytest.param("node: " + "[" * 100_000, ["line 1"], id="deep"),
    ],
)
def test_invalid_settings(text, parts):
    result = config("check", text)
    assert result.code == 1
    assert all(part in result.err for part in parts), result.err
    assert config("check", text, "--json").json["valid"] is False
    assert sickbay("xid", "--config", "-", stdin=text.encode()).code == 3


@pytest.mark.parametrize("args", [["config", "check"], ["check", "--config"]])
def test_a_named_file_must_exist(args):
    result = sickbay(*args, "/no/such.yaml")
    assert (result.code, "/no/such.yaml" in result.err) == (3, True)


def test_set_overrides_the_file():
    shown = config("show", FULL, "--json", "--set", "gpu.expect=4", "--set", "xid.ignore=null").json
    assert (shown["gpu"]["expect"], shown["xid"]["ignore"], shown["node"]) == (4, [], "n1")


def test_a_misspelt_set_names_the_nearest_key():
    result = sickbay("check", "--set", "gpu.expcet=8")
    assert (result.code, "gpu.expect" in result.err) == (3, True)


def test_what_show_prints_can_be_read_again():
    shown = config("show", FULL).out
    assert config("show", shown, "--json").json == config("show", FULL, "--json").json


@pytest.mark.parametrize(
    ("env", "name"),
    [({"NODE_NAME": "a", "SLURMD_NODENAME": "b"}, "a"), ({"SLURMD_NODENAME": "b"}, "b")],
)
def test_the_nodes_name_comes_from_the_environment(env, name):
    assert config("show", "", "--json", env=env).json["node"] == name


def test_a_value_may_be_a_yaml_block_of_one_line():
    text = b"repair:\n  reset_command: >\n    stop-daemons &&\n    reset\n"
    shown = sickbay("config", "show", "--config", "-", stdin=text)
    assert (shown.code, 'stop-daemons && reset"' in shown.out) == (0, True), shown.out
    refused = sickbay("config", "check", "-", stdin=text.replace(b">", b"|"))
    assert (refused.code, "must be one line" in refused.out + refused.err) == (1, True)

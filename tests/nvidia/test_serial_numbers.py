"""A GPU's serial number is reported when it is known, and never decides a status."""

import pytest

from harness import BUILD, GPU, wait_until, xid

SECOND = "0000:3c:00.0"
SERIAL = "1324021012345"
OTHER_UUID = "GPU-ffffffff-90de-4b16-a7c3-5e28d4f0b961"


@pytest.fixture
def gpu(node):
    """The only one of the node's GPUs that has a serial number."""
    node.gpus[GPU]["serial"] = SERIAL
    return node.gpus[GPU]


def serials(result):
    return {gpu["pci"]: gpu["serial"] for gpu in result.node["gpus"] if "serial" in gpu}


@pytest.mark.parametrize(
    ("given", "shown"), [(SERIAL, SERIAL), ("9" * 29, "9" * 29), ("13\x1b[2J", r"13\x1b[2J")]
)
def test_check_gives_it_only_for_a_gpu_that_has_one(node, gpu, given, shown):
    gpu["serial"] = given
    result = node.check()
    assert (result.code, serials(result)) == (0, {GPU: shown})


@pytest.mark.parametrize("code", [3, 4, 14, 15, 999])
def test_failing_to_read_it_is_no_fault(node, gpu, code):
    gpu["nvmlDeviceGetSerial"] = code
    result = node.check()
    assert (result.code, result.findings, serials(result)) == (0, [], {})


def test_a_library_without_the_call(node, gpu):
    node.library = BUILD / "tests/nvml-old/libnvidia-ml.so.1"
    result = node.check()
    assert (result.code, result.findings, serials(result)) == (0, [], {})


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_it_is_kept_after_a_lost_gpu_and_a_restart(node, gpu, agent, end):
    agent.start().reaches("healthy")
    gpu["live"] = 15
    assert serials(agent.finds(rule="gpu.lost")) == {GPU: SERIAL}
    getattr(agent, end)()
    assert serials(agent.start().finds(rule="gpu.lost")) == {GPU: SERIAL}
    stored = agent.query("SELECT body FROM observations WHERE body ->> 'kind' = 'survey'")
    assert any(SERIAL in body for (body,) in stored)


def test_it_is_read_once(node, gpu, agent):
    def calls(name):
        return node.calls.read_text().count(f"{name} {GPU}")

    node.calls.touch()
    agent.start().reaches("healthy")
    before = calls("nvmlDeviceGetTotalEccErrors")
    node.write_log(xid(13))  # which causes a full probe
    wait_until(lambda: calls("nvmlDeviceGetTotalEccErrors") > before)
    assert calls("nvmlDeviceGetUUID") > calls("nvmlDeviceGetSerial") == 1


def test_a_replacement_does_not_inherit_it(node, gpu, agent):
    assert serials(agent.start().reaches("healthy")) == {GPU: SERIAL}
    agent.stop()
    gpu["uuid"] = OTHER_UUID
    del gpu["serial"]
    result = agent.start().shows(lambda result: OTHER_UUID in result.out)
    assert serials(result) == {}


def test_it_moves_with_its_gpu(node, gpu, agent):
    assert serials(agent.start().reaches("healthy")) == {GPU: SERIAL}
    agent.stop()
    node.gpus[SECOND] = node.gpus.pop(GPU)
    result = agent.start().shows(lambda result: SECOND in serials(result))
    assert serials(result) == {SECOND: SERIAL}

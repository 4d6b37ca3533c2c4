"""The serial number that a real agent reads is the one that a real server ranks a GPU under."""

from agent import Agent
from harness import GPU, Node, wait_until

SERIAL = "1324021012345"


def test_a_faulty_gpu_is_ranked_under_its_serial(server, tmp_path):
    (tmp_path / "node").mkdir()
    node = Node(tmp_path / "node", gpus=2)
    node.boot()
    node.gpus[GPU]["serial"] = SERIAL
    agent = Agent(node)
    try:
        agent.start(
            f"fleet.url={server.url}",
            f"fleet.token_file={server.token_file}",
            "fleet.interval=300ms",
        )
        wait_until(lambda: server.statuses() == {"n1": "healthy"})
        node.gpus[GPU]["live"] = 15
        node.apply()
        (ranked,) = wait_until(lambda: server.get("repairs", min=1)["gpus"])
    finally:
        agent.stop()
    assert (ranked["serial"], ranked["pci"], ranked["causes"]) == (SERIAL, GPU, ["gpu.lost"])

"""check of 8 stand-in GPUs, compared with the cost of starting any program."""

from pathlib import Path

from measure import Table, medians

from harness import SICKBAY, Node


def run(folder: Path, table: Table) -> None:
    node = Node(folder, gpus=8)
    for bus in range(0x80, 0x80 + 100):
        for function in range(3):
            node.plug(f"0000:{bus:02x}:00.{function}", vendor="0x8086", kind="0x088000")
    node.write_log(*(f"pci 0000:80:00.0: BAR {i} assigned" for i in range(3000)))
    assert list(node.check().gpus.values()) == ["healthy"] * 8

    ours, theirs = medians([[SICKBAY, "check", *node.options], ["true"]], runs=101, env=node.env)
    table.add("check, 8 GPUs: time", ours * 1000, 20, "ms", f"true {theirs * 1000:.2f} ms")

    (folder / "state").mkdir()
    ours, theirs = medians([[SICKBAY, "check", *node.options], ["true"]], runs=101, env=node.env)
    table.add(
        "check, with a state_dir: time", ours * 1000, 20, "ms", f"true {theirs * 1000:.2f} ms"
    )

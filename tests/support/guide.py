"""Runs a guide of the manual as its reader would, and compares the output that it shows."""

import re
import subprocess

from harness import REPO

END_OF_BLOCK = "--- end of block ---"


def read_blocks(page):
    """Returns the lines of each `sh` block, with the output shown in the next `text` block."""
    text = (REPO / "docs" / page).read_text()
    blocks = []
    for language, body in re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.M | re.S):
        assert language in ("sh", "text"), f"{page} has a block that no test reads:\n{body}"
        if language == "sh":
            blocks.append((body.splitlines(), []))
        else:
            blocks[-1][1].extend(body.splitlines())
    return blocks


def output_pattern(line, node):
    """In a guide, n1 is the node, … is any text, and times and spacing may differ."""
    pattern = r"\s+".join(map(re.escape, line.split()))
    pattern = re.sub(r"\d+\\\.\d+s", r"[0-9.]+s", pattern)
    return r"^\s*" + re.sub(r"\bn1\b", node, pattern).replace("…", ".*") + "$"


def guide_script(page, setup, replaced):
    """A bash script that runs `setup` and then every command of the page, and stops at a failure.
    `replaced` maps each line that a lab cannot run to what it runs instead."""
    blocks = read_blocks(page)
    unused = replaced.keys() - {line for lines, _ in blocks for line in lines}
    assert not unused, f"{page} does not have {unused}"

    script = ["set -euo pipefail", setup]
    for lines, _ in blocks:
        script += [replaced.get(line, line) for line in lines]
        script.append(f"echo {END_OF_BLOCK}")
    return "\n".join(script)


def compare_output(page, node, printed):
    """What guide_script() printed must have every line that the page shows."""
    outputs = printed.split(END_OF_BLOCK)[:-1]
    for (_, shown), output in zip(read_blocks(page), outputs, strict=True):
        for line in shown:
            assert re.search(output_pattern(line, node), output, re.M), f"no {line!r} in:{output}"


def follow(page, *, node, setup, replaced, folder, prefix=(), env=None):
    """Runs guide_script() on this machine, and compares and returns its output."""
    shell = subprocess.run(
        [*prefix, "bash", "-c", guide_script(page, setup, replaced)],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    assert shell.returncode == 0, shell.stdout
    compare_output(page, node, shell.stdout)
    return shell.stdout

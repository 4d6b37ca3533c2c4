"""Measures each speed and memory target, and its baseline. Fails if a target is missed."""

import importlib
import sys
import tempfile
from pathlib import Path

from measure import Table


def main(names: list[str]) -> int:
    table = Table()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            importlib.import_module(f"bench_{name}").run(Path(folder), table)
    return 1 if table.missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

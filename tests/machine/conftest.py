import os
import platform
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from machine import Machine


@contextmanager
def booted(folder):
    kernel, debian = os.environ.get("VM_KERNEL"), os.environ.get("VM_DEBIAN")
    if not (kernel and debian and shutil.which("qemu-system-x86_64")) or os.geteuid() != 0:
        pytest.skip("needs root, qemu, and VM_KERNEL and VM_DEBIAN: see docs/development.md")
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 host")
    machine = Machine(folder, Path(kernel), Path(debian))
    try:
        machine.await_boot()
        machine.slurm.await_state("idle")
        yield machine
    finally:
        machine.stop()


@pytest.fixture
def machine(tmp_path):
    """A node of the test's own, in service, on which sickbay is not installed."""
    with booted(tmp_path) as machine:
        yield machine


@pytest.fixture(scope="module")
def module_machine(tmp_path_factory):
    """The same, but for all the tests of a file, which saves their boots."""
    with booted(tmp_path_factory.mktemp("machine")) as machine:
        yield machine

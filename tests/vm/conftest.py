import os
import platform
import shutil
from pathlib import Path

import pytest
from guest import Guest

from harness import BUILD


@pytest.fixture
def boot(tmp_path):
    """Boots the test's virtual machine, with any further programs in its /bin."""
    kernel = os.environ.get("VM_KERNEL")
    if not kernel or not shutil.which("qemu-system-x86_64") or platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 host, qemu, and VM_KERNEL from tools/find-kernel")
    booted = []

    def start(*programs):
        guest = Guest(tmp_path, Path(kernel), [BUILD / "sickbay", BUILD / "sickbayd", *programs])
        booted.append(guest)
        guest.await_boot()
        guest.configure()
        return guest

    yield start
    for guest in booted:
        guest.stop()


@pytest.fixture
def guest(boot):
    """A healthy one, which the agent and a check with a state_dir have both seen."""
    guest = boot()
    guest.start_agent()
    guest.expect("healthy")
    return guest

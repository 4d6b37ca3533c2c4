"""docs/start-slurm.md, followed by an administrator who has sudo and our package."""

import re
import shlex

from guide import compare_output, guide_script

PAGE = "start-slurm.md"

AWAIT_AGENT = """
for _ in $(seq 200); do
    sickbay status | grep -E '^ +read .* slurm' >/dev/null && break
    sleep 0.5
done
"""


def test_the_guide_ends_in_a_passed_drill_and_the_agent_starts_at_boot(machine):
    replaced = {
        "make": "",  # `make deb` has compiled it, outside the emulator
        "sudo make install": f"sudo sh -c {shlex.quote(machine.install_command('sickbay'))}",
        "sleep 2": AWAIT_AGENT,  # an emulated node may need longer
    }
    machine.write("/tmp/guide", guide_script(PAGE, "cd", replaced))
    printed = machine.run("runuser -u alice bash /tmp/guide")
    compare_output(PAGE, "n1", printed)
    assert re.search(r" drain +ok .*The drill passed", printed, re.S)
    machine.slurm.await_state("idle")

    machine.reboot()
    machine.expect("healthy", by=[machine.status])

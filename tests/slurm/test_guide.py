"""docs/start-slurm.md leads from a cluster without sickbay to a passed drill."""

import os
import re

from guide import follow
from harness import BUILD, REPO, Node

# Every other command runs as the guide has it.
REPLACED = {
    # tests/package covers building and installing.
    "make": "",
    "sudo make install": "install_programs",
    # The lab has no systemd.
    "sudo systemctl daemon-reload": "",
    "sudo systemctl enable --now sickbayd": "start_agent",
    # A busy machine may need longer.
    "sleep 2": "await_agent",
}

# The guide runs as root. Its own mount namespace keeps it from changing this machine's files.
SETUP = r"""
mkdir -p etc/{upper/slurm,work} /run/sickbay
cp /etc/{hosts,passwd,group} etc/upper  # the lab's own, which the overlay would hide
ln -s "$SLURM_CONF" etc/upper/slurm/slurm.conf
mount -t overlay -o "lowerdir=/etc,upperdir=$PWD/etc/upper,workdir=$PWD/etc/work" overlay /etc
for folder in /usr/local /var/lib /run/sickbay; do
    mount -t tmpfs tmpfs $folder
done
unset SLURM_CONF SLURMD_NODENAME
PATH=/usr/local/bin:/usr/bin:/bin

sudo() { "$@"; }

# Each program is installed with the options that give it the stand-in hardware.
install_programs() {
    install -D -m 644 -t /usr/local/share/sickbay "$REPO"/deploy/systemd/*.conf
    for name in sickbay sickbayd; do
        printf '#!/bin/sh\nexec %s "$@" %s\n' "$BUILD/$name" "$HARDWARE" >$name
        install -D -t /usr/local/bin $name
    done
}

start_agent() {
    sickbayd &>agent.log &
    agent=$!
    trap 'kill $agent; wait $agent' EXIT
    until [[ -S /run/sickbay/agent.sock ]]; do
        kill -0 $agent
        sleep 0.05
    done
}

await_agent() {
    local deadline=$((SECONDS + 40))
    until sickbay status | grep -E '^ +read .* slurm' >/dev/null; do
        ((SECONDS < deadline)) || break
        sleep 0.1
    done
}
"""


def test_the_guide_ends_in_a_passed_drill_and_leaves_slurm_conf_alone(slurm, tmp_path):
    node = Node(tmp_path, gpus=1)
    node.boot()
    node.apply()
    hardware = (
        f"--set root={node.root} --set kernel_log={node.log} --set gpu.nvml_library={node.library}"
    )
    slurm_conf = slurm.conf.read_text()

    output = follow(
        "start-slurm.md",
        node="n1",
        setup=SETUP,
        replaced=REPLACED,
        folder=tmp_path,
        prefix=slurm.command("unshare", "--mount", node="n1"),
        env={**os.environ, **node.env, "REPO": REPO, "BUILD": BUILD, "HARDWARE": hardware},
    )
    assert re.search(r" drain +ok .*The drill passed", output, re.S)
    assert "drain" not in slurm.node("n1").state

    # A second line for a hook would turn off the site's own.
    assert (tmp_path / "etc/upper/slurm/slurm.conf").is_symlink()
    assert slurm.conf.read_text() == slurm_conf

"""Each way to install sickbay, done for real into a folder that an ordinary user can read."""

import os
import pwd
import shutil
import subprocess

from harness import BUILD, REPO

PACKAGES = BUILD / "packages"

NOBODY = pwd.getpwnam("nobody")
ORDINARY = (
    {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
)


def run(*words, **kwargs):
    """Returns what it printed. It must succeed."""
    done = subprocess.run(words, capture_output=True, text=True, **kwargs)
    assert done.returncode == 0, f"{words}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def chown_to_user(folder):
    if ORDINARY:
        run("chown", "-R", f"{NOBODY.pw_uid}:{NOBODY.pw_gid}", folder)


def make(target, pattern):
    """Returns the packages that it made."""
    for stale in PACKAGES.glob(pattern):
        stale.unlink()
    run("make", target, f"BUILD={BUILD}", cwd=REPO)
    return sorted(PACKAGES.glob(pattern))


def dpkg(root, *words):
    """The root has no other package, not even a shell for ours to run its scripts with."""
    forced = "--force-depends,script-chrootless,not-root,bad-path"
    return run("dpkg", f"--root={root}", f"--log={root}/dpkg.log", forced, *words)


def install_debs(root, debs):
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg(root, "--install", *debs)
    return root / "usr"


def install_rpms(root, rpms):
    """rpm would chroot, which an ordinary user may not, so this moves the files instead."""
    moved = ("--badreloc", "--relocate", f"/usr={root}/usr")
    run("rpm", "--dbpath", root / "database", "--install", "--nodeps", "--noscripts", *moved, *rpms)
    return root / "usr"


def unpack(home, tarball):
    chown_to_user(home)
    with tarball.open() as packed:
        run("tar", "xz", stdin=packed, cwd=home, **ORDINARY)
    (folder,) = home.iterdir()
    return folder


def build_from_clone(home):
    """What is committed, built by an ordinary user. The clone is gone before anything runs."""
    run("git", "clone", "--quiet", REPO, home / "clone")
    uplot = shutil.copy(next(BUILD.glob("uplot/*.tgz")), home)
    chown_to_user(home)
    user = {"cwd": home / "clone", "env": {"PATH": os.environ["PATH"], "HOME": home}, **ORDINARY}
    said = run("make", "run", f"CMAKE_FLAGS=-DUPLOT_ARCHIVE={uplot}", **user)
    assert "kernel_log" in said
    run("make", "install", f"PREFIX={home}/.local", **user)
    shutil.rmtree(home / "clone")
    return home / ".local"

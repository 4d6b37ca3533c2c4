"""What is particular to each kind of package."""

import re
import subprocess

import pytest
from installs import dpkg, install_debs, run

from harness import CASES, REPO


def test_lintian_has_no_error_or_warning(debs):
    assert [deb.name.split("_")[0] for deb in debs if "dbgsym" not in deb.name] == [
        "sickbay-fleet",
        "sickbay",
    ]
    assert run("lintian", "--fail-on", "error,warning", *debs) == ""


def test_apt_can_meet_what_the_debs_depend_on(debs):
    assert "Inst sickbay " in run("apt-get", "install", "--simulate", "--reinstall", *debs)


def test_a_node_gets_libcurl_and_none_of_the_servers_libraries(debs, rpms):
    (deb,) = (deb for deb in debs if deb.name.startswith("sickbay_"))
    (rpm,) = (rpm for rpm in rpms if "fleet" not in rpm.name)
    for needs in (run("dpkg-deb", "--field", deb, "Depends"), run("rpm", "-qp", "--requires", rpm)):
        assert "libcurl" in needs and "libjansson" in needs
        assert "libpq" not in needs and "libmicrohttpd" not in needs


def test_the_debs_enable_nothing_and_leave_nothing(tmp_path, debs):
    install_debs(tmp_path, debs)
    assert not list(tmp_path.glob("etc/systemd/system/*/*"))
    dpkg(tmp_path, "--purge", *(deb.name.split("_")[0] for deb in debs))
    assert not list(tmp_path.rglob("*sickbay*"))


def test_removing_a_deb_stops_its_service(deb):
    scripts = deb.parent / "var/lib/dpkg/info"
    for package, unit in {"sickbay": "sickbayd", "sickbay-fleet": "sickbay-fleet"}.items():
        assert f"stop '{unit}.service'" in (scripts / f"{package}.prerm").read_text()


@pytest.fixture
def binaries(dist):
    return [dist / "bin/sickbay", dist / "bin/sickbayd", *(dist / "lib/sickbay").iterdir()]


def test_the_tarball_needs_no_glibc_after_2_28(binaries):
    for binary in binaries:
        needs = run("readelf", "--version-info", binary).partition("Version needs")[2]
        versions = re.findall(r"Name: GLIBC_(\S+)", needs)
        assert max([int(n) for n in version.split(".")] for version in versions) <= [2, 28], binary


def test_the_tarball_takes_nothing_but_glibc_from_outside(dist, binaries):
    glibc = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"}
    for binary in binaries:
        for name, path in re.findall(r"(\S+) => (.*)", run("ldd", binary)):
            assert name in glibc or path.startswith(str(dist)), (binary, name)
        for folders in re.findall(r"path: \[(.*)\]", run("readelf", "--dynamic", binary)):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), binary


def test_the_tarball_runs_on_glibc_2_28_itself(dist):
    (loader,) = REPO.glob("build/conda/dist/*/sysroot/lib64/ld-2.28.so")
    scan = ("scan", "--config", "/dev/null", CASES / "02-bug-report-xid79-repeated.log")
    words = [loader, "--library-path", loader.parent, dist / "bin/sickbay", *scan]
    assert "Xid 79" in subprocess.run(words, capture_output=True, text=True).stdout


def test_each_bundled_library_has_its_licence(dist):
    rows = [line.split("\t") for line in (dist / "licenses/libraries.tsv").read_text().splitlines()]
    assert {row[0] for row in rows} == {file.name for file in (dist / "lib/sickbay").iterdir()}
    for _, package, licence in rows:
        texts = [file.read_text() for file in dist.glob(f"licenses/{package.split()[0]}/*")]
        assert licence == "blessing" or "warrant" in "".join(texts).lower(), package

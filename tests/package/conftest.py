import shutil
import tempfile
from pathlib import Path

import installs
import pytest


@pytest.fixture(scope="session")
def open_folder():
    """Makes folders. An ordinary user cannot enter those of pytest, if root runs it."""
    top = Path(tempfile.mkdtemp(prefix="sickbay-package-"))
    top.chmod(0o755)

    def make():
        folder = Path(tempfile.mkdtemp(dir=top))
        folder.chmod(0o755)
        return folder

    yield make
    shutil.rmtree(top)


@pytest.fixture(scope="session")
def debs():
    return installs.make("deb", "*.deb")


@pytest.fixture(scope="session")
def rpms():
    made = installs.make("rpm", "*.rpm")
    return [rpm for rpm in made if not rpm.name.endswith(".src.rpm") and "-debug" not in rpm.name]


@pytest.fixture(scope="session")
def deb(open_folder, debs):
    return installs.install_debs(open_folder(), debs)


@pytest.fixture(scope="session")
def rpm(open_folder, rpms):
    return installs.install_rpms(open_folder(), rpms)


@pytest.fixture(scope="session")
def dist(open_folder):
    return installs.unpack(open_folder(), *installs.make("dist", "*-linux-*.tar.gz"))


@pytest.fixture(scope="session")
def clone(open_folder):
    return installs.build_from_clone(open_folder())


@pytest.fixture(params=["clone", "deb", "rpm", "dist"])
def prefix(request):
    """The folder that holds bin/ and share/."""
    return request.getfixturevalue(request.param)

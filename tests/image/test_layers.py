"""What the Containerfile adds to its base."""

import json
import tarfile

import pytest


@pytest.fixture(scope="module")
def added(image_folder):
    """The contents of each file, and of the image's own description."""
    with tarfile.open(image_folder / "sickbay.tar") as image:
        (manifest,) = json.load(image.extractfile("manifest.json"))
        files = {"description": image.extractfile(manifest["Config"]).read()}
        for name in manifest["Layers"][1:]:
            with tarfile.open(fileobj=image.extractfile(name)) as layer:
                files |= {f.name: layer.extractfile(f).read() for f in layer if f.isfile()}
    assert "usr/local/bin/sickbayd" in files
    return files


def test_it_names_no_mirror_of_the_machine_that_built_it(added, image_folder):
    mirrors = (image_folder / "mirrors").read_bytes().split()
    assert mirrors
    assert [name for name, data in added.items() if any(host in data for host in mirrors)] == []


def test_it_keeps_none_of_apts_downloads(added):
    downloads = ("var/cache/apt/", "var/lib/apt/lists/")
    assert [name for name, data in added.items() if name.startswith(downloads) and data] == []


def test_it_has_no_machine_id(added):
    assert not added.get("etc/machine-id")

"""Galaxy's own importer judges the tarball."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.lab import LabError, images
from tests.lab.commands import run
from tests.support.programs import leave_out
from tests.support.tarball import build_tarball

# Apart from .venv, whose linters its own pins would hold back. The rest of what it imports is there.
PACKAGES = ["galaxy-importer==0.4.44", "markdown==3.11.5", "nh3==0.3.8"]
# `make lint` runs ansible-lint, and the importer only warns of what it finds.
CONFIG = "[galaxy-importer]\nRUN_ANSIBLE_LINT = False\nLOG_LEVEL_MAIN = INFO\n"


@pytest.fixture(scope="module")
def importer():
    def install(directory):
        run(sys.executable, "-m", "pip", "install", "--no-deps", f"--target={directory}", *PACKAGES)

    try:
        return images.cached("galaxy-importer", [sys.version, *PACKAGES], install)
    except LabError as error:
        leave_out(f"galaxy-importer could not be installed: {str(error)[-500:]}")


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return build_tarball(tmp_path_factory.mktemp("dist"))


def test_the_importer_accepts_the_tarball_and_finds_every_roles_readme(importer, tarball, tmp_path):
    (tmp_path / "importer.cfg").write_text(CONFIG)
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "LC_ALL": "C.UTF-8",
        "PYTHONPATH": str(importer),
        "GALAXY_IMPORTER_CONFIG": str(tmp_path / "importer.cfg"),
    }
    command = [sys.executable, "-m", "galaxy_importer.main", tarball, f"--output-path={tmp_path}"]
    done = subprocess.run(
        command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    said = done.stdout + done.stderr
    assert (done.returncode, "ERROR" in said, "WARNING" in said) == (0, False, False), said
    contents = json.loads((tmp_path / "importer_result.json").read_text())["docs_blob"]["contents"]
    roles = [each for each in contents if each["content_type"] == "role"]
    assert [bool(each["readme_html"]) for each in roles] == [True] * 11


def test_the_tarball_has_the_manual_and_nothing_of_the_workshop(tarball):
    with tarfile.open(tarball) as archive:
        names = archive.getnames()
    assert {"docs/first-fleet.md", "examples/first-fleet/ansible.cfg", "changelogs/changelog.yaml"} <= set(names)
    assert [name for name in names if name.startswith((".", "tests", "tools")) or "__pycache__" in name] == []

"""The collection as users get it."""

import sys
from pathlib import Path

from tests.lab.commands import run
from tests.lab.layout import CHECKOUT


def build_tarball(directory: Path) -> Path:
    run(Path(sys.executable).with_name("ansible-galaxy"), "collection", "build", f"--output-path={directory}", CHECKOUT)
    (tarball,) = directory.glob("gpufleet-nvidia-*.tar.gz")
    return tarball

"""An invented inventory whose hosts cannot be reached, for a controller with neither kubectl nor sudo."""

import json
import sys
from pathlib import Path

from tests.lab.layout import CHECKOUT

DECLARED = {"gpu": "2330", "count": 8, "os": "ubuntu24.04", "runtime": "rke2"}


def environment(directory: Path, hosts: dict, **variables) -> dict[str, str]:
    """The files go to `directory`/out."""
    shared = {
        "ansible_ssh_executable": "false",
        "ansible_become": True,
        "ansible_become_exe": "false",
        "gpufleet_declared": DECLARED,
        "operator_handoff_chart_version": "26.7",
        "operator_handoff_output_dir": str(directory / "out"),
    }
    (directory / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": {**shared, **variables}}}))
    return {
        "PATH": str(Path(sys.executable).parent),
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / ".cache/collections"),
        "ANSIBLE_INVENTORY": str(directory / "hosts.json"),
    }

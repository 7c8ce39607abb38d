"""Runs tasks through the real ansible-playbook, on this machine and on temporary files only."""

import json
import os
import subprocess
import sys
from pathlib import Path

COLLECTIONS = Path(__file__).parents[3] / ".cache/collections"


def play(directory, tasks, *arguments, prefix=()):
    """Returns the output, once the play has passed with no deprecation warning."""
    playbook = directory / "play.json"
    playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    environment = {
        **os.environ,
        "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS),
        "ANSIBLE_HOME": str(directory / "ansible"),
        "ANSIBLE_REMOTE_TEMP": str(directory / "ansible"),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_PYTHON_INTERPRETER": os.environ.get("ANSIBLE_PYTHON_INTERPRETER", sys.executable),
    }
    command = [*prefix, sys.executable, "-m", "ansible", "playbook", "-i", "node,", "-c", "local", *arguments, playbook]
    result = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    assert "DEPRECATION" not in output, output
    return output


def that(*conditions):
    return {"ansible.builtin.assert": {"that": list(conditions)}}

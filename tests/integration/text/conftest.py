import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.lab.layout import CHECKOUT
from tests.support.old_core import OLDEST, oldest_core

# The invented cluster never changes, so a wait would be in vain.
NO_WAITING = {
    "operator_handoff_timeout": 1,
    "operator_handoff_verify_timeout": 0,
    "node_maintenance_drain_timeout": 1,
    "node_maintenance_ready_timeout": 1,
}
HERE = Path(__file__).parent


@dataclass(frozen=True)
class Run:
    status: int
    output: str
    # The custom stats.
    results: dict
    calls: list[dict]

    def arguments_of(self, module: str) -> list[dict]:
        return [call["arguments"] for call in self.calls if call["module"] == module]

    def written(self, path: str) -> list[dict]:
        """The JSON that the shell put there."""
        changes = [each["words"] for each in self.arguments_of("shell")]
        return [json.loads(words[2]) for words in changes if words[:2] == ["write", path]]


@pytest.fixture(params=["oldest", pytest.param("installed", marks=pytest.mark.slow)])
def play(request, tmp_path):
    """Runs a playbook on the invented fleet, and fails if any of the fleet's text was evaluated."""
    core = [oldest_core()] if request.param == "oldest" else []
    environment = {
        "PATH": os.defpath,
        "LC_ALL": "C.UTF-8",
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(map(str, (*core, CHECKOUT))),
        "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / ".cache/collections"),
        "ANSIBLE_LOOKUP_PLUGINS": str(HERE / "lookup_plugins"),
        "ANSIBLE_SHOW_CUSTOM_STATS": "true",
        "INVENTED_FLEET": str(tmp_path),
    }

    def run(playbook, hosts, *options, faults=(), group_vars=(), **variables) -> Run:
        """`playbook` is a name in the collection, or plays. `faults` maps a host, module or command to how it fails."""
        inventory = {
            "all": {"hosts": hosts if isinstance(hosts, dict) else dict.fromkeys(hosts), "vars": dict(group_vars)}
        }
        files = {
            "hosts": inventory,
            "variables": {**NO_WAITING, **variables},
            "faults": dict(faults),
            "plays": playbook,
        }
        for name, content in files.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        (tmp_path / "calls").write_text("")
        name = f"gpufleet.nvidia.{playbook}" if isinstance(playbook, str) else "plays.json"
        command = [sys.executable, "-m", "tests.integration.text.launch", "-ihosts.json", "-e@variables.json"]
        done = subprocess.run(
            [*command, name, *options],
            cwd=tmp_path,
            env=environment,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        output = done.stdout + done.stderr
        print(output)
        assert not (tmp_path / "evaluated").exists(), (tmp_path / "evaluated").read_text()
        assert (tmp_path / "run.json").exists(), output
        ended = json.loads((tmp_path / "run.json").read_text())
        assert ended["core"].startswith(f"{OLDEST}.") == bool(core)
        calls = list(map(json.loads, (tmp_path / "calls").read_text().splitlines()))
        return Run(done.returncode, output, ended["stats"].get("_run", {}), calls)

    return run

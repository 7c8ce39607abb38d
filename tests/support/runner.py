"""Run the example project's playbooks as AWX does: through ansible-runner, with no terminal input."""

import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ansible_runner
import yaml

PROJECT = Path(__file__).parents[2] / "examples/awx"
_JOB_IDS = itertools.count(1)


class _AsAwxWrites(yaml.SafeDumper):
    """Every string of a survey or an artifact is marked as unsafe."""


_AsAwxWrites.add_representer(str, lambda dumper, text: dumper.represent_scalar("!unsafe", text))


@dataclass(frozen=True)
class Job:
    status: str
    artifacts: dict
    text: str

    @property
    def results(self) -> dict:
        (results,) = (value for name, value in self.artifacts.items() if not name.endswith("_json"))
        return results

    @property
    def nodes(self) -> dict:
        return self.results["nodes"]


def launch(playbook: str, env: dict, status: str = "successful", limit: str | None = None, **variables) -> Job:
    with tempfile.TemporaryDirectory() as directory:
        extra_vars = yaml.dump({"awx_job_id": next(_JOB_IDS), **variables}, Dumper=_AsAwxWrites)
        Path(directory, "variables.yml").write_text(extra_vars)
        finished = ansible_runner.run(
            private_data_dir=directory,
            project_dir=str(PROJECT),
            playbook=f"{playbook}.yml",
            inventory=env.get("ANSIBLE_INVENTORY"),
            limit=limit,
            envvars=env,
            cmdline=f"--extra-vars=@{directory}/variables.yml",
            quiet=True,
        )
        with finished.stdout as output:
            text = output.read()
        assert finished.status == status, text
        (stats,) = (event for event in finished.events if event["event"] == "playbook_on_stats")
        return Job(finished.status, stats["event_data"]["artifact_data"], text)

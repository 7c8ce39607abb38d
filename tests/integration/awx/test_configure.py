"""configure.yml, with stand-ins for the modules of awx.awx that only record their arguments."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.runner import PROJECT

RECORDER = """
import json, os
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        with open(os.environ["CALLS"], "a") as calls:
            print(json.dumps([self._task.action.rpartition(".")[2], self._task.args]), file=calls)
        return {}
"""
GIVEN = {
    "project_url": "git@git.example:awx.git",
    "image": "registry.example/gpufleet",
    "project_credential": "Git",
    "gitops_url": "git@git.example:infra.git",
    "gitops_credential": "Push",
}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """By module."""
    folder = tmp_path_factory.mktemp("awx")
    actions = folder / "ansible_collections/awx/awx/plugins/action"
    actions.mkdir(parents=True)
    for module in set(re.findall(r"awx\.awx\.(\w+):", (PROJECT / "configure.yml").read_text())):
        (actions / f"{module}.py").write_text(RECORDER)
    env = {"PATH": os.defpath, "LC_ALL": "C.UTF-8", "ANSIBLE_COLLECTIONS_PATH": str(folder), "CALLS": f"{folder}/calls"}
    command = [Path(sys.executable).with_name("ansible-playbook"), PROJECT / "configure.yml", f"-e{json.dumps(GIVEN)}"]
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    found = defaultdict(list)
    for module, arguments in map(json.loads, (folder / "calls").read_text().splitlines()):
        found[module].append(arguments)
    return found


def nodes_of(calls, workflow):
    nodes = defaultdict(dict)
    for call in calls["workflow_job_template_node"]:
        if call["workflow_job_template"] == workflow:
            nodes[call["identifier"]].update(call)
    return nodes


@pytest.mark.parametrize("playbook", ["patch", "repair", "upgrade", "retire"])
def test_a_disruptive_run_follows_its_check_and_only_a_granted_approval(calls, playbook):
    nodes = nodes_of(calls, f"gpufleet approved {playbook.replace('retire', 'retirement')}")
    check, approve, run = nodes["check"], nodes["approve"], nodes["run"]
    assert check["unified_job_template"] == run["unified_job_template"] == f"gpufleet {playbook}"
    assert (check["job_type"], "job_type" in run, "approval_node" in approve) == ("check", False, True)
    assert check["always_nodes"] + check["success_nodes"] == ["approve"]
    assert (approve["success_nodes"], approve["always_nodes"]) == (["run"], [])


def test_the_operators_driver_can_be_upgraded_under_helm_and_under_gitops(calls):
    templates = {each["name"].removeprefix("gpufleet "): each for each in calls["job_template"]}
    assert nodes_of(calls, "gpufleet approved upgrade with Helm")["run"]["unified_job_template"].endswith("with Helm")
    assert "GPU fleet Kubernetes administrator" in templates["upgrade with Helm"]["credentials"]
    assert "GPU fleet Kubernetes administrator" not in templates["upgrade"]["credentials"]
    assert all("operator_handoff_output_dir" in templates[name]["extra_vars"] for name in ("upgrade", "migrate"))


def test_every_node_names_a_job_template_and_no_name_is_taken_twice(calls):
    templates = [each["name"] for each in calls["job_template"]]
    names = templates + [each["name"] for each in calls["workflow_job_template"]]
    assert len(names) == len(set(names))
    assert {each.get("unified_job_template") for each in calls["workflow_job_template_node"]} < {None, *templates}


def test_a_schedule_answers_what_its_survey_requires(calls):
    surveys = {each["name"]: each.get("survey_spec") for each in calls["workflow_job_template"]}
    assert [each["name"] for each in calls["schedule"]] == ["gpufleet review", "gpufleet approved patch"]
    for schedule in calls["schedule"]:
        required = {each["variable"] for each in surveys[schedule["unified_job_template"]]["spec"] if each["required"]}
        assert set(schedule["extra_data"]) == required


def test_jobs_have_forks_and_each_credential_goes_only_where_it_is_needed(calls):
    templates = {each["name"].removeprefix("gpufleet "): each for each in calls["job_template"]}
    assert {int(each["forks"]) for each in templates.values()} == {50}
    assert [name for name, each in templates.items() if "Push" in each["credentials"]] == ["commit_files"]
    assert (templates["render"]["credentials"], calls["project"][0]["credential"]) == ([], "Git")
    assert "credential" not in calls["execution_environment"][0]
    assert "{{ tower.filename.key }}" in calls["credential_type"][0]["injectors"]["env"]["GIT_SSH_COMMAND"]

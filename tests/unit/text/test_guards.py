"""A new filter, action or task must not open a way for a node's text to be evaluated."""

import importlib
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml
from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients import untrusted
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.task import Task

ROOT = Path(__file__).parents[3]
ACTIONS, FILTERS = (sorted(file.stem for file in ROOT.glob(f"plugins/{kind}/*.py")) for kind in ("action", "filter"))
# These evaluate their arguments a second time.
EVALUATING = {f"ansible.builtin.{name}" for name in ("set_stats", "assert", "template")}


def plugin(kind, name):
    return importlib.import_module(f"ansible_collections.gpufleet.nvidia.plugins.{kind}.{name}")


def tasks(entries=None, inherited=()):
    """Of every role and playbook, each with the keywords of its blocks."""
    if entries is None:
        files = [*ROOT.glob("playbooks/*.yml"), *ROOT.glob("roles/*/tasks/*.yml")]
        entries = [entry for file in files for entry in yaml.safe_load(file.read_text())]
    for entry in entries:
        nested = [task for key in ("tasks", "block", "rescue", "always") for task in entry.pop(key, [])]
        merged = {**dict(inherited), **entry}
        yield from tasks(nested, merged) if nested else [merged]


def expressions():
    files = [*ROOT.glob("playbooks/*.yml"), *ROOT.glob("roles/*/[tvd]*/*.yml")]
    return [line for file in files for line in file.read_text().splitlines() if not line.lstrip().startswith("#")]


@pytest.mark.parametrize("name", FILTERS)
def test_every_filter_marks_its_result_as_text(name, monkeypatch):
    module = plugin("filter", name)
    monkeypatch.setattr(module, "text_filters", lambda **filters: dict.fromkeys(filters, untrusted))
    assert set(module.FilterModule().filters().values()) == {untrusted}


@pytest.mark.parametrize("name", ACTIONS)
def test_every_action_does_all_its_work_in_a_task(name, monkeypatch):
    monkeypatch.setattr(ActionBase, "run", lambda *__: {})
    monkeypatch.setattr(Task, "run", lambda *__: {"through": "Task"})
    action = object.__new__(plugin("action", name).ActionModule)
    action._task = Mock(args={})
    assert action.run(None, {}) == {"through": "Task"}


@pytest.mark.parametrize(
    ("error", "outcome"),
    [(AnsibleConnectionFailure, "unreachable"), (AnsibleActionFail, "failed"), (KeyError, "failed")],
)
@pytest.mark.parametrize("place", ["work", "_remove_tmp_path"])
def test_a_task_returns_its_errors_instead_of_raising_them(error, outcome, place):
    action = Mock(**{"work.return_value": {}})
    getattr(action, place).side_effect = error("{{ 7*7 }}")
    result = Task(action, {}, {}).run(action.work)
    assert result[outcome]
    assert "{{ 7*7 }}" in result["msg"]


def test_the_collection_has_no_other_kind_of_plugin_on_the_controller():
    kinds = {folder.name for folder in (ROOT / "plugins").iterdir()} - {"__pycache__"}
    assert kinds == {"action", "filter", "modules", "module_utils", "plugin_utils", "doc_fragments"}


def test_only_the_collections_filters_read_hostvars():
    uses = [line for line in expressions() if "hostvars" in line]
    assert uses
    assert [line for line in uses if "hostvars" in re.sub(r"gpufleet\.nvidia\._\w+\(hostvars\b", "", line)] == []


def test_no_rescue_names_the_failed_result_itself():
    assert [line for line in expressions() if "ansible_failed_result" in line] == []


def test_a_host_that_is_rescued_for_anothers_failure_has_a_message_too():
    failure = untrusted.failure_of("gpu2", Mock(**{"raw_get.return_value": {}}))
    assert failure == {"msg": "A task failed.", "findings": [], "stdout": "", "stderr": ""}


def test_a_result_that_other_hosts_read_comes_from_an_action():
    """A plain module's lost connection is registered with the login banner unmarked."""
    shared = [task for task in tasks() if "register" in task and task.get("run_once")]
    assert shared
    assert [task["name"] for task in shared if not any(f"gpufleet.nvidia.{name}" in task for name in ACTIONS)] == []


def test_no_task_evaluates_a_value_twice():
    assert [task["name"] for task in tasks() if EVALUATING & task.keys()] == []
    assert [task["name"] for task in tasks() if "var" in task.get("ansible.builtin.debug", {})] == []
    conditions = [str(task.get(key)) for task in tasks() for key in ("when", "changed_when", "failed_when", "until")]
    assert [each for each in conditions if "{{" in each] == []
    assert [line for line in expressions() if re.search(r"\b(lookup|query|q)\(|\bwith_(items|dict)\b", line)] == []

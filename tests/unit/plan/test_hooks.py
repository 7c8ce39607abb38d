"""A hook that would harm the other nodes' rollout is refused before any change."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.context import Context
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.hooks import check_hooks, delegates


def context_of(path, hook):
    task = SimpleNamespace(
        vars={"inventory_hostname": "a"},
        variables=lambda __: {f"node_migration_{hook}": str(path)},
        load_tasks=lambda file: yaml.safe_load(Path(file).read_text()) or [],
        rendered=lambda text: None if "item" in text else text,
    )
    return Context(task, None)


def check(path, hook="before_drain"):
    check_hooks(context_of(path, hook))


@pytest.fixture
def tasks(tmp_path):
    def write(text, name="hook.yml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("hook", ["before_drain", "before_uncordon"])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("- pause: {seconds: 1}", "pause"),
        ("- ansible.builtin.pause:", "pause"),
        ("- ansible.legacy.add_host: {name: b}", "add_host"),
        ("- {debug: {}, run_once: true}", "run_once"),
        ("- meta: end_play", "meta: end_play"),
        ("- ansible.builtin.meta: end_host", "meta: end_host"),
        ("- {block: [debug: {}], rescue: [block: [pause: {}]], always: [add_host: {}]}", "add_host and pause"),
    ],
)
def test_a_task_that_acts_on_the_whole_play_is_refused_by_name(tasks, hook, text, named):
    with pytest.raises(Refusal, match=rf"hook_unfit\] node_migration_{hook} uses {named},"):
        check(tasks(text), hook)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "- wait_for: {timeout: 5}",
        "- {name: pause, debug: {msg: pause}, vars: {pause: 1}, run_once: false}",
        "- meta: reset_connection",
        "- include_tasks: '{{ chosen_later }}'",
        "- include_tasks: hook.yml",
    ],
)
def test_a_hook_that_minds_its_own_node_passes(tasks, text):
    check(tasks(text))


@pytest.mark.parametrize(
    "line", ["import_tasks: more/first.yml", "ansible.builtin.include_tasks: {file: more/first.yml}"]
)
def test_included_files_are_checked_too(tasks, line):
    tasks("- include_tasks: second.yml", "more/first.yml")
    tasks("- pause:", "more/second.yml")
    with pytest.raises(Refusal, match="uses pause"):
        check(tasks(f"- {line}"))


def test_files_that_include_each_other_from_two_folders_are_read_once(tasks):
    tasks("- include_tasks: ../hook.yml\n- pause:", "more/back.yml")
    with pytest.raises(Refusal, match="uses pause,"):
        check(tasks("- include_tasks: more/back.yml"))


def test_a_hook_that_names_no_file_is_refused_without_showing_it():
    with pytest.raises(Refusal, match="node_migration_before_drain names no file") as refusal:
        check("notify --token s3cret")
    assert "s3cret" not in str(refusal.value)


def test_only_the_delegates_that_a_hook_certainly_needs_are_checked(tasks):
    tasks("- {command: a, delegate_to: slurm}", "nested.yml")
    path = tasks("""
- {command: a, delegate_to: localhost}
- {command: a, delegate_to: "{{ item }}", loop: [x]}
- {command: a, delegate_to: spare, ignore_unreachable: true}
- {block: [{command: a, delegate_to: sometimes}], when: wanted}
- {block: [{ansible.builtin.include_tasks: nested.yml}], rescue: [{command: a, delegate_to: pager}]}
- {command: a, delegate_to: balancer}
""")
    assert delegates(context_of(path, "before_drain"), str(path)) == ["balancer", "slurm"]

"""The script that changes a node, and the way to the shell when a module cannot run."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.node import ModuleClient, ModuleCrashed
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell import fallback
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell.changes import (
    Change,
    Restart,
    apply,
    operation,
    perform,
)

from tests.support.shell import Bash, ProbedMachine

# Invented, after Ansible's results.
NOT_FOUND = {"failed": True, "rc": 127, "msg": "x", "module_stderr": "/bin/sh: 1: /usr/bin/python3: not found\n"}
TOO_OLD = {"failed": True, "rc": 1, "module_stdout": "SyntaxError: future feature annotations is not defined\r\n"}


def test_a_file_is_written_through_its_link_and_keeps_its_mode(tmp_path):
    file, link, text = tmp_path / "a file", tmp_path / "link", "it's $(here) %s \\n\n\n"
    file.write_text("old")
    file.chmod(0o600)
    link.symlink_to(file)
    perform(Bash(), [operation("back_up", link), operation("write", link, text)])
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == (text, 0o600, True)
    assert [path.read_text() for path in tmp_path.glob("*~")] == ["old"]


def test_a_failure_ends_its_operation_and_those_after_it(tmp_path):
    """Going on after the first `mv` would delete the image that is there."""
    (tmp_path / "to").mkdir()
    (tmp_path / "to/image").touch()
    with pytest.raises(Refusal, match=r"shell_failed.*move .*No such file"):
        perform(Bash(), [operation("move", tmp_path / "image", tmp_path / "to"), operation("remove", tmp_path / "to")])
    assert (tmp_path / "to/image").exists()


def test_a_script_that_arrives_in_part_does_nothing(tmp_path):
    operations = [operation("write", tmp_path / name, "x") for name in ("first", "second")]
    with pytest.raises(Refusal, match="shell_failed"):
        perform(lambda script: Bash()(script[: script.index(b"/second")]), operations)
    assert list(tmp_path.iterdir()) == []


def test_a_password_in_a_failure_is_not_shown():
    with pytest.raises(Refusal, match=r"mirror\.example") as refused:
        perform(Bash(), [operation("sh", "-c", "echo https://me:hunter2@mirror.example; false")])
    assert "hunter2" not in str(refused.value)


def test_a_change_is_taken_back_if_the_runtime_stays_down(tmp_path):
    file = tmp_path / "drop-in.toml"
    restart = Restart(str(tmp_path / "containerd.sock"), 77, 0, [operation("remove", file)])
    with pytest.raises(Refusal, match=r"runtime_restart_failed.*taken back, and the CRI is still down"):
        apply(Bash(), Change([operation("write", file, "x")], restart))
    assert not file.exists()


def test_a_node_with_python_costs_no_shell(machine):
    facts, bash = {"ansible_facts": {"nvidia_node": as_facts(observe_node(machine, 30))}}, Bash()
    assert ModuleClient(lambda *__: facts, bash).node(30).system.os_id == "debian"
    with pytest.raises(ModuleCrashed):
        ModuleClient(lambda *__: {"failed": True, "rc": 1, "module_stderr": "sudo: a password is required"}, bash).node(
            30
        )
    assert bash.calls == 0


@pytest.mark.parametrize("result", [NOT_FOUND, TOO_OLD])
def test_a_sysext_node_is_probed(working, monkeypatch, result):
    monkeypatch.setattr(fallback, "ProbedHost", lambda __: ProbedMachine(working.machine))
    assert ModuleClient(lambda *__: result, None).node(30).driver.owner == "sysext"


@pytest.mark.parametrize(("result", "cause"), [(NOT_FOUND, "python3: not found"), (TOO_OLD, "too old")])
def test_any_other_host_gets_one_clear_message(machine, monkeypatch, result, cause):
    monkeypatch.setattr(fallback, "ProbedHost", lambda __: ProbedMachine(machine))
    with pytest.raises(Refusal, match=rf"^\[python_missing\] debian 13 has no usable Python: .*{cause}.*3\.9"):
        ModuleClient(lambda *__: result, None).node(30)


def test_a_system_that_no_python_would_help_is_refused_by_name(machine, monkeypatch):
    machine.write("/etc/os-release", "ID=rhel\nVERSION_ID=8.10\n")
    monkeypatch.setattr(fallback, "ProbedHost", lambda __: ProbedMachine(machine))
    with pytest.raises(Refusal, match=r"os_unsupported.*RHEL 8\.10"):
        ModuleClient(lambda *__: TOO_OLD, None).node(30)


def test_a_host_without_bash_gets_that_message_too():
    with pytest.raises(Refusal, match=r"^\[python_missing\] This host"):
        ModuleClient(lambda *__: NOT_FOUND, lambda __: Completed(127)).node(30)


@pytest.mark.parametrize(("rc", "said"), [(127, "/bin/sh: 1: sudo: not found"), (126, "sh: doas: Permission denied")])
def test_python_is_not_blamed_for_the_program_that_becomes_root(rc, said):
    result = {**NOT_FOUND, "rc": rc, "module_stdout": "", "module_stderr": f"{said}\r\n"}
    with pytest.raises(Refusal, match=rf"^\[host_unread\] .*{said}.*ansible_become_method"):
        ModuleClient(lambda *__: result, lambda __: Completed(rc, "", f"{said}\n")).node(30)

"""What the collection's actions share, and their only use of Ansible's insides."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ansible import context
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.utils.display import Display
from ansible.utils.vars import load_extra_vars
from ansible.vars.plugins import get_vars_from_inventory_sources

from ...module_utils._common.codes.migration import HOST_UNREACHABLE
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.host import Completed
from .._settings.limits import check_variable
from .._settings.refused_value import unevaluated
from .._settings.unknown import unknown_variables
from .node import ModuleCrashed, Result
from .rerun import rerun_command
from .untrusted import as_result

# What Ansible itself raises in a task, for code that does not import Ansible.
TaskError = AnsibleError
_PATHS_ON_KUBECTL_HOST = ("gpufleet_kubeconfig", "operator_handoff_chart")
_PATHS_ON_CONTROLLER = (
    "audit_report_dir",
    "node_repair_evidence_dir",
    "operator_handoff_output_dir",
    "node_migration_before_drain",
    "node_migration_before_uncordon",
)


@contextmanager
def refusing_lost_host() -> Iterator[None]:
    """Ansible drops an unreachable host from the play, past every `rescue`."""
    try:
        yield
    except AnsibleConnectionFailure as failure:
        raise HOST_UNREACHABLE.refusal(
            " ".join(str(failure).split()),
            "Check it with `ansible -i INVENTORY HOST -m ping`. If it does not answer, look at its console.",
        ) from None


class Task:
    """One run of an action."""

    def __init__(self, action: Any, task_vars: dict[str, Any] | None, result: Result) -> None:
        self._action, self._result = action, result
        self.vars = task_vars or {}
        self.args: dict[str, Any] = action._task.args
        self.diff: bool = action._task.diff
        self.check_mode: bool = action._task.check_mode
        self.runs_once: bool = action._task.run_once
        self._cleanups: list[Callable[[], None]] = []

    def run(self, work: Callable[[Task], Result]) -> Result:
        try:
            try:
                self._drop_inherited_become()
                result = work(self)
                facts = {**self._result.get("ansible_facts", {}), **result.get("ansible_facts", {})}
                self._result.update(result, **({"ansible_facts": facts} if facts else {}))
            finally:
                for cleanup in self._cleanups:
                    cleanup()
                self._action._remove_tmp_path(self._action._connection._shell.tmpdir)
        except Refusal as refusal:
            self._result.update(refusal.as_result(), failed=True)
        except ModuleCrashed as crash:
            self._result.update(crash.result)
        except Exception as error:
            self._result.update(as_result(error))
        return self._result

    def _drop_inherited_become(self) -> None:
        """`ansible_become` under `all` or from `-e` is meant for the nodes, but outranks a task's `become: false`.

        On the controller, sudo would give kubectl and helm root's kubeconfig, or ask for a password.
        """
        action = self._action
        if action._task.delegate_to != "localhost" or action._task.become is not False or not action._connection.become:
            return
        host = action._task.get_variable_manager()._inventory.get_host("localhost")
        sources = [*self.vars["ansible_inventory_sources"], os.path.join(self.vars["playbook_dir"], "")]
        own = {**host.vars, **get_vars_from_inventory_sources(action._loader, sources, [host], "task")}
        if not boolean(action._templar.template(own.get("ansible_become")), strict=False):
            action._connection.set_become_plugin(None)

    def finally_call(self, cleanup: Callable[[], None]) -> None:
        self._cleanups.append(cleanup)

    def local_environment(self) -> dict[str, str] | None:
        """The task's `environment`, if its modules would run on the controller and as the same user."""
        connection, environment = self._action._connection, dict[str, Any]()
        if connection.transport != "local" or connection.become:
            return None
        self._action._compute_environment_string(environment)
        return {str(name): str(value) for name, value in environment.items()}

    def load_tasks(self, path: str) -> list[Any]:
        tasks = self._action._loader.load_from_file(path)
        return list(tasks) if isinstance(tasks, list) else []

    def execute(self, module: str, arguments: Result) -> Result:
        reply: Result = self._action._execute_module(module, arguments, task_vars=self.vars)
        # Without this, every later task would look for the interpreter again.
        for name, value in reply.get("ansible_facts", {}).items():
            if name.startswith("discovered_interpreter"):
                self._result["ansible_facts"] = {name: value}
        return reply

    def look(self, module: str, arguments: Result) -> Result:
        """Run a module in check mode, whatever the task's own."""
        self._action._task.check_mode = True
        try:
            return self.execute(module, arguments)
        finally:
            self._action._task.check_mode = self.check_mode

    def shell(self, script: bytes) -> Completed:
        """The output holds the node's config files, so that even -vvv must not show it."""
        play = self._action._connection._play_context
        no_log, play.no_log = play.no_log, True
        try:
            reply = self._action._low_level_execute_command("bash -s", in_data=script)
        finally:
            play.no_log = no_log
        return Completed(reply["rc"], reply["stdout"], reply["stderr"])

    def variables(self, names: Iterable[str]) -> dict[str, Any]:
        """Modules on the controller run in the playbook's directory, but a relative path means the user's own."""
        values = {name: self._evaluated(name) for name in names if name in self.vars}
        is_local = values.get("gpufleet_kubectl_host") in (None, "", "localhost")
        for name in (*_PATHS_ON_CONTROLLER, *(_PATHS_ON_KUBECTL_HOST if is_local else ())):
            if isinstance(path := values.get(name), str) and path and "://" not in path:
                values[name] = os.path.abspath(os.path.expanduser(path))
        return values

    def warn_of_unknown_variables(self, *, is_audit: bool = False) -> None:
        """Without the host's name, so that Ansible prints each warning once."""
        for finding in unknown_variables(self.vars, is_audit=is_audit):
            self.warn(finding)

    def rendered(self, template: Any) -> Any:
        """None if it needs a variable that only its own task has, such as a loop's item."""
        try:
            return self._action._templar.template(template)
        except AnsibleError:
            return None

    def _evaluated(self, name: str) -> Any:
        # Templating recurses, and would follow every alias.
        check_variable(name, self.vars[name])
        try:
            return self._action._templar.template(self.vars[name])
        except AnsibleError as error:
            raise Refusal(unevaluated(name, error)) from None

    def rerun(self, names: Iterable[str], host: str | None, playbook: str | None = None) -> Callable[..., str]:
        extra_vars = load_extra_vars(self._action._loader)
        options = {**context.CLIARGS, "args": [playbook]} if playbook else context.CLIARGS
        return partial(rerun_command, options, extra_vars, tuple(names), host)

    @staticmethod
    def warn(finding: Finding, host: str | None = None) -> None:
        Display().warning(f"{host}: {finding}" if host else str(finding))

    @staticmethod
    def say(news: str) -> None:
        """A node's text must not steer the terminal."""
        Display().display(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", news))

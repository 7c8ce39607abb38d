"""As much of ansible-playbook as the collection's own playbooks and task files need, without forks."""

from collections import ChainMap
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import jinja2
import jinja2.meta
import yaml
from ansible_collections.gpufleet.nvidia.plugins.filter._run import FilterModule

ROOT = Path(__file__).parents[2]
_KEYWORDS = {"name", "when", "vars", "register", "loop", "loop_control", "run_once", "no_log", "delegate_to", "become"}
_KEYWORDS |= {"ignore_unreachable", "rescue", "always"}


class _Undefined(jinja2.StrictUndefined):
    __getattr__ = jinja2.ChainableUndefined.__getattr__


_JINJA = jinja2.Environment(undefined=_Undefined, optimized=False)
_JINJA.filters.update({f"gpufleet.nvidia.{name}": each for name, each in FilterModule().filters().items()})
_JINJA.filters["intersect"] = lambda left, right: [each for each in left if each in right]
_JINJA.tests["contains"] = lambda items, item: item in items


@cache
def _load(path: Path):
    return yaml.safe_load(path.read_text()) if path.exists() or path.parent.name != "vars" else {}


@cache
def _compiled(expression: str):
    names = jinja2.meta.find_undeclared_variables(_JINJA.parse(f"{{{{ {expression} }}}}"))
    return _JINJA.compile_expression(expression, undefined_to_none=False), names


def _evaluate(expression, variables):
    function, names = _compiled(str(expression))
    value = function({name: _render(variables[name], variables) for name in names if name in variables})
    return str(value) if isinstance(value, jinja2.Undefined) else value  # `str` raises.


def _render(value, variables):
    if isinstance(value, _Result):
        return value
    if isinstance(value, dict):
        return {key: _render(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [_render(each, variables) for each in value]
    if not (isinstance(value, str) and "{{" in value):
        return value
    before, __, rest = value.partition("{{")
    expression, __, after = rest.partition("}}")
    result = _evaluate(expression, variables)
    return f"{before}{result}{_render(after, variables)}" if before or after else result


class _Result(dict):
    """Never evaluated."""


@dataclass(frozen=True)
class _Scope:
    """What a task inherits."""

    folder: Path
    variables: dict = field(default_factory=dict)
    conditions: tuple = ()
    ignore_unreachable: bool = False

    def within(self, task):
        when = task.get("when", [])
        return _Scope(
            self.folder,
            {**self.variables, **task.get("vars", {})},
            (*self.conditions, *(when if isinstance(when, list) else [when])),
            task.get("ignore_unreachable", self.ignore_unreachable),
        )


@dataclass(frozen=True)
class Call:
    """One task on one host."""

    name: str
    action: str
    args: dict
    variables: dict
    is_delegated: bool
    runs_once: bool


class Interpreter:
    def __init__(self, hosts, variables, perform, side_by_side) -> None:
        """`perform` takes a Call and returns its result."""
        self._hosts, self._extra, self._perform, self._side_by_side = list(hosts), variables, perform, side_by_side
        self._registered = {host: {} for host in hosts}
        self._play: list[str] = []
        self._lost: set[str] = set()
        self.failed: set[str] = set()

    def raw_get(self, host):
        """As `hostvars`."""
        return self._registered[host]

    def playbook(self, name: str, variables=()) -> None:
        self.plays(_load(ROOT / "playbooks" / name), variables)

    def plays(self, plays, variables=()) -> None:
        for play in plays:
            scope = _Scope(ROOT / "playbooks", {**dict(variables), **play.get("vars", {})})
            if imported := play.get("ansible.builtin.import_playbook"):
                self.playbook(imported, scope.variables)
                continue
            pattern = _render(play["hosts"], self._extra)
            self._play = self._hosts if pattern == "all" else [str(each) for each in pattern if each in self._hosts]
            hosts = self._alive(self._play)
            if play.get("strategy", "").endswith("host_pinned"):
                self._pinned(play["tasks"], hosts, scope)
            else:
                self.failed |= self._tasks(play["tasks"], hosts, scope)

    def _pinned(self, tasks, hosts, scope) -> None:
        def fork():
            while hosts:
                self.failed.update(self._tasks(tasks, [hosts.pop(0)], scope))

        self._side_by_side(*[fork] * min(len(hosts), self._extra["ansible_forks"]))

    def _alive(self, hosts):
        return [host for host in hosts if host not in self.failed | self._lost]

    def _variables(self, host, scope):
        alive = self._alive(self._play)
        magic = {"inventory_hostname": host, "hostvars": self, "ansible_play_hosts_all": self._play}
        magic |= {"ansible_play_hosts": alive, "ansible_play_batch": alive}
        return ChainMap(magic, self._extra, self._registered[host], scope.variables)

    def _applies(self, host, scope) -> bool:
        return all(_evaluate(each, self._variables(host, scope)) for each in scope.conditions)

    def _tasks(self, tasks, hosts, scope) -> set[str]:
        """The hosts go in step. Returns those that have failed."""
        failed: set[str] = set()
        for task in tasks:
            if not (left := [host for host in self._alive(hosts) if host not in failed]):
                break
            (key,) = task.keys() - _KEYWORDS
            action, inner = key.rpartition(".")[2], scope.within(task)
            if action == "block":
                failed |= self._block(task, left, inner)
            elif action.startswith("import_"):
                failed |= self._file(task[key], left, inner)
            elif action.startswith("include_"):
                failed |= self._include(task, task[key], left, inner)
            elif action != "meta":
                failed |= self._task(task, action, task[key] or {}, left, inner)
            elif self._applies(left[0], inner):
                assert task[key] == "end_play"
                break
        return failed

    def _block(self, task, hosts, scope) -> set[str]:
        failed = self._tasks(task["block"], hosts, scope)
        if "rescue" in task:
            failed = self._tasks(task["rescue"], [host for host in hosts if host in failed], scope)
        return failed | self._tasks(task.get("always", []), hosts, scope)

    def _file(self, target, hosts, scope) -> set[str]:
        if isinstance(target, str):
            return self._tasks(_load(scope.folder / target), hosts, scope)
        role = ROOT / "roles" / target["name"].removeprefix("gpufleet.nvidia.")
        scope = replace(scope, folder=role / "tasks", variables={**_load(role / "vars/main.yml"), **scope.variables})
        return self._file(f"{target.get('tasks_from', 'main')}.yml", hosts, scope)

    def _include(self, task, target, hosts, scope) -> set[str]:
        """Hosts that include the same file with the same item go together."""
        groups: dict[str, tuple] = {}
        for host in (each for each in hosts if self._applies(each, scope)):
            for item in self._items(task, host, scope):
                found = _render(target, self._variables(host, scope))
                groups.setdefault(repr((found, item)), (found, item, []))[2].append(host)
        failed: set[str] = set()
        for found, item, together in groups.values():
            failed |= self._file(found, together, replace(scope, conditions=(), variables={**scope.variables, **item}))
        return failed

    def _items(self, task, host, scope):
        if "loop" not in task:
            return [{}]
        name = task.get("loop_control", {}).get("loop_var", "item")
        return [{name: item} for item in _render(task["loop"], self._variables(host, scope))]

    def _task(self, task, action, args, hosts, scope) -> set[str]:
        once = bool(_render(task.get("run_once", False), self._variables(hosts[0], scope)))

        def on(host):
            result = {"changed": False, "skipped": True}
            for item in self._items(task, host, scope) if self._applies(host, scope) else ():
                variables = self._variables(host, scope).new_child(item)
                given = _render(args, variables)
                if action == "set_fact":
                    self._registered[host].update(given)
                elif action == "fail":
                    result = {"failed": True, **given}
                else:
                    result = self._perform(Call(task["name"], action, given, variables, "delegate_to" in task, once))
            return _Result(result)

        results = self._side_by_side(*(lambda host=host: on(host) for host in (hosts[:1] if once else hosts)))
        failed = set()
        for host, result in zip(hosts, results * len(hosts) if once else results, strict=True):
            self._registered[host].update({task["register"]: result} if "register" in task else {})
            if result.get("unreachable") and not scope.ignore_unreachable:
                self._lost.add(host)
            elif result.get("failed"):
                self._registered[host]["ansible_failed_result"] = result
                failed.add(host)
        return failed

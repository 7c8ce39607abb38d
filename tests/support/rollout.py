"""Runs the collection's own playbooks, actions and engine on model hosts and an API server in memory.

Two things are stood in for, because they need Helm: a migration finds the operator's values ready, and
`handoff` plans one drained change of a label.
"""

import itertools
import json
import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ansible.plugins.action import ActionBase
from ansible_collections.gpufleet.nvidia.plugins.action import private_plan, private_report, private_step
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients import kubectl_host
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients import node as node_client
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients import task as task_client
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.run_files import RunFiles
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.untrusted import as_result
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.node_change import Change
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.node_plan import NodeWork
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.plan import Plan
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration import host_access
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.plan import Planner
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._operations import handoff
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.outcome import Outcome
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout import admission, slots

from .clock import EPOCH
from .handoff import ADOPTED
from .interpreter import Call, Interpreter
from .model_host import ModelHost
from .rollout_hosts import WorldHosts
from .rollout_task import WorldTask

DEPLOY = marks.DEPLOY
SHARING = "nvidia.com/device-plugin.config"
ETCD = {"node-role.kubernetes.io/control-plane": ""}
# A Node with its own driver: served by the operator's plugin, or by a standalone one.
BESIDE_OPERATOR = {
    **ADOPTED,
    **{f"{DEPLOY}{name}": "true" for name in ("device-plugin", "operator-validator")},
    **{f"{DEPLOY}{name}": "false" for name in ("driver", "container-toolkit", "dcgm-exporter")},
}
STANDALONE = {**ADOPTED, f"{DEPLOY}operands": "false", marks.STANDALONE: "true"}
_ACTIONS = {"private_plan": private_plan, "private_step": private_step, "private_report": private_report}
_DEFAULTS = {
    "ansible_forks": 5,
    "gpufleet_allow_reboot": True,
    "gpufleet_allow_restart": True,
    "host_driver_persistence": False,
    "node_maintenance_ready_timeout": 30,
    "operator_handoff_verify_timeout": 30,
}


@dataclass
class Job:
    """One run of ansible-playbook."""

    name: str
    folder: Path
    started: float
    has_ended: bool = False
    said: list[str] = field(default_factory=list)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    # Each host with the step or the name of its task.
    tasks: list[tuple[str, str]] = field(default_factory=list)
    # The messages of the failed tasks.
    errors: list[str] = field(default_factory=list)
    # What AWX would keep.
    artifacts: dict = field(default_factory=dict)

    @property
    def texts(self) -> dict[str, str]:
        return {host: each.text for host, each in self.outcomes.items()}

    def has_said(self, words: str) -> bool:
        return any(words in each for each in self.said)

    def codes(self, host: str) -> list[str]:
        return [each.code for each in self.outcomes[host].findings if each.severity == "error"]


@dataclass(frozen=True)
class Moment:
    """All that outlasts a job which is killed just after a change."""

    task: str
    # The step that the first Node's record names.
    step: str | None
    state: bytes = field(repr=False)


class World(WorldHosts):
    """A run fails the test if it does harm or meets a crash."""

    def __init__(self, monkeypatch, folder: Path) -> None:
        super().__init__(monkeypatch)
        # Whether kubectl runs on the controller, or else behind module private_cluster.
        self.in_process = True
        self._folder, self._jobs = folder, {}
        self._numbers, self._triggers = itertools.count(), []
        self._moments: list[Moment] | None = None
        self._task = ""
        self._patch(monkeypatch)

    def add(self, name: str, labels=BESIDE_OPERATOR, **state) -> ModelHost:
        self._join(host := ModelHost(name, **state), labels)
        return host

    def before(self, step: str, event, host: str | None = None) -> None:
        """Once, before the task that has this name or step. What `event` returns stands for the task's result."""
        self._triggers.append((step, host, event))

    def fail_at(self, step: str, host: str | None = None) -> None:
        self.before(step, lambda: {"failed": True, "msg": f"An invented fault at {step}."}, host)

    def run(self, operation: str, hosts=None, **variables) -> Job:
        """A playbook, or else a role in a play of the user's."""
        number = next(self._numbers)
        job = self.clock.local.job = Job(f"job-{number}", self._folder / f"run-{number}", self.clock.now)
        self._jobs[job.name] = job
        ansible = Interpreter(hosts or self.hosts, {**_DEFAULTS, **variables}, self._perform, self.clock.side_by_side)
        if operation == "node_maintenance":
            ansible.plays([{"hosts": "all", "tasks": [{"include_role": {"name": operation}}]}])
        else:
            ansible.playbook(f"{operation}.yml")
        job.outcomes, job.has_ended = job.outcomes or self._outcomes(hosts or self.hosts), True
        assert not self._harm, "\n".join([*self._harm, *job.said])
        return job

    def kills(self, operation: str, **variables) -> list[Moment]:
        """Runs it, and returns each moment at which it has changed a host or the cluster."""
        moments = self._moments = []
        self.run(operation, **variables)
        self._moments = None
        return moments

    def moment(self) -> Moment:
        step = self.record(next(iter(self.hosts))).get("step")
        return Moment(self._task, step, pickle.dumps((self.api.objects, self.hosts, self.clock.now)))

    def go_back_to(self, moment: Moment) -> None:
        """The job is gone with its run files, and its lock is still in the Lease."""
        self.api.objects, self.hosts, self.clock.now = pickle.loads(moment.state)
        self.absences = [[name, self.clock.now, None] for name in self.hosts if self.is_cordoned(name)]
        print(f"Killed in task: {moment.task}")

    def forget_jobs(self) -> None:
        """As on another controller, which cannot tell that they have ended."""
        self._jobs.clear()

    def _patch(self, monkeypatch) -> None:
        local = self.clock.local
        monkeypatch.setattr(task_client, "as_result", self._crashed)
        monkeypatch.setattr(ActionBase, "run", lambda *__: {})
        for module in _ACTIONS.values():
            monkeypatch.setattr(module, "Task", lambda action, *__: WorldTask(self, action.call))
        monkeypatch.setattr(RunFiles, "_folder", property(lambda __: local.job.folder, lambda *__: None), raising=False)
        monkeypatch.setattr(kubectl_host, "Host", lambda: self.api)
        for module in (admission, slots):
            monkeypatch.setattr(module, "this_job", lambda: local.job.name)
        monkeypatch.setattr(slots, "has_ended", lambda name: name in self._jobs and self._jobs[name].has_ended)
        monkeypatch.setattr(slots, "start_of_this_job", lambda: EPOCH + local.job.started)
        monkeypatch.setattr(Planner, "preparation", lambda *__: None)
        for module in (node_client, host_access):
            monkeypatch.setattr(module, "configure_containerd", lambda *_args, **_options: {"files": []})
        monkeypatch.setattr(handoff, "_plan", self._plan_handoff)

    def _changed(self) -> None:
        super()._changed()
        if self._moments is not None:
            self._moments.append(self.moment())

    def _crashed(self, error: Exception) -> dict:
        result = as_result(error)
        self._harm += [result["exception"]] if "exception" in result else []
        return result

    def _plan_handoff(self, context):
        due = [
            host
            for host, member in handoff.members_of(context)[0].items()
            if member.left_out_of_service or SHARING not in self.labels(host)
        ]
        node_work = {host: NodeWork(host, asdict(Change({SHARING: "mps"})), drain=True) for host in due}
        return Plan([f"Change Node {host}" for host in due], node_work=node_work), None

    def _outcomes(self, hosts) -> dict[str, Outcome]:
        return {host: RunFiles().find(Outcome, host) or Outcome() for host in hosts}

    def _perform(self, call: Call) -> dict:
        job, host = self.clock.local.job, self.hosts[call.variables["inventory_hostname"]]
        self._task, result = call.name, None
        job.tasks.append((host.name, call.args.get("cluster") or call.args.get("node") or call.name))
        steps = (call.name, call.args.get("cluster"), call.args.get("node"))
        for trigger in [each for each in self._triggers if each[0] in steps and each[1] in (None, host.name)][:1]:
            self._triggers.remove(trigger)
            result = trigger[2]()
        if call.action == "private_report":
            job.outcomes = self._outcomes(call.variables["ansible_play_hosts_all"])
        if result is None and call.action in _ACTIONS:
            action = object.__new__(_ACTIONS[call.action].ActionModule)
            action.call = call
            result = action.run(None, call.variables)
        elif result is None:
            result = self._module(call, host) if host.is_up else {"unreachable": True, "msg": "No route to host"}
        job.artifacts |= result.get("ansible_stats", {}).get("data", {})
        job.errors += [result["msg"]] if result.get("failed") else []
        return json.loads(json.dumps(result))

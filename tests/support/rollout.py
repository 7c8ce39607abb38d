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
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import lease, marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.holders import Holders
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.preflight import Preflight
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

from . import api_server
from .api_server import GPU, READY
from .clock import EPOCH, Clock
from .handoff import ADOPTED
from .interpreter import Call, Interpreter
from .model_host import CARDS, VERSIONS, ModelHost
from .rollout_task import WorldTask
from .stateful_api import StatefulApi

DEPLOY = marks.DEPLOY
SHARING = "nvidia.com/device-plugin.config"
ETCD = {"node-role.kubernetes.io/control-plane": ""}
_OPERANDS = {
    "driver": "nvidia-driver-daemonset",
    "container-toolkit": "nvidia-container-toolkit-daemonset",
    "device-plugin": "nvidia-device-plugin-daemonset",
    "operator-validator": "nvidia-operator-validator",
}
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


class World:
    """Each host has a Node of the same name. A run fails the test if it does harm or meets a crash."""

    def __init__(self, monkeypatch, folder: Path) -> None:
        self.api = StatefulApi(monkeypatch)
        self.api.written = self._changed
        # Alone in its cluster, a node would be uncordoned before its health is known.
        self.api.objects += [*_operator(), api_server.node("without-gpus", **{GPU: "0"})]
        self.clock = Clock(monkeypatch, self._catch_up)
        self.hosts: dict[str, ModelHost] = {}
        # When each Node was cordoned, and when it was back.
        self.absences: list[list] = []
        self.most_out = 0
        # Whether kubectl runs on the controller, or else behind module private_cluster.
        self.in_process = True
        self._folder, self._jobs, self._harm = folder, {}, []
        self._numbers, self._triggers, self._timers = itertools.count(), [], []
        self._moments: list[Moment] | None = None
        self._task, self._second = "", 0
        self._patch(monkeypatch)

    def add(self, name: str, labels=BESIDE_OPERATOR, **state) -> ModelHost:
        self.hosts[name] = host = ModelHost(name, **state)
        node = api_server.node(name, labels)
        node["metadata"] |= {"annotations": {}, "resourceVersion": "1"}
        node["spec"] = {}
        self.api.objects.append(node)
        if marks.STANDALONE in labels and not self.api.named("daemonset", "nvidia-device-plugin"):
            self.api.objects.append(_daemon_set("nvidia-device-plugin", marks.STANDALONE, "kube-system"))
        self._reconcile()
        return host

    def add_job_pod(self, name: str, on: str, ends_after: float | None = None) -> dict:
        pod = api_server.pod(name, on, wants={GPU: "1"}, restartPolicy="Never")
        pod["metadata"]["ownerReferences"][0]["kind"] = "Job"
        self.api.objects.append(pod)
        if ends_after is not None:
            self.after(ends_after, lambda: pod["status"].update(phase="Succeeded"))
        return pod

    def node(self, name: str) -> dict:
        return self.api.named("node", name)

    def labels(self, name: str) -> dict:
        return dict(self.node(name)["metadata"]["labels"])

    def annotations(self, name: str) -> dict:
        return self.node(name)["metadata"]["annotations"]

    def is_cordoned(self, name: str) -> bool:
        return bool(self.node(name)["spec"].get("unschedulable"))

    def is_tainted(self, name: str) -> bool:
        return marks.TAINT in self.node(name)["spec"].get("taints", [])

    def record(self, name: str) -> dict:
        return json.loads(self.annotations(name).get(marks.RECORD, "{}"))

    def cordon(self, name: str, *, on: bool = True) -> None:
        """As an administrator does."""
        self.api.merge(name, {"spec": {"unschedulable": on or None}}, "kubectl")

    @property
    def locks(self) -> dict:
        found = self.api.named("lease", lease.NAME)
        return json.loads(found["metadata"]["annotations"][lease.SLOTS])["claims"] if found else {}

    def before(self, step: str, event, host: str | None = None) -> None:
        """Once, before the task that has this name or step. What `event` returns stands for the task's result."""
        self._triggers.append((step, host, event))

    def fail_at(self, step: str, host: str | None = None) -> None:
        self.before(step, lambda: {"failed": True, "msg": f"An invented fault at {step}."}, host)

    def after(self, seconds: float, event) -> None:
        self._timers.append((self.clock.now + seconds, event))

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

    def _module(self, call: Call, host: ModelHost) -> dict:
        """A task that is not one of the actions."""
        if call.action == "private_reboot":
            self._reboot(host)
        elif call.action == "private_shell_change":
            for each in call.args["changes"][0]["operations"]:
                self.shell(host, *each["words"])
        elif call.action == "private_runtime" and call.args["operation"] == "restart":
            self._require(host, "restart", is_locked=True)
            host.restarts, host.has_handler = host.restarts + 1, True
            self._changed()
        elif call.action == "copy":
            self.shell(host, "write", call.args["dest"], call.args["content"])
        elif call.action == "debug":
            self.clock.local.job.said.append(call.args["msg"])
        else:
            assert call.action in ("nvidia_pci_facts", "file"), (call.name, call.args)
        return {"changed": True}

    def _reboot(self, host: ModelHost) -> None:
        self._require(host, "reboot", is_locked=True, is_drained=True, is_paused=self._is_migrating(host))
        host.is_up = False
        self._reconcile()
        self.clock.sleep(host.reboot_seconds)
        host.is_up, host.reboots, host.loaded, host.services = True, host.reboots + 1, host.packages, True
        host.has_handler, host.serves_from = True, self.clock.now + host.plugin_seconds
        host.files = {path: text for path, text in host.files.items() if not path.startswith("/run/")}
        self._changed()

    def _is_migrating(self, host: ModelHost) -> bool:
        """From step verify on, the GPU stack is back."""
        return marks.step_of(self.annotations(host.name)) not in (None, "verify", "done")

    def shell(self, host: ModelHost, verb: str, path: str, text: str = "") -> None:
        assert verb in ("write", "remove"), verb
        host.files.pop(path, None)
        host.files.update({path: text} if verb == "write" else {})
        self._changed()

    def operate(self, host: ModelHost, operation: str, arguments: dict) -> dict:
        """What modules private_packages and private_driver do."""
        if operation == "preview":
            return {"preview": asdict(host.archive().packages(**arguments))}
        if operation == "preflight":
            return {"preflight": asdict(Preflight([], [], True, False, Holders([], [], [])))}
        if operation in ("remove_driver", "upgrade", "reinstall", "remove_toolkit", "restore_runtime"):
            self._require(host, operation, is_locked=True, is_drained=True, is_paused=True)
        if operation == "save":
            host.files[paths.MIGRATION] = arguments["record"]
        elif operation in ("stop_holders", "start_holders"):
            self._require(host, operation, is_drained=operation == "stop_holders")
            host.services = operation == "start_holders"
        elif operation in ("remove_driver", "upgrade"):
            host.packages = "new" if operation == "upgrade" else None
        elif operation == "reinstall":
            host.packages, host.toolkit = "old", "host"
            assert VERSIONS["old"] in str(arguments["packages"])
        elif operation == "remove_toolkit":
            host.toolkit = None
        elif operation == "settle":
            _settle(host.files, **arguments)
        else:
            assert operation in ("check_reinstall", "fetch", "restore_runtime", "generate_cdi"), operation
            return {"waited": 0, "restored": True}
        self._changed()
        return {"waited": 0, "holders": asdict(Holders([], [], []))}

    def _require(self, host, what, *, is_locked=False, is_drained=False, is_paused=False) -> None:
        name, pods = host.name, self.api.pods_on(host.name)
        faults = {
            "without the lock": is_locked and self.locks.get(name, {}).get("job") != self.clock.local.job.name,
            "in service": is_drained and not self.is_cordoned(name),
            "under running pods": is_drained and any(each["metadata"]["namespace"] == "ml" for each in pods),
            "without the taint": is_paused and not self.is_tainted(name),
            "under the GPU stack": is_paused and any("app" in each["metadata"]["labels"] for each in pods),
            "with no way back": is_paused and paths.MIGRATION not in host.files,
        }
        self._harm += [f"{name}: {what} {fault}" for fault, found in faults.items() if found]

    def _catch_up(self) -> None:
        for timer in [each for each in self._timers if each[0] <= self.clock.now]:
            self._timers.remove(timer)
            timer[1]()
        if int(self.clock.now) != self._second:
            self._second = int(self.clock.now)
            self._reconcile()

    def _changed(self) -> None:
        self._reconcile()
        for name in self.hosts:
            absence = next((each for each in self.absences if each[0] == name and each[2] is None), None)
            if self.is_cordoned(name) and not absence:
                self.absences.append([name, self.clock.now, None])
            elif absence and not self.is_cordoned(name):
                absence[2] = self.clock.now
                if self.node(name)["status"]["allocatable"][GPU] == "0" and not self.is_tainted(name):
                    self._harm += [f"{name}: in service without GPUs"] if self.hosts[name].has_handler else []
        self.most_out = max(self.most_out, sum(each[2] is None for each in self.absences))
        if self._moments is not None:
            self._moments.append(self.moment())

    def _reconcile(self) -> None:
        """The kubelet, the operator, and the controllers of DaemonSets and of one Deployment."""
        sets, pods = (
            self.api.of_kind("daemonsets"),
            {each["metadata"]["name"]: each for each in self.api.of_kind("pods")},
        )
        for node in (each for each in self.api.of_kind("nodes") if each["metadata"]["name"] in self.hosts):
            name, labels = node["metadata"]["name"], node["metadata"]["labels"]
            host = self.hosts[name]
            for operand in _OPERANDS if labels.get(f"{DEPLOY}operands") != "false" else ():
                labels.setdefault(f"{DEPLOY}{operand}", "true")
            wanted = [
                each for each in sets if each["spec"]["template"]["spec"]["nodeSelector"].items() <= labels.items()
            ]
            apps = [each["metadata"]["name"] for each in wanted]
            if _OPERANDS["driver"] in apps:
                is_bare = (host.packages, host.toolkit) == (None, None) and host.loaded in (None, "operator")
                self._harm += [] if is_bare else [f"{name}: the operator's driver meets the host's"]
                host.loaded = "operator"
            elif host.loaded == "operator":
                host.loaded = None
            works = host.loaded == (host.packages or "operator") and self.clock.now >= host.serves_from
            for each in sets:
                pod = pods.get(f"{each['metadata']['name']}-{name}")
                if each["metadata"]["name"] in apps and not pod:
                    self.api.objects.append(pod := _daemon_pod(each, name))
                elif each["metadata"]["name"] not in apps and pod:
                    self.api.objects.remove(pod)
                if pod:
                    pod["status"]["conditions"] = READY if works else []
            if f"web-{name}" not in pods and not (node["spec"].get("unschedulable") or node["spec"].get("taints")):
                self.api.objects.append(api_server.pod(f"web-{name}", name))
            offers = works and any("device-plugin" in app for app in apps)
            node["status"]["allocatable"][GPU] = str(len(CARDS) * offers)
            node["status"]["conditions"] = READY if host.is_up else []
            node["status"]["nodeInfo"] = {"bootID": host.boot_id, "machineID": f"machine-{name}"}


def _settle(files: dict, direction: str, record: str) -> None:
    was_saved = files.pop(paths.MIGRATION, None)
    if direction == "rollback":
        files.pop(paths.UPGRADED, None)
    elif direction == "migrate" or was_saved:
        files[paths.MIGRATION if direction == "migrate" else paths.UPGRADED] = record


def _operator() -> list[dict]:
    spec = {"template": {"spec": {"containers": [{"name": "gpu-operator", "image": "example/gpu-operator"}]}}}
    metadata = {"name": "gpu-operator", "namespace": "gpu-operator", "labels": {"app.kubernetes.io/version": "v26.7.0"}}
    return [
        {"kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"}, "spec": {}},
        {"kind": "Deployment", "metadata": metadata, "spec": spec},
        *(_daemon_set(name, f"{DEPLOY}{operand}", "gpu-operator") for operand, name in _OPERANDS.items()),
    ]


def _daemon_set(name: str, label: str, namespace: str) -> dict:
    image = "nvcr.io/nvidia/k8s-device-plugin" if "device-plugin" in name else f"example/{name}"
    spec = {"nodeSelector": {label: "true"}, "containers": [{"name": "main", "image": image}]}
    owners = [{"kind": "ClusterPolicy"}] if namespace == "gpu-operator" else []
    return {
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": namespace, "ownerReferences": owners},
        "spec": {"template": {"spec": {**spec, "tolerations": [{"operator": "Exists"}]}}},
    }


def _daemon_pod(daemon_set: dict, node: str) -> dict:
    metadata, spec = daemon_set["metadata"], daemon_set["spec"]["template"]["spec"]
    pod = api_server.pod(f"{metadata['name']}-{node}", node, metadata["namespace"], {"app": metadata["name"]}, **spec)
    pod["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": metadata["name"], "controller": True}]
    return pod

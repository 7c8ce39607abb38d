"""Plan for an invented machine, against an invented archive."""

import json
from dataclasses import replace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.effective import (
    ContainerdConfig,
    CriSettings,
    Handler,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import Node, as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change, Preview, Simulation
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import CriStatus
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.detect import Runtime
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.decode import decode
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.node import Plan, Progress, Run, plan_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from .machine import Machine

DRIVER, TOOLKIT = ["host_driver"], ["container_toolkit"]
CONFIG = "/etc/containerd/config.toml"
RUNC = CriSettings({"runc": Handler("", "io.containerd.runc.v2", True, "")}, "runc", False)


def with_handler(binary="/usr/bin/nvidia-container-runtime") -> CriSettings:
    return CriSettings({**RUNC.handlers, "nvidia": Handler(binary, "io.containerd.runc.v2", True, "")}, "runc", True)


class Archive:
    """Answers the planner's questions as apt would: a package brings those that it depends on, or is unknown."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.versions: dict[str, list[str]] = {}
        self.depends: dict[str, tuple[str, ...]] = {}
        self.listing = ""
        self.holders = []
        self.also_purged: list[str] = []
        self.details = None
        self.priorities: dict[str, dict[str, int]] = {}
        self.asked = 0

    def offer(self, *names: str, version: str = "1", depends: tuple[str, ...] = ()) -> None:
        for name in names:
            self.versions.setdefault(name, []).insert(0, version)
            self.depends[name] = depends

    def offer_toolkit(self, *versions: str) -> None:
        for version in versions:
            self.offer(*TOOLKIT_PACKAGES, version=version)

    def packages(self, *, transactions=(), versions_of=(), **_sources) -> Preview:
        self.asked += 1
        versions = {name: self.versions.get(name, []) for name in versions_of}
        simulations = [self._simulate(*transaction) for transaction in transactions]
        return Preview(simulations, versions, self.listing, priorities=self.priorities)

    def containerd_files(self, options) -> list[str]:
        self.asked += 1
        return [options["path"]]

    def gpu_details(self, timeout):
        self.asked += 1
        return self.details

    def check_rke2_path(self, service) -> None:
        self.asked += 1

    def gpu_holders(self):
        self.asked += 1
        return self.holders

    def _simulate(self, verb: str, *requests: str) -> Simulation:
        if verb == "purge":
            return Simulation([Change(name, "1", None) for name in (*requests, *self.also_purged)])
        changes, queue = {}, list(requests)
        for request in queue:
            name, __, version = request.partition("=")
            if name not in self.versions or (version and version not in self.versions[name]):
                return Simulation([], f"E: Unable to locate package {request}")
            old = self.machine.packages.get(name, (None, None))[1]
            if old != (new := version or self.versions[name][0]):
                changes[name] = Change(name, old, new)
                queue += self.depends[name]
        return Simulation(list(changes.values()))


def plan(archive: Archive, roles, *, loaded=None, configured=None, progress=None, run=None, **variables) -> Plan:
    """`loaded` is what a running runtime has, and `configured` what plain containerd's files say."""
    node = decode(Node, json.loads(json.dumps(as_facts(observe_node(archive.machine, 30)))))
    runtime = node.runtime
    if configured:
        config = ContainerdConfig("1.7.24", 2, "", False, configured, [])
        runtime = Runtime(
            "containerd", runtime.socket, runtime.cri, "containerd", "/usr/bin/containerd", CONFIG, config
        )
    if loaded:
        runtime = replace(runtime, cri=loaded if isinstance(loaded, CriStatus) else CriStatus(77, True, "", loaded))
    node = replace(node, runtime=runtime, system=replace(node.system, as_root=variables.pop("as_root", True)))
    builder = PlanBuilder(node, read_settings(variables), archive)
    return plan_node(builder, progress or Progress(roles), run or Run(lambda variable: f"again -e {variable}=true"))


def steps(planned: Plan) -> dict:
    return {step.name: step.details for step in planned.now}


def codes(planned: Plan) -> list[str]:
    return [finding.code for finding in planned.findings if finding.severity != "info"]


def refusal(planned: Plan, code: str) -> str:
    """The refusal's text, having checked that it is the only error and that nothing would change."""
    errors = [finding for finding in planned.findings if finding.severity == "error"]
    assert ([error.code for error in errors], planned.now, planned.later) == ([code], [], [])
    return str(errors[0])

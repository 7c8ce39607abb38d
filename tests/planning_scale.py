"""`make bench PARTS=planning`: how the planners' time grows with an invented fleet. It needs no lab."""

import gc
import time
from collections.abc import Callable
from dataclasses import replace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.drain_check import Needs, drain_checks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.gpu_pods import GpuPod
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.losses import DrainRules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand, Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.env_file import parse_env
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.tree import ConfigFile
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import System
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.surroundings import Surroundings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._containerd.document import Document
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._containerd.layout import Layout
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.proof import prove
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_json import build_report
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_merge import merge_reports
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import AuditSettings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from tests.support import api_server
from tests.support.audit import ServedFleet
from tests.support.handoff import CONTAINERD, FROM_OPERATOR, Fleet
from tests.support.running_operator import STATE, OperatedFleet
from tests.support.transition import LiveFleet, ModelNode

SIZES, TARGET, ROUNDS = (500, 5000), 12, 5
# Each builds its input, and returns the work to time. That returns how many of the `size` things it has dealt with.
CASES: dict[str, Callable[[int], Callable[[], int]]] = {}


def case(build):
    CASES[build.__name__.replace("_", " ")] = build
    return build


def hosts(size):
    return [f"gpu{number:05}" for number in range(size)]


@case
def first_handoff_of_a_mixed_fleet(size):
    fleet = Fleet()
    for number, host in enumerate(hosts(size)):
        fleet.add(host, **(FROM_OPERATOR if number % 2 else {}))
    return lambda: len(fleet.plan().changes)


@case
def first_handoff_on_CRIO(size):
    fleet = Fleet()
    for host in hosts(size):
        fleet.add(host, runtime=replace(CONTAINERD, kind="crio"), **FROM_OPERATOR)
    return lambda: len(fleet.plan(taints=["dedicated=gpu:NoSchedule"]).node_work)


def operated(size, systems=(("ubuntu", "24.04"),), **variables):
    fleet = OperatedFleet()
    for number, host in enumerate(hosts(size)):
        fleet.operated(host, systems[number % len(systems)]).allocatable["nvidia.com/gpu"] = 1
    fleet.install(driver_version="580.126.20", **variables)
    return fleet


@case
def handoff_of_a_new_driver(size):
    fleet = operated(size, (("ubuntu", "24.04"), ("ubuntu", "22.04")))
    return lambda: len(fleet.plan(driver_version="595.91.07").watch.nodes["driver"])


@case
def handoff_after_failed_upgrades(size):
    fleet = operated(size)
    for number, node in enumerate(fleet.state.nodes):
        node.labels[STATE] = "upgrade-failed" if number % 2 else "upgrade-required"
    return lambda: len(fleet.plan(driver_version="595.91.07").watch.nodes["driver"])


@case
def verify_during_an_upgrade(size):
    fleet, (stack, __, desired) = operated(size), read_handoff_settings({})
    for node in fleet.state.nodes:
        node.labels[STATE] = "upgrade-required"
    return lambda: len(prove(fleet.members, fleet, stack, desired, run_pods=False))


def live(size):
    fleet = LiveFleet()
    fleet.operator()
    for host in hosts(size):
        node = fleet.join(host, max_unavailable="10%")
        for app in ("nvidia-device-plugin-daemonset", "nvidia-operator-validator"):
            fleet.state.operands.append(Operand(node.name, f"gpu-operator/{app}-{host}", app, True, ""))
    return fleet


@case
def migrate(size):
    fleet = live(size)
    return lambda: len(fleet.plan().node_plans)


@case
def rollback(size):
    model, fleet = live(1), live(size)
    for each in (model, fleet):
        each.operator(driver=True, toolkit=True)
    ModelNode(model, hosts(1)[0]).run("migrate")
    (migrated,), (state,) = model.state.nodes, model.candidates.values()
    for node, (host, candidate) in zip(fleet.state.nodes, fleet.candidates.items(), strict=True):
        node.labels.update(migrated.labels)
        node.annotations[marks.RECORD] = migrated.annotations[marks.RECORD]
        fleet.candidates[host] = replace(candidate, driver_owner="operator", stored=state.stored, baseline=None)
    return lambda: len(fleet.plan("rollback").node_plans)


class Lists:
    """Stands where Kubectl does. The lists are by kind."""

    server_has_path = False

    def __init__(self, **lists) -> None:
        self._lists = lists

    def each(self, kind, *_args, **_options):
        return self._lists.get(kind, [])

    items = each


@case
def drain_checks_with_a_budget_for_each_node(size):
    names = hosts(size)
    pods = [api_server.pod(f"{name}-0", name, labels={"tier": "serving", "app": name}) for name in names]
    pods.append(api_server.pod("coredns-0", names[0], "kube-system", {"k8s-app": "kube-dns"}))
    budgets = [
        {"metadata": {"namespace": "ml", "name": name}, "spec": {"selector": {"matchLabels": {"app": name}}}}
        for name in names
    ]
    kubectl = Lists(nodes=[api_server.node(name) for name in names], pods=pods, poddisruptionbudgets=budgets)
    rules = dict.fromkeys(names, DrainRules(False, False))
    return lambda: len(drain_checks(kubectl, rules, Needs(operators_driver=True, new_operator={})))


@case
def audit_with_as_many_pending_pods(size):
    fleet, query = ServedFleet(), AuditSettings().selection()
    fleet.change(policy=Policy(False, False, "single", False, cdi=False))
    for host in hosts(size):
        # Clones of one image.
        node = fleet.serve(host, system=System("ubuntu", "24.04", f"boot-{host}", "one", True))
        fleet.state.nodes[-1] = replace(node, machine_id="one")
    pods = [GpuPod(f"ml/job-{number}", "", "", 1, False) for number in range(size)]
    return lambda: len(build_report(fleet.examined, Surroundings(fleet.state, pods), query, "")["nodes"])


@case
def merge_of_ten_slices(size):
    slices, query = {}, AuditSettings().selection()
    for number in range(10):
        fleet = ServedFleet()
        for host in hosts(size)[number::10]:
            fleet.serve(host)
        slices[f"{number}/report.json"] = build_report(fleet.examined, None, query, "2027-01-09T05:00:00Z")
    return lambda: len(merge_reports(slices, query)["nodes"])


@case
def containerd_imports(size):
    files = [ConfigFile(f"/conf.d/{name}.toml", f"version = 2\n[plugins.{name}]\na = 1\n") for name in hosts(size)]
    return lambda: len(Layout([Document(file) for file in files], 3).sources)


@case
def hundreds_of_blanks_in_an_env_file(size):
    text = f"A=x{' ' * 100 * size}y\n"
    return lambda: parse_env(text)["A"].count(" ") // 100


def seconds(work: Callable[[], int], size: int, runs: int) -> float:
    """Of CPU time for one run. The input is kept from the garbage collector, whose walks over it are not planning."""
    gc.collect()
    gc.freeze()
    started = time.process_time()
    done = [work() for __ in range(runs)]
    spent = time.process_time() - started
    gc.unfreeze()
    assert done == [size] * runs, f"only {done[0]} of {size} were planned"
    return spent / runs


def measure_planning() -> bool:
    """The sizes alternate, and take equally long, since a shared machine's speed drifts."""
    print(f"CPU time at {SIZES[0]} and {SIZES[1]}, the least of {ROUNDS} rounds. Target: {TARGET} times")
    met = []
    for name, build in CASES.items():
        works = {size: build(size) for size in SIZES}
        rounds = [[seconds(work, size, SIZES[-1] // size) for size, work in works.items()] for __ in range(ROUNDS)]
        few, many = map(min, zip(*rounds, strict=True))
        print(f"{name:42} {few:6.3f} s {many:6.3f} s  {many / few:4.1f} times", flush=True)
        met.append(many / few <= TARGET)
    return all(met)

"""Plan a handoff for an invented fleet and cluster."""

import json
from dataclasses import replace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.helm import Release, ReleaseChange
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Cluster, Component, KubeNode
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.codes.handoff import HELM_FAILED
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.details import Details, GpuDetails
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import System
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.cluster_policy import known_defaults
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import Member, RuntimeFacts
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.plan import Request, plan_handoff
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from .machine import A100

ADOPTED = {"feature.node.kubernetes.io/pci-10de.present": "true", "nvidia.com/gpu.present": "true"}
CONTAINERD = RuntimeFacts(
    "containerd", "/run/containerd/containerd.sock", "/etc/containerd/config.toml", "1.7.24", 2, True, True
)
FROM_OPERATOR = {"driver": "operator", "toolkit": "none", "driver_version": None, "details": None}


def details(**instances: int) -> Details:
    profiles = {name.removeprefix("_").replace("_", "."): count for name, count in instances.items()}
    return Details("13.0", [GpuDetails(40960, bool(profiles), bool(profiles), profiles)], False)


class Fleet:
    """Also stands where ClusterClient does."""

    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.state = Cluster("v1.34.3", [], [], [], [], None, False, {}, [])
        self.release_found: Release | None = None
        self.installed_values = None
        self.values = self.version = None
        self.objects: list[dict] = []
        self.holders: list = []
        self.offending: list = []
        # Where the chart names others than the tables.
        self.chart_images: dict[str, str] = {}
        self.can_read_chart = True

    def add(self, host: str, os=("ubuntu", "24.04"), labels=(), **facts) -> KubeNode:
        plain = Member(
            system=System(*os, f"boot-{host}", f"machine-{host}", True),
            kernel="6.8.0-45-generic",
            in_cluster=True,
            has_cards=True,
            device_ids=[A100],
            driver="host",
            toolkit="host",
            driver_files_on_host=True,
            driver_version="580.95.05",
            driver_fault=None,
            details=details(),
            runtime=CONTAINERD,
            mig_layout=None,
            sharing=None,
            workload=None,
            cuda_version=None,
            allow_restart=True,
            left_out_of_service=False,
            stack_settings={},
            strict_devices=True,
        )
        self.members[host] = replace(plain, **facts)
        identity = (f"node-{host}", f"boot-{host}", f"machine-{host}")
        node = KubeNode(*identity, True, dict(labels), {}, [], {}, [], uid=f"uid-{host}")
        self.state.nodes.append(node)
        return node

    def runs(
        self, role, namespace="gpu-operator", release="gpu-operator", owner=None, labels=(), tolerations=()
    ) -> None:
        helm = {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": namespace} if release else {}
        marks = {"app.kubernetes.io/instance": release or "", **dict(labels)}
        self.state.components.append(
            Component(role, namespace, role, marks, helm, [owner] if owner else [], list(tolerations))
        )

    def has_release(self, version="v26.7.0", status="deployed", last_good=1, **state) -> None:
        self.release_found = Release(status, version, True, last_good)
        self.runs("operator")
        self.state = replace(self.state, **state)

    def plan(self, failed=(), **variables):
        return self.planned(failed, **variables)[0]

    def planned(self, failed=(), **variables):
        """The plan and its delivery."""
        desired = read_handoff_settings({f"operator_handoff_{name}": value for name, value in variables.items()})[0]
        return plan_handoff(Request(self.members, failed, desired, lambda name: f"again -e {name}=true"), self)

    def apply(self, plan, node_work=False) -> None:
        """What helm and the relabelling module would leave."""
        changes = {work.node: work.change for work in plan.node_work.values()} if node_work else plan.changes
        self.installed_values = self.values
        for node in self.state.nodes:
            change = changes.get(node.name, {})
            for target, updates in (
                (node.labels, change.get("labels", {})),
                (node.annotations, change.get("annotations", {})),
            ):
                target.update(updates)
                for key in [key for key, value in updates.items() if value is None]:
                    del target[key]
            node.taints[:] = [each for each in node.taints if each not in change.get("remove_taints", [])] + change.get(
                "add_taints", []
            )

    def cluster(self):
        return self.state

    def release(self, source):
        return self.release_found, None

    def ensure_release(self, source, version, values, timeout, capabilities, add=False):
        self.capabilities = capabilities
        self.version, self.values = version, json.loads(json.dumps(values))
        before = self.installed_values or {}
        keys = sorted(key for key in {*before, *self.values} if before.get(key) != self.values.get(key))
        return ReleaseChange(self.values != self.installed_values, "...", keys)

    def chart_defaults(self, source, version):
        if not self.can_read_chart:
            raise HELM_FAILED.refusal("`helm show` failed: invented", "")
        return known_defaults(version, self.chart_images)

    def gpu_holders(self, awaited):
        self.awaited = awaited
        return self.holders

    def offenders(self, exempt):
        return [pod for pod in self.offending if pod.namespace not in exempt]

    def ensure_objects(self, wanted, unwanted=()):
        self.objects = list(wanted)
        return []

    def require_rights(self, rights):
        self.rights = rights

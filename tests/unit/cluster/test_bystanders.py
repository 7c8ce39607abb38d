"""Which DaemonSets allocate GPUs. All are invented, in the shapes of their projects' manifests."""

from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks, requests
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff import cdi_hook, serving
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.context import Context
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.api_objects import node, observe
from tests.support.audit import ServedFleet, codes
from tests.support.handoff import Fleet
from tests.support.transition import SERVED, LiveFleet

PLUGIN_IMAGE, DRA_IMAGE = "nvcr.io/nvidia/k8s-device-plugin:1", "registry.example/dra-driver-nvidia-gpu:1"
SOCKETS = {"volumeMounts": [{"mountPath": "/var/lib/kubelet/device-plugins"}]}
ONE_GPU = {"nvidia.com/gpu": 1}


def container(name, image, *command, **more):
    return {"name": name, "image": image, **({"command": list(command)} if command else {}), **more}


def daemon_set(name, *containers, **pod):
    spec = {"template": {"spec": {"containers": list(containers), **pod}}}
    return {"kind": "DaemonSet", "metadata": {"namespace": "y", "name": name}, "spec": spec}


def requiring(*terms):
    keyed = [
        {"matchExpressions": [dict(zip(("key", "operator", "values"), each, strict=False)) for each in term]}
        for term in terms
    ]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": keyed}}}
    }


PLUGIN = container("nvidia-device-plugin-ctr", PLUGIN_IMAGE, "nvidia-device-plugin", **SOCKETS)
SIDECAR = container("nvidia-device-plugin-sidecar", PLUGIN_IMAGE, "config-manager")
MPS = container("mps-control-daemon-ctr", PLUGIN_IMAGE, "mps-control-daemon")
GPUS = container("gpus", DRA_IMAGE, "bash", "-c", args=["# Start it.\ngpu-kubelet-plugin -v 4"])
DOMAINS = container("compute-domains", DRA_IMAGE, "bash", "-c", args=["compute-domain-kubelet-plugin -v 4"])
PROVIDERS = container("nvidia-gpu-device-plugin", "cloud.example/plugin@sha256:1", "/usr/bin/nvidia-gpu-device-plugin")
TURNED_OFF = requiring([("cloud.example/accelerator", "Exists"), ("cloud.example/no-plugin", "NotIn", ["true"])])
LABELS = {**SERVED, "cloud.example/accelerator": "a100", "cloud.example/no-plugin": "true", "pool": "7"}
SRIOV = container("kube-sriovdp", "nvcr.io/nvidia/mellanox/sriov-network-device-plugin:1", **SOCKETS)
BYSTANDERS = {
    "sriov": daemon_set("nvidia-sriov-device-plugin", SRIOV),
    "plain name": daemon_set("x", {**SRIOV, "name": "device-plugin"}),
    "rdma": daemon_set("x", container("dp", "nvcr.io/nvidia/mellanox/k8s-rdma-shared-dev-plugin:1", **SOCKETS)),
    "unheard of": daemon_set("x", container("nvidia-dpu-device-plugin", "nvcr.io/nvidia/doca/dpu-device-plugin:1")),
    "dra for nics": daemon_set("x", container("plugin", "nvcr.io/nvidia/mellanox/dra-driver-sriov:1")),
    "vms": daemon_set("x", container("dp", "nvcr.io/nvidia/kubevirt-gpu-device-plugin:1", **SOCKETS)),
    "another vendor": daemon_set("gpu-device-plugin", container("dp", "x.example/rocm/k8s-device-plugin:1", **SOCKETS)),
    "image puller": daemon_set("x", container("pull", PLUGIN_IMAGE, "sh", "-c", "echo nvidia-device-plugin; sleep 9")),
    "named like mps": daemon_set("mps-control-logs", container("logs", "tools.example/tail:1")),
    "compute domains": daemon_set("x", DOMAINS),
    "turned off": daemon_set("x", PROVIDERS, **TURNED_OFF),
    "on other nodes": daemon_set("x", PLUGIN, nodeSelector={"pool": "storage"}),
}
EACH_BYSTANDER = pytest.mark.parametrize("bystander", BYSTANDERS.values(), ids=BYSTANDERS)


@pytest.fixture
def meet(machine):
    def run(fleet, *items, labels=LABELS, **options):
        nodes = [node("a", labels, ONE_GPU), node("storage", {"pool": "storage"})]
        seen, known = observe(machine, list(items), nodes, **options), fleet.state
        known.nodes[:] = seen.nodes
        for part in ("components", "daemon_sets", "operands", "compute_domains"):
            getattr(known, part).extend(getattr(seen, part))
        return fleet

    return run


def prepared():
    fleet = Fleet()
    fleet.add("a")
    return fleet


def live(*, operator):
    fleet = LiveFleet()
    fleet.join("a")
    if operator:
        fleet.operator()
    return fleet


@pytest.mark.parametrize(
    ("containers", "role", "certain"),
    [
        ([SIDECAR, PLUGIN], "device_plugin", True),
        ([container("main", "nvcr.io/nvidia/k8s-device-plugin@sha256:1")], "device_plugin", True),
        (
            [container("dp", "mirror.example:5000/k8s-device-plugin", "/bin/sh", "-c", "exec nvidia-device-plugin")],
            "device_plugin",
            True,
        ),
        (
            [container("nvidia-device-plugin", PLUGIN_IMAGE, "/bin/sh", "-c", args=["/start.sh"])],
            "device_plugin",
            False,
        ),
        ([container("main", PLUGIN_IMAGE, "/start.sh", **SOCKETS)], "device_plugin", False),
        ([PROVIDERS], "device_plugin", False),
        (
            [
                container(
                    "fork", "x.example/vgpu:1", env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}], **SOCKETS
                )
            ],
            "device_plugin",
            False,
        ),
        ([SIDECAR, MPS], "mps", True),
        ([DOMAINS, GPUS], "dra", True),
        ([container("worker", "registry.k8s.io/nfd/node-feature-discovery:1", "nfd-worker")], "nfd", True),
    ],
)
def test_a_component_is_known_by_what_it_runs(machine, containers, role, certain):
    (found,) = observe(machine, [daemon_set("x", *containers)]).components
    assert (found.role, found.certain) == (role, certain)


@pytest.mark.parametrize(
    "plugin",
    [
        {**PLUGIN, "image": "mirror.example/gpu/plugin:1"},
        container("nvidia-device-plugin-ctr", "mirror.example/nvcr.io-nvidia-k8s-device-plugin:1"),
        container("nvidia-device-plugin-ctr", "mirror.example/nvidia-device-plugin:1"),
        container("main", "mirror.example/nvidia_k8s-device-plugin:1"),
    ],
)
def test_nvidias_plugin_is_patched_under_a_mirrors_name_for_its_image(meet, plugin):
    assert meet(live(operator=False), daemon_set("x", plugin)).preparation().opt_outs.confine == ["y/x"]


@pytest.mark.parametrize(
    "theirs",
    [
        daemon_set("x", container("main", "mirror.example/dp:1", env=[{"name": "FAIL_ON_INIT_ERROR"}], **SOCKETS)),
        daemon_set("x", container("main", "mirror.example/k8s-device-plugin:1", **SOCKETS), runtimeClassName="nvidia"),
        daemon_set("nvidia-device-plugin", container("main", "mirror.example/k8s-device-plugin:1", **SOCKETS)),
        daemon_set("x", container("main", "mirror.example/nvidia/k8s-device-plugin-fips:1", **SOCKETS)),
        daemon_set("x", {**GPUS, "image": "mirror.example/dra:1", "env": [{"name": "NVIDIA_DRIVER_ROOT"}]}),
    ],
)
def test_an_allocator_whose_image_and_container_are_renamed_gets_no_second(meet, theirs):
    with pytest.raises(Refusal, match="only one allocator"):
        meet(prepared(), theirs).plan()


@pytest.mark.parametrize(
    "containers",
    [
        # HAMi's fork keeps the program's name.
        [container("device-plugin", "registry.example/projecthami/hami:1", "nvidia-device-plugin", **SOCKETS)],
        # The network plugin would leave the nodes together with NVIDIA's.
        [PLUGIN, SRIOV],
    ],
)
def test_a_daemon_set_that_runs_more_than_nvidias_plugin_is_not_patched(meet, containers):
    with pytest.raises(Refusal, match="y/theirs looks like a GPU device plugin"):
        meet(live(operator=False), daemon_set("theirs", *containers)).plan()


@EACH_BYSTANDER
@pytest.mark.parametrize("stack", ["operator", "device_plugin", "dra"])
def test_a_bystander_does_not_stop_a_handoff(meet, bystander, stack):
    fleet = prepared()
    fleet.state.api_versions.append("resource.k8s.io/v1")
    assert meet(fleet, bystander).plan(stack=stack).deliver


@EACH_BYSTANDER
def test_a_bystander_does_not_stop_a_migration(meet, bystander):
    plan = meet(live(operator=True), bystander).plan()
    assert (plan.refused, plan.moving) == ({}, ["a"])


@EACH_BYSTANDER
def test_a_migration_patches_the_plugin_and_no_bystander(meet, bystander):
    mps = daemon_set("sharing", MPS, nodeSelector={"nvidia.com/mps.capable": "true"})
    fleet = meet(live(operator=False), daemon_set("plugin", PLUGIN), mps, bystander)
    assert fleet.preparation().opt_outs.confine == ["y/plugin", "y/sharing"]


def test_a_plugin_that_only_looks_like_nvidias_is_not_patched(meet):
    with pytest.raises(Refusal, match="y/theirs looks like a GPU device plugin"):
        meet(live(operator=False), daemon_set("theirs", PROVIDERS)).plan()
    by_hand = daemon_set("theirs", PROVIDERS, nodeSelector={marks.STANDALONE: "true"})
    fleet = meet(live(operator=False), by_hand, labels={**LABELS, marks.STANDALONE: "true"})
    assert (fleet.plan().moving, fleet.preparation().opt_outs.confine) == (["a"], [])


def test_a_daemon_set_can_be_ignored_by_name(meet):
    theirs = daemon_set("theirs", PROVIDERS)
    with pytest.raises(Refusal, match="gpufleet_ignored_daemonsets"):
        meet(prepared(), theirs, ignored=["z/theirs"]).plan()
    assert meet(prepared(), theirs, ignored=["y/theirs"]).plan().deliver


@pytest.mark.parametrize(
    ("placement", "conflicts"),
    [
        ({}, True),
        ({"nodeSelector": {"pool": "7"}}, True),
        ({"nodeSelector": {"pool": "7", "absent": "true"}}, False),
        # The operator and its NFD would bring these labels.
        ({"nodeSelector": {"nvidia.com/gpu.present": "true"}}, True),
        (requiring([("feature.node.kubernetes.io/pci-10de.present", "In", ["true"])]), True),
        (requiring([("absent", "Exists")], [("pool", "Gt", ["6"])]), True),
        (requiring([("pool", "Lt", ["7"])], []), False),
        (requiring([("absent", "DoesNotExist"), ("absent", "NotIn", ["x"])]), True),
        ({"nodeSelector": {"pool": "7"}, **requiring([("pool", "DoesNotExist")])}, False),
    ],
)
def test_a_plugin_conflicts_if_it_selects_a_gpu_node_or_is_about_to(meet, placement, conflicts):
    fleet = meet(prepared(), daemon_set("x", PLUGIN, **placement), labels={"pool": "7"})
    if conflicts:
        with pytest.raises(Refusal, match="only one allocator"):
            fleet.plan()
    else:
        assert fleet.plan().deliver


def test_a_plugin_that_is_turned_off_is_no_stack_and_does_not_hide_dra(meet):
    cluster = meet(prepared(), BYSTANDERS["turned off"]).state
    assert not serving.has_stack(cluster)
    cluster = meet(prepared(), BYSTANDERS["turned off"], daemon_set("dra", GPUS)).state
    assert serving.uses_dra(cluster, cluster.nodes[0])


@EACH_BYSTANDER
def test_the_audit_does_not_blame_a_bystander(meet, bystander):
    fleet = ServedFleet()
    fleet.serve("a")
    meet(fleet, bystander).state.nodes[0].taints.append({"key": "nvidia.com/gpu", "effect": "NoSchedule"})
    assert codes(fleet.report()["nodes"]["a"]) == []


def test_the_collections_own_daemon_set_is_no_bystander(machine):
    own = daemon_set(cdi_hook.NAME, container("idle", "tools.example/sh:1"), nodeSelector={cdi_hook.PLUGIN: "true"})
    assert cdi_hook.is_deployed(observe(machine, [own]))


def test_the_ignored_names_reach_the_read_as_typed(monkeypatch):
    monkeypatch.setattr(requests, "observe_cluster", observe_cluster := Mock())
    variables = {"gpufleet_ignored_daemonsets": "y/theirs, y/other"}
    task = Mock(vars={"inventory_hostname": "a"}, variables=lambda __: variables, local_environment=dict)
    looking = Context(task, Mock()).looking
    for client in (looking, looking.around("node-a")):
        client.cluster()
    assert [call.args[1] for call in observe_cluster.call_args_list] == [["y/theirs", "y/other"]] * 2
    with pytest.raises(Refusal, match="each namespace/name"):
        read_settings({"gpufleet_ignored_daemonsets": ["theirs"]})


def test_a_network_plugins_pod_is_no_operand_in_a_shared_namespace(machine):
    def pod(owner):
        owners = [{"kind": "DaemonSet", "name": owner, "controller": True}]
        metadata = {"namespace": "y", "name": f"{owner}-x", "ownerReferences": owners}
        return {"metadata": metadata, "spec": {"nodeName": "node-a", "containers": [PLUGIN]}}

    items = [daemon_set("nvidia-plugin", PLUGIN), BYSTANDERS["sriov"]]
    pods = map(pod, ["nvidia-plugin", "nvidia-sriov-device-plugin", "nvidia-driver-just-deleted"])
    operands = observe(machine, items, pods=pods).operands
    assert [each.app for each in operands] == ["nvidia-plugin", "nvidia-driver-just-deleted"]


@pytest.mark.parametrize(
    ("root", "in_domain", "awaited"),
    [("/", False, []), ("/", True, None), ("/run/nvidia/driver", True, ["y/domains"])],
)
def test_compute_domains_that_would_lose_the_driver_matter_only_in_an_nvlink_domain(meet, root, in_domain, awaited):
    domains = daemon_set("domains", {**DOMAINS, "env": [{"name": "NVIDIA_DRIVER_ROOT", "value": root}]})
    labels = {**LABELS, **({"nvidia.com/gpu.clique": "domain.1"} if in_domain else {})}
    fleet = meet(live(operator=True), domains, labels=labels)
    fleet.drain_check.daemon_sets.append("y/domains")
    plan = fleet.plan()
    if awaited is None:
        assert [each.code for each in plan.refused["a"]] == ["feature_lost"]
    else:
        assert plan.node_plans["a"].record.daemon_sets == awaited

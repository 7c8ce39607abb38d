"""The GPU Operator's values."""

from __future__ import annotations

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.value_tree import Values, environment, get
from .builder import Draft
from .config_maps import check_config_map, check_mig_configs_exist
from .driver import check_driver, derive_driver
from .host_paths import check_host_paths
from .images import section_image
from .mig import manager_config
from .sharing import check_sharing, derive_gfd, derive_sharing
from .text import to_yaml
from .toolkit import check_toolkit, derive_toolkit

# What only a ClusterPolicy deploys.
_NOT_IN_GPU_CLUSTER = (
    "ccManager cdi devicePlugin gfd kataManager kataSandboxDevicePlugin mig migManager nodeStatusExporter "
    "sandboxDevicePlugin sandboxWorkloads toolkit vfioManager vgpuDeviceManager vgpuManager"
)
_ONE_ALLOCATOR = "a node can have only one GPU allocator"


def derive_operator(draft: Draft) -> None:
    draft.switch("nfd.enabled", draft.wanted.nfd, "NFD")
    derive_driver(draft)
    if draft.wanted.kubelet_root and draft.version >= (26, 7):
        draft.set("hostPaths.kubeletRootDir", draft.wanted.kubelet_root)
        if draft.gpu_cluster:
            reason = "that is where the nodes' kubelet looks for plugins"
            draft.fix("hostPaths.kubeletRootDir", draft.wanted.kubelet_root, reason)
    if draft.wanted.metrics_csv:
        _own_config_map(draft, "dcgmExporter.config", "gpufleet-dcgm-metrics")
        draft.set("dcgmExporter.config.data", draft.wanted.metrics_csv)
    if draft.gpu_cluster:
        draft.switch("gpuCluster.deployCR", True, "GPU allocator")
        draft.fix("clusterPolicy.deployCR", False, _ONE_ALLOCATOR, codes.VALUES_COMPONENT_DOUBLED)
    else:
        _derive_cluster_policy(draft)


def check_operator(draft: Draft, values: Values) -> None:
    check_driver(draft, values)
    _check_validator(draft, values)
    _check_pci_labels(draft, values)
    check_host_paths(draft, values)
    check_config_map(draft, values, "dcgmExporter.config")
    if draft.gpu_cluster:
        _check_gpu_cluster(draft)
    else:
        _check_cluster_policy(draft, values)


def workload_runtime_class(draft: Draft, values: Values) -> str | None:
    """Before 25.10 the plugin's CDI annotations carry a prefix that only NVIDIA's handler reads."""
    return str(get(values, "operator.runtimeClass", "nvidia")) if draft.version < (25, 10) else None


def _derive_cluster_policy(draft: Draft) -> None:
    wanted = draft.wanted
    derive_toolkit(draft)
    if wanted.containers:
        draft.switch("devicePlugin.enabled", True, "GPU allocator")
    else:  # It does not run on a node for VMs.
        draft.set("devicePlugin.enabled", True)
    derive_gfd(draft)
    _derive_mig(draft)
    if wanted.sharing:
        _own_config_map(draft, "devicePlugin.config", "gpufleet-device-plugin")
        derive_sharing(draft)
    if wanted.sandbox:
        draft.switch("sandboxWorkloads.enabled", True, "sandbox workloads")
        draft.set("sandboxWorkloads.defaultWorkload", "container")
    if wanted.sandbox and wanted.containers:
        draft.fix("sandboxWorkloads.defaultWorkload", "container", "nodes without the label must keep their driver")


def _derive_mig(draft: Draft) -> None:
    wanted = draft.wanted
    if wanted.mig_strategy:
        draft.fix("mig.strategy", wanted.mig_strategy, "the nodes' resources are expected under that strategy")
    if not wanted.mig_manager:
        draft.fix("migManager.enabled", False, "the MIG manager would undo partitions that were made by hand")
        return
    if wanted.mig_profiles or wanted.mig_layouts:
        draft.switch("migManager.enabled", True, "MIG partitions")
    # Before 26.3 the built-in names come from a fixed list, which lacks several cards.
    fixed_list = draft.version < (26, 3) and wanted.mig_profiles and not get(draft.user, "migManager.config.name")
    if wanted.mig_layouts or fixed_list:
        _own_config_map(draft, "migManager.config", "gpufleet-mig")
        draft.set("migManager.config.data", {"config.yaml": to_yaml(manager_config(wanted.mig_layouts), compact=True)})


def _own_config_map(draft: Draft, path: str, name: str) -> None:
    reason = "the release must bring that ConfigMap itself, and would overwrite one of yours"
    draft.fix(f"{path}.create", True, reason)
    if get(draft.user, f"{path}.create") and get(draft.user, f"{path}.name"):
        return
    draft.fix(f"{path}.name", name, reason)


def _check_cluster_policy(draft: Draft, values: Values) -> None:
    check_toolkit(draft, values)
    check_config_map(draft, values, "devicePlugin.config")
    check_config_map(draft, values, "migManager.config")
    strategy = get(values, "mig.strategy", "single")
    check_sharing(draft, values, strategy)
    if not draft.wanted.mig_layouts and get(values, "migManager.enabled", True):
        check_mig_configs_exist(draft, values)
    # The operator applies a plugin's env last.
    if draft.wanted.mig_profiles and environment(values, "devicePlugin.env").get("MIG_STRATEGY", strategy) != strategy:
        draft.refuse(
            codes.VALUES_CONFLICT,
            "MIG_STRATEGY in devicePlugin.env outranks mig.strategy, under which the nodes' resources are expected.",
            "Remove it, and set operator_handoff_mig_strategy.",
        )
    if get(values, "gpuCluster.deployCR"):
        draft.refuse(
            codes.VALUES_COMPONENT_DOUBLED,
            f"gpuCluster.deployCR adds the DRA driver to the device plugin, but {_ONE_ALLOCATOR}.",
            "Remove it, and choose allocator dra instead.",
        )
    if get(values, "clusterPolicy.deployCR") is False:
        draft.refuse(
            codes.VALUES_COMPONENT_NEEDED, "Without a ClusterPolicy the operator deploys nothing.", "Leave deployCR on."
        )
    if draft.wanted.mig_layouts and get(values, "migManager.config.data") != get(
        draft.values, "migManager.config.data"
    ):
        draft.refuse(
            codes.VALUES_CONFLICT,
            "Your values replace migManager.config.data, which holds the layouts that nodes are labelled with.",
            "Remove it, and give each node's layout as a mapping of profile to count.",
        )


def _check_gpu_cluster(draft: Draft) -> None:
    if draft.version < (26, 7):
        draft.refuse(
            codes.CHART_FEATURE_MISSING,
            f"{draft.title} cannot deploy the DRA driver.",
            "Use chart 26.7 or later, the DRA driver's own chart, or allocator device_plugin.",
        )
    for section in _NOT_IN_GPU_CLUSTER.split():
        if draft.user.get(section) in (None, {}, {"enabled": False}):
            continue
        is_allocator = section == "devicePlugin" and get(draft.user, "devicePlugin.enabled")
        code = codes.VALUES_COMPONENT_DOUBLED if is_allocator else codes.VALUES_KEY_IGNORED
        message = f"Your values set {section}, which the operator does not deploy beside the DRA driver."
        draft.findings.append(code.finding(message, "Remove it, or use allocator device_plugin."))


def _check_validator(draft: Draft, values: Values) -> None:
    if draft.version < (25, 10):
        return
    validator, operator = (section_image(draft, values, section) for section in ("validator", "operator"))
    pinned = [key for key in operator if get(draft.user, f"validator.{key}") and validator[key] != operator[key]]
    if pinned:
        draft.refuse(
            codes.VALUES_VALIDATOR_PINNED,
            f"Your values set {', '.join(f'validator.{key}' for key in pinned)} apart from the operator's. From 25.10 "
            "the validator is part of the operator's image, and every operand waits for it.",
            "Remove it. A private registry and the digest of gpu-operator apply to both.",
        )


def _check_pci_labels(draft: Draft, values: Values) -> None:
    if not draft.wanted.nfd:
        return
    worker = "node-feature-discovery.worker"
    fields, classes = (f"{worker}.config.sources.pci.{key}" for key in ("deviceLabelFields", "deviceClassWhitelist"))
    listed = get(values, classes, ["03"])
    for path, is_fit, remedy in (
        (
            fields,
            get(values, fields, ["vendor"]) in (["vendor"], ["class", "vendor"], ["vendor", "class"]),
            "Use [vendor] or [class, vendor].",
        ),
        (
            classes,
            isinstance(listed, list) and any(each in ("03", "0300", "0302") for each in listed),
            'Add "0300" and "0302", in quotes.',
        ),
        (f"{worker}.enable", get(values, f"{worker}.enable", True), "Remove it from your values."),
    ):
        if not is_fit:
            message = f"With your {path}, NFD writes no label by which the operator knows a GPU node."
            draft.refuse(codes.VALUES_CONFLICT, message, remedy)

"""The GPU Operator's values."""

from __future__ import annotations

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.value_tree import Values, environment, get
from .builder import ValuesBuilder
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


def derive_operator(builder: ValuesBuilder) -> None:
    builder.switch("nfd.enabled", builder.wanted.nfd, "NFD")
    derive_driver(builder)
    if builder.wanted.kubelet_root and builder.version >= (26, 7):
        builder.set("hostPaths.kubeletRootDir", builder.wanted.kubelet_root)
        if builder.gpu_cluster:
            reason = "that is where the nodes' kubelet looks for plugins"
            builder.fix("hostPaths.kubeletRootDir", builder.wanted.kubelet_root, reason)
    if builder.wanted.metrics_csv:
        _derive_monitoring(builder)
    if builder.gpu_cluster:
        builder.switch("gpuCluster.deployCR", True, "GPU allocator")
        builder.fix("clusterPolicy.deployCR", False, _ONE_ALLOCATOR, codes.VALUES_COMPONENT_DOUBLED)
    else:
        _derive_cluster_policy(builder)


def check_operator(builder: ValuesBuilder, values: Values) -> None:
    check_driver(builder, values)
    _check_validator(builder, values)
    _check_pci_labels(builder, values)
    check_host_paths(builder, values)
    check_config_map(builder, values, "dcgmExporter.config")
    if builder.gpu_cluster:
        _check_gpu_cluster(builder)
    else:
        _check_cluster_policy(builder, values)


def workload_runtime_class(builder: ValuesBuilder, values: Values) -> str | None:
    """Before 25.10 the plugin's CDI annotations carry a prefix that only NVIDIA's handler reads."""
    return str(get(values, "operator.runtimeClass", "nvidia")) if builder.version < (25, 10) else None


def _derive_monitoring(builder: ValuesBuilder) -> None:
    _own_config_map(builder, "dcgmExporter.config", "gpufleet-dcgm-metrics")
    builder.set("dcgmExporter.config.data", builder.wanted.metrics_csv)
    # Before 26.7 it is off by default.
    builder.ask("dcgmExporter.serviceMonitor.enabled", True, "alerts")
    if labels := builder.wanted.monitor_labels:
        builder.set("dcgmExporter.serviceMonitor.additionalLabels", labels)
        if builder.version >= (26, 7):
            builder.set("operator.metrics.serviceMonitor.additionalLabels", labels)


def _derive_cluster_policy(builder: ValuesBuilder) -> None:
    wanted = builder.wanted
    derive_toolkit(builder)
    if wanted.containers:
        builder.switch("devicePlugin.enabled", True, "GPU allocator")
    else:  # It does not run on a node for VMs.
        builder.set("devicePlugin.enabled", True)
    derive_gfd(builder)
    _derive_mig(builder)
    if wanted.sharing:
        _own_config_map(builder, "devicePlugin.config", "gpufleet-device-plugin")
        derive_sharing(builder)
    if wanted.sandbox:
        builder.switch("sandboxWorkloads.enabled", True, "sandbox workloads")
        builder.set("sandboxWorkloads.defaultWorkload", "container")
    if wanted.sandbox and wanted.containers:
        builder.fix("sandboxWorkloads.defaultWorkload", "container", "nodes without the label must keep their driver")


def _derive_mig(builder: ValuesBuilder) -> None:
    wanted = builder.wanted
    if wanted.mig_strategy:
        builder.fix("mig.strategy", wanted.mig_strategy, "the nodes' resources are expected under that strategy")
    if not wanted.mig_manager:
        builder.fix("migManager.enabled", False, "the MIG manager would undo partitions that were made by hand")
        return
    if wanted.mig_profiles or wanted.mig_layouts:
        builder.switch("migManager.enabled", True, "MIG partitions")
    # Before 26.3 the built-in names come from a fixed list, which lacks several cards.
    fixed_list = builder.version < (26, 3) and wanted.mig_profiles and not get(builder.user, "migManager.config.name")
    if wanted.mig_layouts or fixed_list:
        _own_config_map(builder, "migManager.config", "gpufleet-mig")
        config = manager_config(wanted.mig_layouts, wanted.mig_cards)
        builder.set("migManager.config.data", {"config.yaml": to_yaml(config, compact=True)})


def _own_config_map(builder: ValuesBuilder, path: str, name: str) -> None:
    reason = "the release must bring that ConfigMap itself, and would overwrite one of yours"
    builder.fix(f"{path}.create", True, reason)
    if get(builder.user, f"{path}.create") and get(builder.user, f"{path}.name"):
        return
    builder.fix(f"{path}.name", name, reason)


def _check_cluster_policy(builder: ValuesBuilder, values: Values) -> None:
    check_toolkit(builder, values)
    check_config_map(builder, values, "devicePlugin.config")
    check_config_map(builder, values, "migManager.config")
    strategy = get(values, "mig.strategy", "single")
    check_sharing(builder, values, strategy)
    if not builder.wanted.mig_layouts and get(values, "migManager.enabled", True):
        check_mig_configs_exist(builder, values)
    # The operator applies a plugin's env last.
    if (
        builder.wanted.mig_profiles
        and environment(values, "devicePlugin.env").get("MIG_STRATEGY", strategy) != strategy
    ):
        builder.refuse(
            codes.VALUES_CONFLICT,
            "MIG_STRATEGY in devicePlugin.env outranks mig.strategy, under which the nodes' resources are expected.",
            "Remove it, and set operator_handoff_mig_strategy.",
        )
    if get(values, "gpuCluster.deployCR"):
        builder.refuse(
            codes.VALUES_COMPONENT_DOUBLED,
            f"gpuCluster.deployCR adds the DRA driver to the device plugin, but {_ONE_ALLOCATOR}.",
            "Remove it, and choose allocator dra instead.",
        )
    if get(values, "clusterPolicy.deployCR") is False:
        builder.refuse(
            codes.VALUES_COMPONENT_NEEDED, "Without a ClusterPolicy the operator deploys nothing.", "Leave deployCR on."
        )
    if builder.wanted.mig_layouts and get(values, "migManager.config.data") != get(
        builder.values, "migManager.config.data"
    ):
        builder.refuse(
            codes.VALUES_CONFLICT,
            "Your values replace migManager.config.data, which holds the layouts that nodes are labelled with.",
            "Remove it, and give each node's layout as a mapping of profile to count.",
        )


def _check_gpu_cluster(builder: ValuesBuilder) -> None:
    if builder.version < (26, 7):
        builder.refuse(
            codes.CHART_FEATURE_MISSING,
            f"{builder.title} cannot deploy the DRA driver.",
            "Use chart 26.7 or later, the DRA driver's own chart, or allocator device_plugin.",
        )
    for section in _NOT_IN_GPU_CLUSTER.split():
        if builder.user.get(section) in (None, {}, {"enabled": False}):
            continue
        is_allocator = section == "devicePlugin" and get(builder.user, "devicePlugin.enabled")
        code = codes.VALUES_COMPONENT_DOUBLED if is_allocator else codes.VALUES_KEY_IGNORED
        message = f"Your values set {section}, which the operator does not deploy beside the DRA driver."
        builder.findings.append(code.finding(message, "Remove it, or use allocator device_plugin."))


def _check_validator(builder: ValuesBuilder, values: Values) -> None:
    if builder.version < (25, 10):
        return
    validator, operator = (section_image(builder, values, section) for section in ("validator", "operator"))
    pinned = [key for key in operator if get(builder.user, f"validator.{key}") and validator[key] != operator[key]]
    if pinned:
        builder.refuse(
            codes.VALUES_VALIDATOR_PINNED,
            f"Your values set {', '.join(f'validator.{key}' for key in pinned)} apart from the operator's. From 25.10 "
            "the validator is part of the operator's image, and every operand waits for it.",
            "Remove it. A private registry and the digest of gpu-operator apply to both.",
        )


def _check_pci_labels(builder: ValuesBuilder, values: Values) -> None:
    if not builder.wanted.nfd:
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
            builder.refuse(codes.VALUES_CONFLICT, message, remedy)

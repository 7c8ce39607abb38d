"""Invented fleets, shared by the unit and contract tests."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.value_tree import put
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.catalogue import CHARTS, numbers
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.render import render
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import (
    OperatorDriver,
    OperatorToolkit,
    Sharing,
    Wanted,
)

UBUNTU, ROCKY = ("ubuntu", "24.04"), ("rocky", "9.5")
DRIVER = OperatorDriver(systems=(UBUNTU,))
MIXED = OperatorDriver(systems=(UBUNTU, ROCKY))
PRECOMPILED = OperatorDriver("580", precompiled=True, systems=(UBUNTU,), kernels=(("6.8.0-51-generic", *UBUNTU),))
TOOLKIT = OperatorToolkit(
    "/run/k3s/containerd/containerd.sock", "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
)
RESERVED = {"key": "dedicated", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"}
DIGEST = "sha256:" + "ab" * 32
MIRROR = "mirror.example:5000/gpu"
LAYOUTS = {"custom-2x1g.10gb-1x3g.40gb": {"1g.10gb": 2, "3g.40gb": 1}}
MAIN_IMAGE = {"operator": "gpu-operator", "device_plugin": "k8s-device-plugin", "dra": "dra-driver-nvidia-gpu"}


def nested(flat):
    """{"a.b": 1} as {"a": {"b": 1}}."""
    values = {}
    for path, value in flat.items():
        put(values, path, value)
    return values


def env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def rendered(stack="operator", version=None, user=None, **fields):
    fields.setdefault("namespace", "gpus")
    return render(Wanted(stack, version or CHARTS[stack].default_version, user_values=nested(user or {}), **fields))


def refusal(*args, **fields):
    with pytest.raises(Refusal) as caught:
        rendered(*args, **fields)
    return caught.value


def codes(error):
    return [finding.code for finding in error.findings]


def fleets(stack, version):
    """Every kind of fleet that this chart version can serve, by name, as arguments of `rendered`."""
    digests = {MAIN_IMAGE[stack]: DIGEST, **({} if stack == "dra" else {"node-feature-discovery": DIGEST})}
    private = {"registry": MIRROR, "pull_secrets": ("mirror",), "digests": digests, "tolerations": (RESERVED,)}
    found = {"plain": {}, "private": private}
    if stack == "dra":
        return {**found, "operator_root": {"driver_root": "/run/nvidia/driver"}}
    found["others_nfd"] = {"nfd": False}
    found["mps"] = {"sharing": (Sharing("mps", 2), Sharing("time_slicing", 4))}
    found["shared_mig"] = {
        "mig_strategy": "mixed",
        "mig_profiles": ("1g.10gb", "1g.10gb+me"),
        "sharing": (Sharing("time_slicing", 4),),
    }
    if stack == "device_plugin":
        return {**found, "cdi": {"gfd": False, "device_list_strategy": "cdi-cri", "driver_root": "/opt/nvidia"}}
    return {**found, **_operator_fleets(numbers(version), private)}


def _operator_fleets(version, private):
    tuned = {
        "driver.env": env(HTTPS_PROXY="http://proxy.example:3128"),
        "driver.rdma.enabled": True,
        "driver.repoConfig.configMapName": "repos",
        "driver.certConfig.name": "certs",
        "driver.kernelModuleConfig.name": "parameters",
        "driver.licensingConfig.configMapName": "licence",
        "driver.virtualTopology.config": "topology",
        "driver.manager.env": env(ENABLE_AUTO_DRAIN=False),
        "driver.resources": {"limits": {"memory": "8Gi"}},
        "driver.upgradePolicy.gpuPodDeletion.force": True,
        "driver.upgradePolicy.drain.enable": True,
        "daemonsets.labels": {"team": "ml"},
        "dcgm.enabled": True,
        "gds.enabled": True,
        "gdrcopy.enabled": True,
    }
    found = {
        "all_in": {"driver": OperatorDriver("580.82.07", "open", systems=(UBUNTU,)), "toolkit": TOOLKIT},
        "precompiled": {"driver": PRECOMPILED, "toolkit": TOOLKIT},
        "pinned_driver": {"driver": DRIVER, "digests": {"driver": DIGEST, "k8s-driver-manager": DIGEST}},
        "custom_mig": {"mig_strategy": "mixed", "mig_layouts": LAYOUTS},
        "hand_made_mig": {"mig_strategy": "single", "mig_manager": False},
        "metrics": {
            "metrics_csv": "# Clocks\nDCGM_FI_DEV_SM_CLOCK, gauge, SM clock (in MHz).\n",
            "monitor_labels": {"release": "monitoring"},
        },
        "private_tuned": {**private, "driver": DRIVER, "toolkit": TOOLKIT, "sandbox": True, "user": tuned},
    }
    if version >= (26, 3):
        found["mixed"] = {"driver": MIXED, "toolkit": TOOLKIT, "digests": {"driver-rocky9": DIGEST}}
        found["private_mixed"] = {**private, "driver": MIXED, "user": tuned}
        found["precompiled_objects"] = {"driver": PRECOMPILED, "user": {"driver.nvidiaDriverCRD.enabled": True}}
        found["kata"] = {"sandbox": True, "user": {"sandboxWorkloads.mode": "kata"}}
    if version >= (26, 7):
        found["dra"] = {"allocator": "dra", **found["metrics"]}
        found["private_dra"] = {**private, "allocator": "dra", "driver": MIXED, "user": tuned}
    return found

"""The operator's own driver upgrade in an audit."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.driver_source import DriverSetup, DriverSource
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DaemonSet, Operand, Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding

from tests.support.audit import ServedFleet, codes

APP, NAME = "nvidia-driver-daemonset", "gpu-operator/nvidia-driver-daemonset"
OLD, NEW = (f"nvcr.io/nvidia/driver:{version}-ubuntu24.04" for version in ("580.126.20", "580.126.21"))


def audited(state, pod, **found):
    fleet = ServedFleet()
    fleet.change(policy=Policy(True, True, "single", False, True, DriverSetup(DriverSource(version="580.126.21"))))
    node = fleet.serve("a", found, driver="operator", toolkit="operator")
    node.labels.update({"nvidia.com/gpu.deploy.driver": "true", "nvidia.com/gpu-driver-upgrade-state": state})
    fleet.state.daemon_sets.append(DaemonSet(NAME, {}, [], 1, "2", False))
    fleet.state.operands.append(pod)
    (entry,) = fleet.report()["nodes"].values()
    return entry


@pytest.mark.parametrize(
    ("state", "code", "status"),
    [
        ("upgrade-failed", "operator_upgrading", "error"),
        ("upgrade-required", "operator_upgrading", "warning"),
        ("upgrade-done", "operator_driver_outdated", "error"),
    ],
)
def test_a_node_on_its_old_driver_is_told_with_both_versions(state, code, status):
    entry = audited(state, Operand("node-a", f"{NAME}-x", APP, True, "", OLD, NAME, "1"))
    assert (codes(entry), entry["status"]) == ([code], status)
    assert f"{OLD}, and 580.126.21 is wanted" in entry["findings"][0]["message"]


def test_an_upgrade_that_is_stuck_on_an_image_names_it():
    pod = Operand("node-a", f"{NAME}-x", APP, False, "Container nvidia-driver-ctr is ErrImagePull.", NEW, NAME, "2")
    entry = audited("pod-restart-required", pod, driver=[Finding("driver_absent", "error", "Invented.", "")])
    assert codes(entry) == ["operand_image_unavailable"]
    assert all(word in entry["findings"][0]["message"] for word in ("pod-restart-required", NEW))

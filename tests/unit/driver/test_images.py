"""Vendors' images and unsupported systems. The markers are the real ones; the machines are invented."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import MODULES_AT_BOOT
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.cloud import GKE_PREFIX
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.state import ensure_state

from tests.support.drivers import blocker
from tests.support.machine import A100
from tests.support.planning import DRIVER, RUNC, TOOLKIT, codes, plan, refusal, steps

SITE = DRIVER + TOOLKIT
MARKERS = {"EKS": "/etc/eks/release", "AKS": "/opt/azure/vhd-install.complete"}


def assert_left_alone(archive, service):
    planned = plan(archive, SITE, configured=RUNC, loaded=RUNC, host_driver_branch=590)
    assert (planned.now, planned.later, archive.asked) == ([], [], 0)
    assert [service in each.message for each in planned.findings if each.code.endswith("left_alone")] == [True, True]
    for direction in ("migrate", "upgrade"):
        assert "[migration_unsupported]" in blocker(archive, direction, node_migration_uninstall_runfile=True)
    refusal(plan(archive, DRIVER, host_driver_state="absent"), "driver_owner_conflict")
    return planned


@pytest.mark.parametrize("service", MARKERS)
def test_a_clouds_driver_and_toolkit_are_left_alone(served, service):
    served.machine.remove(MODULES_AT_BOOT)
    served.machine.write(MARKERS[service])
    served.machine.write("/usr/bin/nvidia-uninstall")
    assert codes(assert_left_alone(served, service)) == []


def test_gkes_driver_is_judged_where_it_lies(debian):
    machine, top = debian.machine, "/home/kubernetes/bin/nvidia"
    machine.add_device(A100)
    machine.write("/home/kubernetes/bin/kubelet")
    machine.write("/var/log/pods/kube-system_nvidia-gpu-device-plugin-large-cos-x_uid/0.log")
    assert_left_alone(debian, "GKE")
    machine.load_module("580.82.07")
    machine.write(f"{top}/bin/nvidia-smi")
    machine.write(f"{top}/lib64/libcuda.so.580.82.07")
    machine.link(f"{top}/lib64/libcuda.so.1", "libcuda.so.580.82.07")
    machine.smi_lists("580.82.07")
    machine.answers[GKE_PREFIX[0]] = machine.answers.pop("nvidia-smi")
    assert codes(assert_left_alone(debian, "GKE")) == []
    assert ensure_state(machine, None, 30, check_mode=False)["library_version"] == "580.82.07"


@pytest.mark.parametrize("service", MARKERS)
def test_an_image_without_a_driver_gets_one(debian, service):
    debian.machine.add_device(A100)
    debian.machine.write(MARKERS[service])
    assert "install" in steps(plan(debian, DRIVER))


def test_a_driver_that_we_put_on_such_an_image_stays_ours(served):
    served.machine.write(MARKERS["EKS"])
    assert ensure_state(served.machine, None, 30, check_mode=False)["owner"] == "packages"


def test_dgx_os_keeps_its_packages_unheld_and_unchanged(served):
    served.machine.write("/etc/dgx-release")
    served.machine.write("/usr/bin/nvidia-container-runtime")
    served.install("nvidia-container-toolkit=1.17.8-1", "libcuda1=580.82.07-1", status="ii")
    planned = plan(served, SITE, container_toolkit_runtime="none", container_toolkit_version="1.20.0")
    assert list(steps(planned)) == ["cdi_unit", "cdi"]


@pytest.mark.parametrize("roles", [DRIVER, TOOLKIT])
@pytest.mark.parametrize(
    ("release", "name"),
    [
        ("ID=talos\nVERSION_ID=v1.11.0", "Talos Linux v1.11.0"),
        ('ID="rhcos"\nVERSION_ID="4.16"', "OpenShift's CoreOS 4.16"),
        ('ID="rhel"\nVERSION_ID="9.6"\nVARIANT_ID=coreos', "OpenShift's CoreOS 9.6"),
        ('ID="rhel"\nVERSION_ID="8.10"', "RHEL 8.10"),
        ('ID="rocky"\nVERSION_ID="8.9"', "Rocky Linux 8.9"),
    ],
)
def test_an_unsupported_system_is_named_even_where_no_package_is_needed(served, roles, release, name):
    served.machine.write("/etc/os-release", release)
    assert name in refusal(plan(served, roles), "os_unsupported")
    assert name in blocker(served, "migrate")

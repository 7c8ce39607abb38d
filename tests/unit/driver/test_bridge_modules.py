"""A B200 whose kernel lacks the InfiniBand modules, as Ubuntu's does without its extra modules."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from tests.support.drivers import blocker
from tests.support.machine import B200, Machine
from tests.support.planning import DRIVER, codes, plan, refusal, steps
from tests.support.rpm_planning import Repositories, RpmMachine

NEWER = "6.8.0-90-generic"


def strip(machine: Machine, release: str) -> str:
    """Returns Ubuntu's package of the modules."""
    lacking = Completed(1, stderr="modinfo: ERROR: Module ib_umad not found.")
    machine.answers[f"modinfo -k {release} -n mlx5_ib ib_umad"] = lacking
    return f"linux-modules-extra-{release}"


@pytest.fixture
def b200(ubuntu):
    ubuntu.machine.add_device(B200)
    ubuntu.machine.add_switch_bridge()
    return ubuntu


@pytest.fixture
def working(b200):
    """Converged, but for a newer kernel that has the driver's module and no InfiniBand."""
    machine = b200.machine
    b200.offer("nvlsm")
    planned = steps(plan(b200, DRIVER))
    for file in planned["files"]["write"]:
        machine.write(file["path"], file["content"])
    b200.install(*(f"{name.partition('=')[0]}=580.82.07-1" for name in planned["install"]["packages"]))
    machine.working_driver("580.82.07")
    machine.fabric_manager("580.82.07")
    machine.add_unit("nvidia-persistenced")
    assert plan(b200, DRIVER).now == []
    machine.add_kernel(NEWER)
    machine.install_module("580.82.07", kernel=NEWER)
    strip(machine, NEWER)
    return b200


def test_the_extra_modules_of_both_kernels_come_in_the_drivers_transaction(b200):
    b200.machine.add_kernel(NEWER)
    extras = [strip(b200.machine, release) for release in (b200.machine.kernel, NEWER)]
    b200.offer(*extras)
    planned = plan(b200, DRIVER)
    install = steps(planned)["install"]
    assert {*extras, "nvlsm", "nvidia-utils-580-server"} <= set(install["packages"])
    assert [step.name for step in planned.now] == ["files", "install", "hold", "load"]
    assert install["sources"]["nvidia_last_resort"]


def test_the_operators_node_gets_them_before_they_are_loaded(b200):
    b200.offer(extra := strip(b200.machine, b200.machine.kernel))
    planned = steps(plan(b200, DRIVER, gpufleet_driver_owner="operator"))
    assert list(planned) == ["files", "install", "bridge"]
    assert (planned["install"]["packages"], planned["bridge"]) == ([extra], ["modprobe", "-a", "mlx5_ib", "ib_umad"])


@pytest.mark.parametrize("owner", ["host", "operator"])
@pytest.mark.parametrize("installed", [False, True])
def test_nothing_changes_where_no_package_brings_them(b200, owner, installed):
    extra = strip(b200.machine, b200.machine.kernel)
    if installed:
        b200.offer(extra)
        b200.install(extra)
    said = refusal(plan(b200, DRIVER, gpufleet_driver_owner=owner), "fabric_down")
    assert ("ib_umad" in said, extra in said) == (True, True)


def test_a_working_node_is_not_rebooted_into_a_kernel_without_them(working):
    planned = plan(working, DRIVER)
    assert (planned.now, codes(planned)) == ([], ["next_boot_without_driver"])
    reboot = plan(working, ["node_maintenance"], node_maintenance_state="rebooted", gpufleet_allow_reboot=True)
    said = [refusal(reboot, "reboot_unsafe"), blocker(working, "upgrade"), blocker(working, "migrate")]
    assert [f"linux-modules-extra-{NEWER}" in each for each in said] == [True] * 3
    working.offer(f"linux-modules-extra-{NEWER}")
    assert steps(plan(working, DRIVER))["install"]["packages"] == [f"linux-modules-extra-{NEWER}"]


@pytest.mark.parametrize(
    ("system", "version", "kernel", "package"),
    [
        ("rocky", "9.6", "5.14.0-570.el9.x86_64", "kernel-modules-5.14.0-570.el9"),
        ("amzn", "2023", "6.12.40-63.amzn2023.x86_64", "kernel6.12-modules-extra-6.12.40-63.amzn2023"),
    ],
)
def test_rpm_systems_have_their_own_names_for_them(tmp_path, system, version, kernel, package):
    archive = Repositories(RpmMachine(tmp_path, system, version, kernel))
    archive.machine.add_device(B200)
    archive.machine.add_switch_bridge()
    strip(archive.machine, kernel)
    archive.offer(package)
    assert steps(plan(archive, DRIVER, gpufleet_driver_owner="operator"))["install"]["packages"] == [package]

"""A kernel that was built with another gcc than the system's default. Logs and packages are invented."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.recovery import recover

from tests.support.drivers import candidate
from tests.support.machine import A100, KERNEL
from tests.support.planning import DRIVER, plan, steps

GCC_12 = "x86_64-linux-gnu-gcc-12"
BUILT_BY = f"{GCC_12} (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0"
CONFIG = f'CONFIG_CC_VERSION_TEXT="{BUILT_BY}"\n'
LOG = "/var/lib/dkms/nvidia/580/build/make.log"
UNKNOWN_OPTION = "cc: error: unrecognized command-line option '-ftrivial-auto-var-init=zero'\n"


@pytest.fixture
def hwe(ubuntu):
    ubuntu.machine.add_device(A100)
    ubuntu.machine.write("/proc/version", f"Linux version 6.8.0 (buildd@invented) ({BUILT_BY}, GNU ld 2.38) #1 SMP")
    ubuntu.offer("gcc-12")
    return ubuntu


def requests(archive, **variables):
    return steps(plan(archive, DRIVER, **variables))["install"]["packages"]


@pytest.mark.parametrize(
    "variables", [{"host_driver_source": "nvidia"}, {"host_driver_packages": "nvidia-dkms-580-server-open"}]
)
def test_dkms_gets_the_kernels_compiler_unless_the_node_has_it(hwe, variables):
    assert "gcc-12" in requests(hwe, **variables)
    hwe.machine.answers[GCC_12] = Completed(0)
    assert "gcc-12" not in requests(hwe, **variables)


def test_prebuilt_modules_need_no_compiler(hwe):
    assert "gcc-12" not in requests(hwe, host_driver_modules="prebuilt")


def test_a_compiler_that_no_source_has_does_not_keep_the_others_or_the_driver_away(hwe):
    hwe.machine.add_kernel("6.14.0-1-generic")
    hwe.machine.write("/boot/config-6.14.0-1-generic", CONFIG.replace("gcc-12", "gcc-14"))
    assert [name for name in requests(hwe, host_driver_source="nvidia") if "gcc" in name] == ["gcc-12"]


def test_a_build_that_is_all_that_lacks_gets_the_compiler_first(hwe):
    hwe.install("nvidia-dkms-580-open=580.95.05-0ubuntu1", f"linux-headers-{hwe.machine.kernel}")
    hwe.machine.install_libraries("580.95.05")
    planned = steps(plan(hwe, DRIVER))
    assert (planned["install"]["packages"], planned["build"]) == (["gcc-12"], hwe.machine.kernel)


@pytest.mark.parametrize("path", [f"/boot/config-{KERNEL}", f"/lib/modules/{KERNEL}/build/.config"])
def test_an_upgrade_brings_the_compiler_and_a_converged_node_is_left_without(served, path):
    served.machine.write(path, CONFIG)
    assert (plan(served, DRIVER).now, served.asked) == ([], 0)
    served.offer("gcc-12")
    target = candidate(served, "upgrade").target
    assert ("gcc-12" in target.install, "gcc-12" in target.hold) == (True, False)


def test_the_advice_for_a_next_kernel_without_a_module_names_its_compiler(served):
    served.machine.add_kernel("6.99.0-1-amd64")
    served.machine.write("/boot/config-6.99.0-1-amd64", CONFIG)
    [warning] = plan(served, DRIVER).findings
    assert "install that kernel's headers and gcc-12, and run `dkms autoinstall" in warning.remedy


@pytest.mark.parametrize(
    ("installed", "error", "advice"),
    [
        (False, UNKNOWN_OPTION, "`apt-get install gcc-12`"),
        (True, UNKNOWN_OPTION, "dkms to 3.2.2"),
        (True, "nv.c:1:1: error: too few arguments\n", "Use a driver branch"),
    ],
)
@pytest.mark.parametrize("named_by", ["log", "config"])
def test_a_failed_build_names_the_kernels_compiler_where_that_is_the_cause(machine, named_by, installed, error, advice):
    warning = f"  The kernel was built by: {BUILT_BY}\n" if named_by == "log" else ""
    machine.write(LOG, f"DKMS make.log for nvidia/580 for kernel 6.8.0-1-aws (x86_64)\n{warning}{error}")
    machine.write("/boot/config-6.8.0-1-aws", CONFIG if named_by == "config" else "")
    machine.write("/var/log/.keep")
    if installed:
        machine.answers[GCC_12] = Completed(0)
    remedy = recover(machine, [], "", f"Consult {LOG}").remedy
    assert advice in remedy
    assert ("gcc-12" in remedy) is (error == UNKNOWN_OPTION)

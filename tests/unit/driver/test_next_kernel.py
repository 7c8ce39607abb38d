import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.kernel import observe_kernel
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import is_for_one_kernel

from tests.support.drivers import blocker
from tests.support.machine import H100, Machine
from tests.support.planning import plan, refusal

NEWER = "6.12.100+deb13-amd64"
EL = ("5.14.0-427.el9.x86_64", "5.14.0-427.13.1.el9_4.x86_64", "5.14.0-503.11.1.el9_5.x86_64")
REBOOT = {"node_maintenance_state": "rebooted", "gpufleet_allow_reboot": True}


@pytest.mark.parametrize(
    ("environment", "boots"),
    [
        ("", EL[2]),
        (f"saved_entry=0123abcd-{EL[1]}", EL[1]),
        ("saved_entry=1", EL[1]),
        ("saved_entry=0123abcd-5.14.0-1.el9.x86_64", EL[2]),
        (f"saved_entry=0123abcd-{EL[2]}\nnext_entry=0123abcd-{EL[0]}", EL[0]),
    ],
)
def test_the_rhel_familys_default_entry(tmp_path, environment, boots):
    machine = Machine(tmp_path, "rocky", "9.4", EL[0])
    for release in (*EL, "0-rescue-0123abcd"):
        machine.add_kernel(release)
        machine.write(f"/boot/loader/entries/0123abcd-{release}.conf", f"linux /vmlinuz-{release}\n")
    machine.write("/etc/default/grub", "GRUB_DEFAULT=saved\n")
    machine.write("/boot/grub2/grub.cfg", "insmod blscfg\nblscfg\n")
    machine.write("/boot/grub2/grubenv", f"# GRUB Environment Block\n{environment}\n####")
    assert observe_kernel(machine).next_boot == boots


def test_grubs_first_entry_need_not_be_the_highest_version(machine):
    machine.add_kernel(NEWER)
    machine.write("/boot/grub/grub.cfg", f"menuentry 'Linux' {{\n\tlinux /vmlinuz-{machine.kernel} ro\n}}\n")
    assert observe_kernel(machine).next_boot == machine.kernel


def test_no_reboot_until_the_next_kernel_has_this_drivers_module(served):
    served.machine.add_kernel(NEWER)
    assert "no NVIDIA module" in refusal(plan(served, ["node_maintenance"], **REBOOT), "reboot_unsafe")
    served.machine.install_module("570.195.03", kernel=NEWER)
    assert "module 570.195.03" in refusal(plan(served, ["node_maintenance"], **REBOOT), "reboot_unsafe")
    served.machine.install_module("580.82.07", kernel=NEWER)
    assert [step.name for step in plan(served, ["node_maintenance"], **REBOOT).later] == ["reboot"]


def test_an_upgrade_is_refused_while_the_old_driver_still_works(served):
    served.machine.add_kernel(NEWER)
    assert f"Install linux-headers-{NEWER}" in blocker(served, "upgrade")
    served.machine.write(f"/lib/modules/{NEWER}/build/Makefile")
    assert blocker(served, "upgrade") == ""


def test_an_upgrade_of_the_toolkit_alone_reboots_too(served):
    served.machine.add_kernel(NEWER)
    served.install("nvidia-container-toolkit=1.17.8-1")
    served.offer_toolkit("1.20.0-1")
    assert "[reboot_unsafe]" in blocker(served, "upgrade", host_driver_packages=["libcuda1=580.82.07-1"])


def test_prebuilt_modules_are_not_upgraded_for_the_running_kernel_alone(ubuntu):
    machine = ubuntu.machine
    machine.add_device(H100)
    machine.working_driver("580.82.07")
    modules = f"linux-modules-nvidia-580-server-open-{machine.kernel}"
    ubuntu.install(f"{modules}=580.82.07-1", "libnvidia-compute-580-server=580.82.07-1")
    assert blocker(ubuntu, "upgrade") == ""
    machine.add_kernel("6.8.0-90-generic")
    assert "linux-modules-nvidia-580-server-open-6.8.0-90-generic" in blocker(ubuntu, "upgrade")


@pytest.mark.parametrize(
    "ending", ["generic", "generic-hwe-24.04", "aws-lts-24.04", "generic-6.14", "6.8.0-84-generic"]
)
def test_only_a_whole_release_ties_a_package_to_one_kernel(ending):
    assert is_for_one_kernel(f"linux-modules-nvidia-580-server-open-{ending}") == ending.startswith("6.8.0")

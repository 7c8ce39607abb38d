"""Which kernel packages bring, and which other modules are in use. Names are real and releases invented."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.modules import (
    OtherModule,
    lacking_modules,
    observe_other_modules,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.kernels import newest_kernel

from tests.support.machine import KERNEL, Machine

EL, SUSE = "5.14.0-570.9.1.el9_6", "6.4.0-150600.23.9-default"


@pytest.mark.parametrize(
    ("running", "package", "newest"),
    [
        ("6.8.0-99-generic", "linux-image-6.8.0-100-generic=1", "6.8.0-100-generic"),
        ("6.8.0-99-generic", "linux-image-unsigned-6.14.0-5-generic=1", "6.14.0-5-generic"),
        ("6.8.0-99-generic", "linux-image-6.8.0-1020-aws=1", None),
        ("6.8.0-99-generic", "linux-image-6.8.0-100-generic=", None),
        ("6.8.0-99-generic", "linux-image-6.8.0-98-generic=1", None),
        ("6.12.9+deb13-amd64", "linux-image-6.12.57+deb13-amd64=1", "6.12.57+deb13-amd64"),
        ("6.12.9+deb13-amd64", "linux-image-6.12.57+deb13-cloud-amd64=1", None),
        (f"{EL}.x86_64", "kernel-core-5.14.0-611.5.1.el9_7=1", "5.14.0-611.5.1.el9_7.x86_64"),
        (f"{EL}.aarch64+64k", "kernel-64k-core-5.14.0-611.5.1.el9_7=1", "5.14.0-611.5.1.el9_7.aarch64+64k"),
        (f"{EL}.x86_64", "kernel-devel-5.14.0-611.5.1.el9_7=1", None),
        (SUSE, "kernel-default=6.4.0-150600.23.42.2", "6.4.0-150600.23.42-default"),
        (SUSE, "kernel-default-base=6.4.0-150600.23.42.2.150600.12.18.4", "6.4.0-150600.23.42-default"),
        (SUSE, "kernel-default-devel=6.4.0-150600.23.42.2", None),
    ],
)
def test_a_package_brings_a_newer_kernel_of_the_running_flavour(running, package, newest):
    name, __, version = package.partition("=")
    assert newest_kernel(running, [], [Change(name, None, version or None)]) == (newest or running)


def test_rescue_and_debug_kernels_are_never_the_newest():
    installed = ["0-rescue-9f3a", "5.14.0-611.5.1.el9_7.x86_64+debug", "5.14.0-570.10.1.el9_6.x86_64"]
    assert newest_kernel(f"{EL}.x86_64", installed, []) == installed[-1]


class _Owning(Machine):
    def run(self, argv, timeout=60, env=None):
        if "--search" in argv:
            return Completed(0, f"lustre-modules: {argv[-1]}\n") if "lustre" in argv[-1] else Completed(1)
        return super().run(argv)

    def has_module(self, name, file, *, taint="OE", more=""):
        self.write(f"/sys/module/{name}/taint", taint)
        if file:
            self.answers[f"modinfo -k {KERNEL} {name}"] = Completed(0, f"filename: /lib/modules/{file}\n{more}")


def test_modules_in_use_are_told_by_who_brings_them(tmp_path):
    machine = _Owning(tmp_path)
    machine.write(f"/var/lib/dkms/nvidia-fs/kernel-{KERNEL}-x86_64")
    machine.has_module("nvidia", "updates/dkms/nvidia.ko")
    machine.has_module("ext4", "kernel/ext4.ko", taint="")
    machine.has_module("from_a_pod", None)
    machine.has_module("gdrdrv", "extra/gdrdrv.ko")
    machine.has_module("lustre", "updates/lustre.ko")
    machine.has_module("nvidia_fs", "updates/dkms/nvidia-fs.ko")
    assert observe_other_modules(machine, KERNEL) == [
        OtherModule("gdrdrv", False, None),
        OtherModule("lustre", False, "lustre-modules"),
        OtherModule("nvidia_fs", True, None),
    ]


def test_neither_the_kernels_own_module_nor_a_hollow_peermem_stands_in(tmp_path):
    machine = _Owning(tmp_path)
    machine.has_module("lustre", "updates/lustre.ko")
    machine.has_module("mlx5_core", "kernel/mlx5_core.ko", more="intree:         Y\n")
    machine.has_module("nvidia_peermem", "updates/nvidia-peermem.ko")
    own, hollow = lacking_modules(machine, KERNEL, ["lustre", "mlx5_core", "nvidia_peermem"])
    assert (own, "peer memory" in hollow) == ("mlx5_core", True)
    machine.answers["modinfo -F depends /lib/modules/updates/nvidia-peermem.ko"] = Completed(0, "nvidia,ib_uverbs")
    assert lacking_modules(machine, KERNEL, ["nvidia_peermem"]) == []

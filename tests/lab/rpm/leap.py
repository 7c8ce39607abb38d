"""Stand-ins for openSUSE Leap 15.6 with its signed modules, and NVIDIA's repository for it."""

from ..apt.news import News
from ..apt.package import library
from ..layout import KERNEL_RELEASE, LIBRARY_DIRECTORY
from ..sim import elf
from ..trees import template
from . import nvidia
from .package import Rpm

_VERSION, __, _FLAVOUR = KERNEL_RELEASE.rpartition("-")
_BUILT_FOR = _VERSION.replace("-", "_")
PREINSTALLED = f"kernel-{_FLAVOUR}"


def system(news: News) -> list[Rpm]:
    """SUSE's modules trail NVIDIA's libraries."""
    return [
        *nvidia.base("openSUSE-release", "15.6"),
        nvidia.kernel_image(PREINSTALLED, f"{_BUILT_FOR}-1", KERNEL_RELEASE),
        *(_module(version) for version in nvidia.driver_versions(news) if version < "590"),
    ]


def cuda(news: News) -> list[Rpm]:
    return [package for version in nvidia.driver_versions(news) for package in _userspace(version)]


def _module(version: str) -> Rpm:
    directory = f"/usr/lib/modules/{KERNEL_RELEASE}/updates/nvidia-open-driver-G06-signed-cuda-{version}"
    return Rpm(
        f"nvidia-open-driver-G06-signed-cuda-kmp-{_FLAVOUR}",
        f"{version}_k{_BUILT_FOR}-150600.3.1",
        requires=[PREINSTALLED, f"nvidia-common-G06 = {version}"],
        provides=["multiversion(kernel)", f"nvidia-open-driver-G06 = {version}"],
        files={
            f"{directory}/{name}.ko": elf.nvidia_module(name, version, True, KERNEL_RELEASE)
            for name in elf.NVIDIA_MODULES
        },
        scripts=dict.fromkeys(("post", "postun"), f"depmod {KERNEL_RELEASE}"),
    )


def _userspace(version: str) -> list[Rpm]:
    edition, series = f"{version}-1", "G06" if version < "590" else "G07"
    libraries = library(LIBRARY_DIRECTORY, "libcuda", version) | library(LIBRARY_DIRECTORY, "libnvidia-ml", version)
    return [
        Rpm(
            f"nvidia-common-{series}",
            edition,
            [f"nvidia-open-driver-{series} = {version}", "nvidia-modprobe"],
            files={"/usr/lib/modprobe.d/50-nvidia.conf": "blacklist nouveau\n"},
        ),
        Rpm(
            f"nvidia-compute-{series}",
            edition,
            [f"nvidia-common-{series} = {version}"],
            files=libraries,
            scripts=nvidia.ldconfig(),
        ),
        Rpm(
            f"nvidia-compute-utils-{series}",
            edition,
            [f"nvidia-compute-{series} = {version}"],
            files={"/usr/bin/nvidia-smi": template("packages/nvidia-smi")},
        ),
        Rpm("nvidia-modprobe", edition),
        nvidia.persistenced(edition, []),
    ]

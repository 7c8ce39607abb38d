"""Stand-ins for openSUSE Leap 15.6 with its signed modules, and NVIDIA's repository for it."""

from ..apt.news import News
from ..apt.package import library
from ..layout import LIBRARY_DIRECTORY
from ..sim import elf
from ..trees import template
from . import nvidia
from .package import Rpm

_BUILDS = ("6.4.0-150600.23.73", "6.4.0-150600.23.78")
RELEASES = [f"{build}-default" for build in _BUILDS]
PREINSTALLED = "kernel-default"
# What weak-modules2 does for each kernel with the same ABI.
_LINK = f"""first=/usr/lib/modules/{RELEASES[0]}
for kernel in /usr/lib/modules/*; do
    rm -rf "$kernel/weak-updates"
    [ "$kernel" = $first ] || cp -rs $first/updates "$kernel/weak-updates" || :
    depmod "${{kernel##*/}}"
done"""


def system(news: News) -> list[Rpm]:
    """SUSE's modules trail NVIDIA's libraries."""
    return [
        *nvidia.base("openSUSE-release", "15.6", news),
        *map(_kernel, _BUILDS[: 1 + news.newer_kernel]),
        *(_module(version) for version in nvidia.driver_versions(news) if version < "590"),
    ]


def cuda(news: News) -> list[Rpm]:
    return [package for version in nvidia.driver_versions(news) for package in _userspace(version)]


def _kernel(build: str) -> Rpm:
    image = nvidia.kernel_image(PREINSTALLED, f"{build}.1", f"{build}-default", "mkconfig")
    image.scripts["posttrans"] += f"\n{_LINK}"
    return image


def _module(version: str) -> Rpm:
    directory = f"/usr/lib/modules/{RELEASES[0]}/updates/nvidia-open-driver-G06-signed-cuda-{version}"
    return Rpm(
        "nvidia-open-driver-G06-signed-cuda-kmp-default",
        f"{version}_k{_BUILDS[0].replace('-', '_')}-150600.3.1",
        requires=[PREINSTALLED, f"nvidia-common-G06 = {version}"],
        provides=["multiversion(kernel)", f"nvidia-open-driver-G06 = {version}"],
        files={
            f"{directory}/{name}.ko": elf.nvidia_module(name, version, True, RELEASES[0]) for name in elf.NVIDIA_MODULES
        },
        scripts=dict.fromkeys(("post", "postun"), _LINK),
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

"""The installed packages that concern GPUs, and which of them make up the driver."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._common.host import Host
from .managers import APT, manager_of
from .rpm.database import KERNEL, installed_rpms
from .rpm.locks import VERSIONLOCK_PLUGIN, locks_of

TOOLKIT_PACKAGES = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)

# A list of what belongs, because "nvidia-*" also takes the toolkit and DGX platform packages such as
# nvidia-kernel-defaults, and "*nvidia*" takes vendor kernels.
_DRIVER = re.compile(
    r"""
      nvidia-(tesla-\d+-|tesla-)?(open-)?(
          driver(?!-local-repo|-assistant)|headless|dkms|utils|compute-utils|firmware|open|fabric-?manager|imex
        | kernel-(common|source|dkms|support|open|\d+)
        | smi|persistenced|modprobe|alternative|support|legacy-check|settings|prime|xconfig|powerd|cuda-mps
        | suspend-common|(vdpau-driver|(egl|opencl|vulkan)-(icd|common))
      )(-.*)?
    | libnvidia-(?!container|egl-(wayland|gbm|xcb|xlib)|ml-dev).*
    | lib(cuda|cudadebugger|nvcuvid|nvoptix)1
    | lib(egl|gles|glx|gl1)-nvidia.*
    | linux-(modules|objects|signatures)-nvidia-\d.*
    | firmware-nvidia-(tesla-\d+-)?gsp.*
    | xserver-xorg-video-nvidia.*
    | cuda-drivers(-.*)?
    | a?kmod-nvidia(?!-fs|-gdrcopy)(-.*)? | nvidia-(kmod-common|libXNVCtrl(-devel)?) | xorg-x11-(drv-)?nvidia(-.*)?
    | nvidia-(common|compute|gl|video|userspace-meta)-G\d\d(-.*)? | kernel-firmware-nvidia-gspx?-G\d\d(-.*)?
    | nv-prefer-signed-open-driver | cuda-cloud-opengpu
    | nvlsm | libnvsdm(-.*)? | nvlink5(-\d+)?
    """,
    re.VERBOSE,
)
_RELEVANT = re.compile(r".*nvidia.*|linux-(image|headers|modules-extra)-.*|ubuntu-drivers-common")
_RELEVANT_RPMS = ("*nvidia*", "nv*", "libnvsdm*", "cuda-*", "kernel*", "dkms", "epel-release", VERSIONLOCK_PLUGIN)
_FORMAT = r"${db:Status-Abbrev}\t${Package}\t${binary:Package}\t${Version}\t${Depends}\n"


@dataclass(frozen=True)
class Package:
    name: str
    # With its architecture where dpkg needs that to tell twins apart.
    qualified_name: str
    version: str
    # As dpkg abbreviates it.
    status: str
    kernel_images: list[str]

    @property
    def installed(self) -> bool:
        return self.status[1] not in "nc"

    @property
    def held(self) -> bool:
        return self.status[0] == "h"

    @property
    def unfinished(self) -> bool:
        return self.status[1] in "HUF"


def is_driver_package(name: str) -> bool:
    return _DRIVER.fullmatch(name.partition(":")[0]) is not None


def is_module_package(name: str) -> bool:
    """The part of a driver that has the kernel's module, or its source."""
    return is_driver_package(name) and re.search(r"(?<!no-)dkms|kmod-nvidia|-kmp-|linux-modules-", name) is not None


def is_toolkit_package(name: str) -> bool:
    """Also the two wrappers from before the toolkit had its name, which depend on it."""
    return name.partition(":")[0] in (*TOOLKIT_PACKAGES, "nvidia-container-runtime", "nvidia-docker2")


def is_for_one_kernel(name: str) -> bool:
    """Such as Ubuntu's prebuilt modules, but not a metapackage, whose name may end in -hwe-24.04 or -6.14."""
    return re.match(r"linux-.*-\d+\.\d+\.\d+", name) is not None


def is_kernel_image(name: str) -> bool:
    return re.match(r"linux-image-(unsigned-)?\d", name) is not None


def is_any_kernel(name: str) -> bool:
    """A kernel's image under any system's name for it, or a metapackage that brings one."""
    return (
        re.fullmatch(rf"linux-image-.*|{KERNEL}(-core)?-\d+\..*|kernel-(default|azure|64kb)(-base)?", name) is not None
    )


def is_headers_package(name: str) -> bool:
    return re.match(rf"linux-headers-|{KERNEL}-devel-", name) is not None


def observe_packages(host: Host) -> list[Package]:
    """Includes removed packages whose configuration remains, and any package that is half installed."""
    if manager_of(host) != APT:
        return _observe_rpms(host) if manager_of(host) else []
    return parse_packages(host.run(["dpkg-query", "--show", f"--showformat={_FORMAT}"]).stdout)


def _observe_rpms(host: Host) -> list[Package]:
    locks = locks_of(host)
    return [
        Package(rpm.name, rpm.qualified_name, rpm.version, "hi" if locks.holds(rpm) else "ii", [])
        for rpm in installed_rpms(host, _RELEVANT_RPMS)
    ]


def parse_packages(listing: str) -> list[Package]:
    packages = []
    for line in listing.splitlines():
        status, name, qualified_name, version, depends = line.split("\t")
        if status[1] != "n" and (status[1] in "HUF" or _RELEVANT.fullmatch(name) or is_driver_package(name)):
            images = re.findall(r"\blinux-image-\d[^\s,|]*", depends)
            packages.append(Package(name, qualified_name, version, status.strip(), images))
    return packages

"""Stand-ins for Rocky Linux 9, EPEL, and NVIDIA's repository for RHEL 9 with its module streams."""

import platform

import yaml

from .. import images
from ..apt.news import News
from ..apt.package import dkms_source, library, programs
from ..layout import LIBRARY_DIRECTORY
from ..trees import Link, template
from . import nvidia
from .package import Rpm

PLUGIN = "usr/lib/python3/dist-packages/dnf-plugins/versionlock.py"
_EDITIONS = ("5.14.0-611.5.1.el9_7", "5.14.0-611.9.1.el9_7")
RELEASES = [f"{edition}.{platform.machine()}" for edition in _EDITIONS]
PREINSTALLED = f"kernel-core-{_EDITIONS[0]}"
_MODULES = {"open": "kmod-nvidia-open-dkms", "dkms": "kmod-nvidia-latest-dkms"}


def system(news: News) -> list[Rpm]:
    plugin = {
        f"/{PLUGIN}": (images.root(with_rpm=True) / PLUGIN).read_text(),
        "/etc/dnf/plugins/versionlock.conf": "[main]\nenabled = 1\nlocklist = /etc/dnf/plugins/versionlock.list\n",
        "/etc/dnf/plugins/versionlock.list": "",
    }
    return [
        *nvidia.base("rocky-release", "9", news),
        *(package for edition in _EDITIONS[: 1 + news.newer_kernel] for package in _kernel(edition, news)),
        Rpm("python3-dnf-plugin-versionlock", "4.3.0-1.el9", files=plugin),
        Rpm("epel-release", "9-1.el9", files={"/etc/yum.repos.d/epel.repo": template("packages/epel.repo")}),
    ]


def epel() -> list[Rpm]:
    needs = ["(kernel-devel-matched if kernel-core)"]
    return [Rpm("dkms", "3.2.2-1.el9", needs, files=programs("/usr/sbin/dkms"))]


def cuda(news: News) -> list[Rpm]:
    return [package for version in nvidia.driver_versions(news) for package in _driver(version)]


def streams(packages: list[Rpm]) -> str:
    """A numbered stream for each branch and flavour, and two that follow the newest. The default is proprietary."""
    branches = sorted({package.edition[2:5] for package in packages})
    names = {f"{branch}-{flavour}": (branch, flavour) for branch in branches for flavour in _MODULES}
    names |= {"open-dkms": (branches[-1], "open"), "latest-dkms": (branches[-1], "dkms")}
    documents: list[object] = [
        {"document": "modulemd-defaults", "version": 1, "data": {"module": "nvidia-driver", "stream": "latest-dkms"}}
    ]
    for stream, (branch, flavour) in names.items():
        others = set(_MODULES.values()) - {_MODULES[flavour]}
        members = [each.artifact for each in packages if each.edition[2:5] == branch and each.name not in others]
        data = {"name": "nvidia-driver", "stream": stream, "version": len(packages), "context": "1ab"}
        data |= {"arch": platform.machine(), "summary": "a stand-in", "description": "a stand-in"}
        data |= {"license": {"module": ["none"]}, "artifacts": {"rpms": members}}
        documents.append({"document": "modulemd", "version": 2, "data": data})
    return yaml.safe_dump_all(documents, explicit_start=True, explicit_end=True)


def _kernel(edition: str, news: News) -> list[Rpm]:
    release = f"{edition}.{platform.machine()}"
    image = nvidia.kernel_image("kernel-core", edition, release, f"add-entry {release}")
    if release == RELEASES[0] and news.headers_withdrawn:
        return [image]
    source = f"/usr/src/kernels/{release}"
    devel = Rpm(
        "kernel-devel",
        edition,
        provides=["installonlypkg(kernel)"],
        files={f"{source}/Makefile": "", f"/usr/lib/modules/{release}/build": Link(source)},
    )
    matched = Rpm(
        "kernel-devel-matched",
        edition,
        requires=[f"{each.name} = {each.edition}" for each in (image, devel)],
    )
    return [image, devel, matched]


def _driver(version: str) -> list[Rpm]:
    edition, exact = f"3:{version}-1.el9", f"= 3:{version}"
    module = f"-m nvidia -v {version} -q"
    # A failed build does not fail the package, and only the running kernel gets a module.
    scripts = {
        "post": "\n".join(f"dkms {action} {module} || :" for action in ("add", "build", "install --force")),
        "preun": f"dkms remove {module} --all || :",
    }
    return [
        *(
            Rpm(
                name,
                edition,
                requires=[f"nvidia-kmod-common {exact}", "dkms"],
                provides=[f"nvidia-kmod {exact}"],
                conflicts=[other for other in _MODULES.values() if other != name],
                files=dkms_source("nvidia", version, flavour == "open"),
                scripts=scripts,
            )
            for flavour, name in _MODULES.items()
        ),
        Rpm(
            "nvidia-kmod-common",
            edition,
            [f"nvidia-kmod {exact}", "nvidia-modprobe"],
            files={"/usr/lib/modprobe.d/nvidia.conf": "blacklist nouveau\n", "/etc/modprobe.d/nvidia-modeset.conf": ""},
        ),
        Rpm("nvidia-modprobe", edition),
        Rpm(
            "libnvidia-ml",
            edition,
            files=library(LIBRARY_DIRECTORY, "libnvidia-ml", version),
            scripts=nvidia.ldconfig(),
        ),
        Rpm(
            "nvidia-driver-cuda-libs",
            edition,
            [f"libnvidia-ml {exact}"],
            files=library(LIBRARY_DIRECTORY, "libcuda", version),
            scripts=nvidia.ldconfig(),
        ),
        Rpm(
            "nvidia-driver-cuda",
            edition,
            [f"{name} {exact}" for name in ("nvidia-driver-cuda-libs", "nvidia-kmod-common", "nvidia-persistenced")],
            files={"/usr/bin/nvidia-smi": template("packages/nvidia-smi")},
        ),
        nvidia.persistenced(edition, []),
    ]

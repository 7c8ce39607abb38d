"""Kernel packages named after the host's release, which nodes share, and the tools that go with them."""

import platform

from .. import grub
from ..layout import KERNEL_RELEASE
from ..sim import elf
from ..trees import Link, Tree, read_tree
from .news import ORDINARY, News
from .package import Package, Snippet, programs

# Ubuntu's kernel names its compiler with a version, and its headers do not depend on it.
UBUNTU_COMPILER = f"{platform.machine()}-linux-gnu-gcc-13"


def kernels(news: News, flavour: str, *, as_ubuntu: bool) -> list[Package]:
    packages = []
    for release, version in news.kernels.items():
        image = _image(release, version, UBUNTU_COMPILER if as_ubuntu else "gcc")
        exact = f"{image.name} (= {version})"
        packages.append(image)
        # A metapackage follows the newest kernel only.
        metapackages = [Package(f"linux-image-{flavour}", version, depends=[exact])]
        if as_ubuntu:
            extra = _extra_modules(release, version, image.name)
            packages.append(extra)
            metapackages[0].depends.append(extra.name)
            metapackages.append(Package("linux-image-virtual", version, depends=[exact]))
        else:
            image.files = {**image.files, **_infiniband(release)}
        if release != KERNEL_RELEASE or not news.headers_withdrawn:
            headers = _headers(release, version, [] if as_ubuntu else [exact])
            packages.append(headers)
            metapackages.append(Package(f"linux-headers-{flavour}", version, depends=[f"{headers.name} (= {version})"]))
    return [*packages, *metapackages, Package("grub-pc", "2.12-1", files=grub.files(as_debian=True))]


def ordinary(news: News) -> list[Package]:
    """Two that no node has at first: one of the system's, and one of Kubernetes'."""
    return [Package(name, news.ordinary_version) for name in ORDINARY]


def initramfs_tools() -> Package:
    return Package("initramfs-tools", "0.148.3", files=programs("/usr/sbin/update-initramfs", "/usr/bin/lsinitramfs"))


def dkms() -> Package:
    return Package("dkms", "3.2.2-1", depends=["kmod"], files=programs("/usr/sbin/dkms") | read_tree("packages/dkms"))


def _image(release: str, version: str, compiler: str) -> Package:
    modules = f"/usr/lib/modules/{release}"
    nouveau = elf.kernel_module("nouveau", release, ["license=GPL and additional rights"])
    return Package(
        f"linux-image-{release.lower()}",
        version,
        source="linux",
        depends=["kmod", "initramfs-tools", "grub-pc"],
        files={
            f"/boot/vmlinuz-{release}": "",
            f"/boot/config-{release}": f'CONFIG_CC_VERSION_TEXT="{compiler} (Invented 13.3.0-1) 13.3.0"\n',
            f"{modules}/kernel/drivers/gpu/drm/nouveau/nouveau.ko": nouveau,
            **{f"{modules}/modules.{index}": "" for index in ("order", "builtin", "builtin.modinfo")},
        },
        snippets=[Snippet("kernel-image", {"release": release})],
    )


def _infiniband(release: str) -> Tree:
    top = f"/usr/lib/modules/{release}/kernel/drivers/infiniband"
    places = {"ib_umad": "core", "mlx5_ib": "hw/mlx5"}
    return {f"{top}/{place}/{name}.ko": elf.kernel_module(name, release, []) for name, place in places.items()}


def _extra_modules(release: str, version: str, image: str) -> Package:
    return Package(
        f"linux-modules-extra-{release.lower()}",
        version,
        source="linux",
        depends=[image],
        files=_infiniband(release),
        snippets=[Snippet("modules", {"release": release})],
    )


def _headers(release: str, version: str, depends: list[str]) -> Package:
    source = f"/usr/src/linux-headers-{release}"
    return Package(
        f"linux-headers-{release.lower()}",
        version,
        source="linux",
        depends=depends,
        files={f"{source}/Makefile": "", f"/usr/lib/modules/{release}/build": Link(source)},
        snippets=[Snippet("kernel-headers", {"release": release})],
    )

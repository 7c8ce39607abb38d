"""Stand-ins for Debian 13's kernel and NVIDIA packages, with the names, components and relations of the real ones."""

from ..layout import ARCHITECTURE, LIBRARY_DIRECTORY
from ..trees import template
from . import kernel
from .news import News
from .package import Package, Snippet, dkms_source, library, programs

_SOURCE = "nvidia-graphics-drivers"


def packages(news: News) -> list[Package]:
    version = news.driver_version("550.163.01")
    return [
        *base(news),
        kernel.dkms(),
        Package("infiniband-diags", "56.1-1"),
        *_support(version),
        *_modules(version, is_open=False),
        *_modules(version, is_open=True),
        *_userspace(version),
    ]


def base(news: News) -> list[Package]:
    return [
        *kernel.kernels(news, ARCHITECTURE, as_ubuntu=False),
        *kernel.ordinary(news),
        kernel.initramfs_tools(),
    ]


def _alternative(link: str, target: str) -> Snippet:
    # As on Debian, no package owns the paths that programs use: they are alternatives.
    return Snippet("alternative", {"link": link, "name": f"nvidia-{link.replace('/', '-')}", "target": target})


def _support(version: str) -> list[Package]:
    helpers = ("nvidia-kernel-common", "nvidia-support", "nvidia-installer-cleanup")
    return [
        *(Package(name, "20240109+1", "contrib", "nvidia-support") for name in helpers),
        Package("nvidia-modprobe", "570.133.07-1", "contrib"),
        Package("glx-alternative-nvidia", "1.2.2", "contrib", "glx-alternatives"),
        Package("nvidia-legacy-check", f"{version}-2", "non-free", _SOURCE),
        Package(
            "nvidia-alternative", f"{version}-2", "non-free", _SOURCE, ["glx-alternative-nvidia", "nvidia-legacy-check"]
        ),
        Package(
            "firmware-nvidia-gsp",
            f"{version}-2",
            "non-free-firmware",
            _SOURCE,
            fields={"Provides": f"firmware-nvidia-gsp-{version}"},
            files={f"/usr/lib/firmware/nvidia/{version}/gsp_ga10x.bin": ""},
        ),
        # nouveau's firmware: no part of the driver, whatever its name suggests.
        Package("firmware-nvidia-graphics", "20250410-2", "non-free-firmware", "firmware-nonfree"),
    ]


def _modules(version: str, is_open: bool) -> list[Package]:
    prefix = "nvidia-open-kernel" if is_open else "nvidia-kernel"
    current = "current-open" if is_open else "current"
    origin = ("contrib", "nvidia-open-gpu-kernel-modules") if is_open else ("non-free", _SOURCE)
    settings = {
        "/etc/modprobe.d/nvidia.conf": (
            "modprobe",
            template("packages/debian/modprobe.conf", module=f"nvidia-{current}"),
        ),
        "/etc/modprobe.d/nvidia-blacklists-nouveau.conf": ("blacklists-nouveau", "blacklist nouveau\n"),
        "/etc/modprobe.d/nvidia-options.conf": ("options", ""),
        "/etc/modules-load.d/nvidia.conf": ("load", "nvidia-drm\n"),
    }
    targets = {link: f"/etc/nvidia/{current}/nvidia-{name}.conf" for link, (name, __) in settings.items()}
    support = Package(
        f"{prefix}-support",
        f"{version}-2",
        *origin,
        depends=[f"nvidia-alternative (= {version}-2)", "nvidia-kernel-common", "nvidia-modprobe"],
        fields={"Provides": f"{prefix}-support--v1"},
        files={targets[link]: text for link, (__, text) in settings.items()},
        snippets=[*(_alternative(link, target) for link, target in targets.items()), Snippet("initramfs")],
    )
    source = Package(
        f"{prefix}-dkms",
        f"{version}-2",
        *origin,
        depends=[f"firmware-nvidia-gsp-{version}", f"{prefix}-support--v1", "dkms (>= 3.0.11)"],
        fields={
            "Pre-Depends": "nvidia-installer-cleanup",
            "Provides": f"{prefix}-{version}, {prefix}-dkms-any (= {version})",
            "Recommends": "" if is_open else f"nvidia-driver (>= {version}) | libcuda1 (>= {version})",
        },
        files=dkms_source(f"nvidia-{current}", version, is_open, installed_as=f"nvidia-{current}"),
        snippets=[Snippet("dkms", {"name": f"nvidia-{current}", "version": version})],
    )
    return [support, source]


def _userspace(version: str) -> list[Package]:
    exact = f"(= {version}-2)"
    any_module = f"nvidia-kernel-dkms {exact} | nvidia-kernel-{version} | nvidia-open-kernel-{version}"
    private = f"{LIBRARY_DIRECTORY}/nvidia/current"

    def part(name: str, *depends: str, recommends: str = "", shared_object: str = "") -> Package:
        needs = [f"nvidia-alternative {exact}", *depends]
        package = Package(name, f"{version}-2", "non-free", _SOURCE, needs, {"Recommends": recommends})
        if shared_object:
            package.fields["Multi-Arch"] = "same"
            package.files = library(private, shared_object, version)
            package.snippets = [
                _alternative(f"{LIBRARY_DIRECTORY}/{shared_object}.so.1", f"{private}/{shared_object}.so.1")
            ]
        return package

    smi = part("nvidia-smi", f"libnvidia-ml1 {exact}", recommends=any_module)
    smi.files = {"/usr/lib/nvidia/current/nvidia-smi": template("packages/nvidia-smi")}
    smi.snippets = [_alternative("/usr/bin/nvidia-smi", "/usr/lib/nvidia/current/nvidia-smi")]
    return [
        smi,
        part("libnvidia-ml1", shared_object="libnvidia-ml"),
        part("libnvidia-cfg1", shared_object="libnvidia-cfg"),
        part("libnvidia-ptxjitcompiler1", shared_object="libnvidia-ptxjitcompiler"),
        part("libnvidia-pkcs11-openssl3"),
        part(
            "libcuda1",
            *("nvidia-support", f"libnvidia-ptxjitcompiler1 {exact}", f"libnvidia-pkcs11-openssl3 {exact}"),
            recommends=f"{any_module}, nvidia-smi, libnvidia-cfg1 {exact}, nvidia-persistenced",
            shared_object="libcuda",
        ),
        part("xserver-xorg-video-nvidia"),
        part(
            "nvidia-driver",
            *(f"xserver-xorg-video-nvidia {exact}", f"libnvidia-ml1 {exact}", any_module, "nvidia-support"),
            recommends=f"libcuda1 {exact}, nvidia-persistenced",
        ),
        Package(
            "nvidia-persistenced",
            "550.163.01-1",
            "contrib",
            depends=["libnvidia-cfg1"],
            files={
                **programs("/usr/bin/nvidia-persistenced"),
                "/usr/lib/systemd/system/nvidia-persistenced.service": template(
                    "packages/debian/nvidia-persistenced.service"
                ),
            },
            snippets=[Snippet("user", {"user": "nvpd"}), Snippet("units", {"units": "nvidia-persistenced.service"})],
        ),
    ]

"""The sources that the driver and the toolkit need on top of the node's own."""

from __future__ import annotations

from ..._common.codes import packages as codes
from .sources import SOURCE_PARTS, Entry, location, render

NON_FREE_FILE = f"{SOURCE_PARTS}/gpufleet-non-free.sources"
TOOLKIT_FILE = f"{SOURCE_PARTS}/gpufleet-nvidia-container-toolkit.sources"
# apt tells an armoured key from a binary one by this name's ending.
TOOLKIT_KEY = "/etc/apt/keyrings/gpufleet-nvidia-container-toolkit"
NVIDIA_FILE = f"{SOURCE_PARTS}/gpufleet-nvidia-driver.sources"
NVIDIA_KEY = "/etc/apt/keyrings/gpufleet-nvidia-driver"
PREFERENCE_PARTS = "/etc/apt/preferences.d"
NVIDIA_PREFERENCES = f"{PREFERENCE_PARTS}/gpufleet-nvidia-driver"

_HEADER = "# Managed by gpufleet.nvidia.\n"
_DRIVER_COMPONENTS = ("contrib", "non-free", "non-free-firmware")
# At the priority of installed packages, the repository wins only where no other has the name.
LAST_RESORT = f"{_HEADER}Package: *\nPin: release l=NVIDIA CUDA\nPin-Priority: 100\n"
_NVIDIA_HOST = "developer.download.nvidia.com/"
_NVIDIA_ARCHITECTURES = {"amd64": "x86_64", "arm64": "sbsa"}
_NVIDIA_KEYS = {"debian12": "3bf863cc", "debian13": "8793F200", "ubuntu2204": "3bf863cc", "ubuntu2404": "3bf863cc"}
_NEWEST_NVIDIA_KEY = "60DF8A40"


def refuse_conflicts(entries: list[Entry]) -> None:
    """apt stops reading all of its sources when one is declared with two different keys."""
    first: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        archive = (location(entry.uri), entry.suite)
        # The first key that is named counts for the entries before it too.
        twin = first.setdefault(archive, entry) if "signed-by" in entry.options else first.get(archive, entry)
        if twin.options.get("signed-by", "").split() != entry.options.get("signed-by", "").split():
            raise codes.APT_SOURCE_CONFLICT.refusal(
                f"{location(entry.uri)} is declared in {twin.place} and in {entry.place} with different keys.",
                "Delete one of the two entries.",
            )


def non_free_source(entries: list[Entry], debian_archives: set[tuple[str, str]]) -> str:
    """The missing components of each Debian archive that the node uses: the same mirror, the same key."""
    stanzas = {}
    theirs = [entry for entry in entries if entry.binary and entry.file != NON_FREE_FILE]
    # The last entry of an archive has its key, if any has.
    for entry in theirs:
        archive = (location(entry.uri), entry.suite)
        present = {
            name for other in theirs if (location(other.uri), other.suite) == archive for name in other.components
        }
        missing = tuple(name for name in _DRIVER_COMPONENTS if name not in present)
        if archive in debian_archives and missing:
            stanzas[archive] = render(entry._replace(components=missing))
    return _HEADER + "\n".join(stanzas.values()) if stanzas else ""


def declared_elsewhere(entries: list[Entry], url: str) -> bool:
    """Whether the node already has the toolkit's repository, which is then reused."""
    found = [
        entry
        for entry in entries
        if entry.binary
        and entry.file != TOOLKIT_FILE
        and f"{location(entry.uri)}/".startswith(f"{location(url)}/stable/")
    ]
    _refuse_unsigned(found, "toolkit", "container_toolkit")
    return bool(found)


def nvidia_directory(url: str, architecture: str) -> str:
    """`url` ends with the distribution. NVIDIA's arm64 directory is for Tegra; servers are under sbsa."""
    if architecture not in _NVIDIA_ARCHITECTURES:
        raise codes.APT_REFRESH_FAILED.refusal(
            f"NVIDIA's repository has no drivers for {architecture}.", "Set host_driver_source=distribution."
        )
    return f"{url.rstrip('/')}/{_NVIDIA_ARCHITECTURES[architecture]}"


def nvidia_key_url(directory: str) -> str:
    return f"{directory}/{_NVIDIA_KEYS.get(directory.split('/')[-2], _NEWEST_NVIDIA_KEY)}.pub"


def nvidia_declared_elsewhere(entries: list[Entry], directory: str) -> str | None:
    """The location of the node's own entry. Its mirror also stands for NVIDIA's server, which it may not reach."""
    wanted = location(directory)
    ending = "/" + "/".join(wanted.split("/")[-2:]) if wanted.startswith(_NVIDIA_HOST) else wanted
    found = [
        each for each in entries if each.binary and each.file != NVIDIA_FILE and location(each.uri).endswith(ending)
    ]
    _refuse_unsigned(found, "driver", "host_driver")
    return location(found[0].uri) if found else None


def nvidia_source(directory: str, key_path: str) -> str:
    return _HEADER + render(Entry(NVIDIA_FILE, 0, True, f"{directory}/", "/", (), {"signed-by": key_path}))


def release_pin(version: str) -> str:
    """Makes one driver release apt's choice, above the 1000 of NVIDIA's pinning packages."""
    return (
        f"Package: /nvidia|^libcuda|^libnv|^cuda-drivers/\nPin: version /^([0-9]+:)?{version}-/\nPin-Priority: 1001\n"
    )


def _refuse_unsigned(entries: list[Entry], what: str, role: str) -> None:
    for entry in entries:
        if any(entry.options.get(name, "no").lower() in ("yes", "true") for name in ("trusted", "allow-insecure")):
            raise codes.APT_SOURCE_UNSIGNED.refusal(
                f"{entry.place} accepts the {what}'s packages without checking their signature.",
                f"Delete that entry. To keep it, set {role}_manage_repository=false.",
            )


def toolkit_source(url: str, key_path: str) -> str:
    uri = f"{url.rstrip('/')}/stable/deb/$(ARCH)"
    return _HEADER + render(Entry(TOOLKIT_FILE, 0, True, uri, "/", (), {"signed-by": key_path}))

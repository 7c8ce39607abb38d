"""The driver's extension images: where they lie, and which are merged."""

from __future__ import annotations

import os
import re
import stat
from dataclasses import dataclass

from .._common.host import Host

# In systemd-sysext's order of precedence.
DIRECTORIES = ("/etc/extensions", "/run/extensions", "/var/lib/extensions")
RELEASES = "/usr/lib/extension-release.d"
FLAVOUR = r"nvidia-open-[a-z0-9][a-z0-9-]*|nvidia-drivers-\d+(?:-open)?"
VERSION = r"\d[A-Za-z0-9.~^+-]*"
_SUFFIX = re.compile(r"(\.sysext)?(\.raw)?(\.v)?$")
# Bluefin's nvidia-open-595_26.10.3, and Flatcar's flatcar-nvidia-drivers-570-open-4459.2.0.
_NAME = re.compile(rf"(?:flatcar-)?({FLAVOUR})(?:[_-]({VERSION}))?")


@dataclass(frozen=True)
class Image:
    path: str
    flavour: str
    # Of the OS that it is for. None if it does not say.
    version: str | None

    def fits(self, version: str) -> bool:
        return self.version in (None, version)


def scan(host: Host) -> tuple[list[Image], list[Image]]:
    """The images that systemd-sysext considers, whichever OS they are for, and the masks."""
    images: list[Image] = []
    masks: dict[str, Image] = {}
    for directory in DIRECTORIES:
        for image in _named_like_images(host, directory):
            name = _SUFFIX.sub("", os.path.basename(image.path))
            if _is_mask(host, image.path):
                masks.setdefault(name, image)
            elif name not in masks and _has_content(host, image.path):
                images.append(image)
    return images, list(masks.values())


def stored_in(host: Host, directory: str) -> list[Image]:
    """Images in a directory that is not scanned."""
    return [image for image in _named_like_images(host, directory) if _has_content(host, image.path)]


def merged(host: Host) -> list[Image]:
    """Each by its release file."""
    found = []
    for entry in host.listdir(RELEASES):
        if name := _NAME.fullmatch(entry.removeprefix("extension-release.")):
            version = re.search(rf"""(?m)^VERSION_ID=["']?({VERSION})""", host.read(f"{RELEASES}/{entry}") or "")
            found.append(Image(f"{RELEASES}/{entry}", name[1], version[1] if version else None))
    return found


def _named_like_images(host: Host, directory: str) -> list[Image]:
    """Any other name could not match the release file inside a driver's image, and so never merges one."""
    names = ((entry, _NAME.fullmatch(_SUFFIX.sub("", entry))) for entry in host.listdir(directory))
    return [Image(f"{directory}/{entry}", name[1], name[2]) for entry, name in names if name and entry.isprintable()]


def _is_mask(host: Host, path: str) -> bool:
    return host.readlink(path) == os.devnull or (stat.S_ISDIR(_mode(host, path)) and not host.listdir(path))


def _has_content(host: Host, path: str) -> bool:
    mode = _mode(host, path)
    return bool(host.listdir(path)) if stat.S_ISDIR(mode) else stat.S_ISREG(mode) and path.endswith(".raw")


def _mode(host: Host, path: str) -> int:
    try:
        return host.mode(path)
    except OSError:  # A dangling link.
        return 0

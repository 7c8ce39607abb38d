"""What a package manager offers, and what it would do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .managers import APT


@dataclass(frozen=True)
class Question:
    # What to simulate, each as install or purge, followed by packages.
    transactions: Sequence[Sequence[str]] = ()
    # Updates of the whole system to simulate, each as the patterns of the packages that stay as they are.
    updates: Sequence[Sequence[str]] = ()
    versions_of: Sequence[str] = ()
    # Answer as if these were not installed.
    without: Sequence[str] = ()
    # apt: and as if these were not held.
    unheld: Sequence[str] = ()
    # Fetch fresh metadata, with `sources` added to the node's own.
    refresh: bool = True
    sources: Mapping[str, Any] = field(default_factory=dict)
    # apt: also what `ubuntu-drivers list` prints.
    ubuntu_drivers: bool = False
    # apt: only the versions of NVIDIA's repository, or of a security suite where one has the package.
    nvidia_only: bool = False
    # For `updates`, with any manager: only those for security, if a source tells which they are.
    security_only: bool = False
    # apt: simulate with this release of the driver as the first choice.
    nvidia_version: str | None = None
    # dnf: also the streams of module nvidia-driver.
    streams: bool = False


@dataclass(frozen=True)
class Change:
    name: str
    old_version: str | None
    new_version: str | None


@dataclass(frozen=True)
class Simulation:
    changes: list[Change]
    # Empty when the package manager would go ahead.
    error: str = ""
    manager: str = APT
    # Only apt tells.
    download_kib: int = 0
    installed_kib: int = 0
    # Of an update with apt or dnf: the packages whose newer version it leaves out.
    kept_back: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Preview:
    simulations: list[Simulation] = field(default_factory=list)
    # Newest first.
    versions: dict[str, list[str]] = field(default_factory=dict)
    ubuntu_drivers: str = ""
    refresh_complaints: str = ""
    # Of dnf's module nvidia-driver.
    streams: list[str] = field(default_factory=list)
    enabled_stream: str = ""
    # By package and version, its priority under apt's preferences.
    priorities: dict[str, dict[str, int]] = field(default_factory=dict)
    updates: list[Simulation] = field(default_factory=list)
    tells_security: bool = False

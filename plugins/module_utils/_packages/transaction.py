"""One change of a node's packages, in terms that every package manager shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PackageFiles:
    """Files at exact versions, kept on the node because archives drop them."""

    directory: str
    # By name.
    versions: Mapping[str, str]


@dataclass(frozen=True)
class Transaction:
    """It can be asked for again wherever it was cut off."""

    # From the repositories, each as name[:architecture][=version].
    install: Sequence[str] = ()
    # Whether `install` updates the system: no package becomes manual, and `apply` needs only what `download` got.
    is_update: bool = False
    # What the planner needs on top of the node's own repositories. None leaves them and their lists alone.
    sources: Mapping[str, Any] | None = None
    # What goes again if the install fails.
    undo: Sequence[str] = ()
    # These may go, unless they are also installed. None forbids every removal.
    remove: Sequence[str] | None = None
    # Installed in place of those in `remove`.
    files: PackageFiles | None = None
    # Installed packages whose files `download` saves, for a rollback.
    keep_old: PackageFiles | None = None
    # Whether to begin by configuring the packages of an install that was cut short.
    finish: bool = False
    # A kernel for which DKMS is to build the module.
    build: str | None = None
    # Set last, in this order.
    unhold: Sequence[str] = ()
    hold: Sequence[str] = ()
    automatic: Sequence[str] = ()

    @property
    def replaces(self) -> bool:
        """Whether it may take packages away, and so must be simulated first."""
        return self.remove is not None or self.files is not None

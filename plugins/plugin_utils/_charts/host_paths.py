"""Where the operator's pods look for the host's root and for the driver."""

from __future__ import annotations

import posixpath

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.value_tree import Values, get
from .builder import ValuesBuilder

# The driver pod puts it there, whatever the values say (assets/state-driver).
_OPERATORS_DRIVER = "/run/nvidia/driver"
# The validator mounts the directory at the same path, where these would hide its program or the host's root.
_VALIDATORS_OWN = ("/", "/usr", "/usr/bin", "/host")


def check_host_paths(builder: ValuesBuilder, values: Values) -> None:
    directory = posixpath.normpath(str(get(values, "hostPaths.driverInstallDir") or _OPERATORS_DRIVER))
    if builder.wanted.driver and directory != _OPERATORS_DRIVER:
        builder.refuse(
            codes.VALUES_CONFLICT,
            "With this hostPaths.driverInstallDir, the validator would look where the operator's driver is not.",
            f"Set it to {_OPERATORS_DRIVER}.",
        )
    elif directory in _VALIDATORS_OWN or not directory.startswith("/"):
        builder.refuse(
            codes.VALUES_CONFLICT,
            "With this hostPaths.driverInstallDir the validator cannot start, and every operand waits for it.",
            "Remove it: the validator finds a host's driver by itself.",
        )
    if posixpath.normpath(str(get(values, "hostPaths.rootFS") or "/")) != "/":
        builder.refuse(
            codes.VALUES_CONFLICT,
            "With this hostPaths.rootFS, the operands would not find the hosts' files, whose root is /.",
            "Remove it from your values.",
        )

"""RPM files at exact versions, kept on the node because repositories drop them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping

from ..._common.codes import migration
from ..._common.host import Host
from ..transaction import PackageFiles
from .database import Rpm
from .scratch import Scratch, describe_file
from .tool import Tool


def file_of(directory: str, name: str, version: str) -> str:
    # dnf and zypper read a file's name as a URL, in which a percent sign would mean something.
    return f"{directory}/{name.replace(':', '.')}_{version}.rpm"


def cached(host: Host, tool: Tool, rpm: Rpm) -> str | None:
    """With keepcache, or zypper's keeppackages."""
    places = (f"{tool.cache}/*/packages", f"{tool.cache}/packages/*", f"{tool.cache}/packages/*/*")
    files = (file for place in places for file in host.glob(f"{place}/{rpm.label}.rpm"))
    return next((file for file in files if describe_file(host, file) == [rpm]), None)


def keep(host: Host, scratch: Scratch, wanted: PackageFiles, at_hand: Mapping[Rpm, str]) -> None:
    directory, packages = wanted.directory, wanted.versions
    os.makedirs(directory, exist_ok=True)
    sources = {(rpm.qualified_name, rpm.version): file for rpm, file in at_hand.items()}
    fault = ""
    if missing := [f"{name}={version}" for name, version in packages.items() if (name, version) not in sources]:
        fetched, fault = scratch.download([*missing, *sources.values()])
        sources = {**{(rpm.qualified_name, rpm.version): str(file) for rpm, file in fetched.items()}, **sources}
    for name, version in packages.items():
        try:
            shutil.copyfile(sources[name, version], host.path(file_of(directory, name, version)))
        except (KeyError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else fault or "it was not downloaded"
            raise migration.WAY_BACK_MISSING.refusal(
                f"{name}={version} cannot be saved in {directory}: {cause}",
                "Check the free space there and in /var/tmp, and the node's repositories.",
            ) from error

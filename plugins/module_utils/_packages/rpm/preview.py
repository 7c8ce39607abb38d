"""What dnf or zypper could install and what it would do, asked in a scratch copy."""

from __future__ import annotations

from collections.abc import Sequence

from ..preview import Preview
from .dnf import Dnf, enabled_stream
from .scratch import Scratch


def preview(
    scratch: Scratch, transactions: Sequence[Sequence[str]], versions_of: Sequence[str], *, streams: bool
) -> Preview:
    """A transaction is install or purge, followed by packages."""
    tool = scratch.tool
    offered = [rpm for rpm in reversed(tool.available(versions_of)) if scratch.locks.allows(rpm)] if versions_of else []
    return Preview(
        simulations=[tool.simulate("remove" if verb == "purge" else verb, names) for verb, *names in transactions],
        versions={
            name: list(dict.fromkeys(rpm.version for rpm in offered if rpm.qualified_name == name))
            for name in versions_of
        },
        refresh_complaints=scratch.refresh_complaints,
        streams=tool.streams() if streams and isinstance(tool, Dnf) else [],
        enabled_stream=enabled_stream(scratch.view),
    )

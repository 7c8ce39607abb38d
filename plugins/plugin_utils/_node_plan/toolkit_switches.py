"""Set one of the switches at the top of the host toolkit's config. Its runtime reads them at each container's start."""

from __future__ import annotations

from ...module_utils._common.codes.files import FILE_UNREADABLE
from ...module_utils._node.toolkit import CONFIG
from .._clients.shell.changes import Operation, operation


def set_switch(text: str, name: str, *, on: bool) -> list[Operation]:
    """`nvidia-ctk config` would drop the file's comments."""
    # Imported here so that a converged node does not pay for the TOML editor.
    import tomlkit

    try:
        document = tomlkit.parse(text)
    except ValueError as error:
        raise FILE_UNREADABLE.refusal(f"{CONFIG} is not TOML: {error}.", "Correct it, or delete it.") from None
    document[name] = on
    return [operation("back_up", CONFIG), operation("write", CONFIG, tomlkit.dumps(document))]

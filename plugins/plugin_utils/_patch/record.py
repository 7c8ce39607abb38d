"""The host's record of a patch, from its first change to its end."""

from __future__ import annotations

import json
from dataclasses import MISSING, asdict, dataclass, field, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from ...module_utils._common.codes.node import RECORD_UNREADABLE
from ...module_utils._common.paths import PATCH
from ...module_utils._common.records import read_record
from ...module_utils._node.facts import Node
from ...module_utils._patch.boot_loader import BootLoader
from .._clients.decode import decode
from .._migration.record import SavedPackage
from .plan import Patch

FORMAT_VERSION = 1
# The step that has begun. From `booting` on, `boot_id` is of the boot that must end.
INSTALLING, BOOTING, RESTORING, DONE = STEPS = ("installing", "booting", "restoring", "done")


@dataclass(frozen=True)
class Record:
    patch: Patch
    loader: BootLoader
    old_kernel: str
    old_driver: str | None
    # What a failure puts back, and what it takes away.
    saved: list[SavedPackage]
    added: list[str]
    # Whether DKMS builds the driver's module.
    builds: bool
    # The other modules that the new kernel must have.
    modules: list[str]
    # What the Node offered.
    resources: dict[str, int] = field(default_factory=dict)
    step: str = INSTALLING
    boot_id: str = ""
    # Why it is restoring.
    cause: str = ""

    def as_text(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **asdict(self)})


def stored_record(node: Node) -> Record | None:
    if PATCH not in node.files:
        return None
    stored = read_record(node.files[PATCH], FORMAT_VERSION, [each.name for each in fields(Record)], PATCH)
    if _is_of(Record, stored) and stored["step"] in STEPS:
        return decode(Record, stored)
    raise RECORD_UNREADABLE.refusal(
        f"{PATCH} is damaged.", "Check the node's kernel and driver, and delete the record."
    )


def _is_of(kind: Any, data: Any) -> bool:
    """`decode` trusts its input, and a record says which packages are removed."""
    origin, parts = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        needed = {each.name for each in fields(kind) if each.default is each.default_factory is MISSING}
        is_whole = isinstance(data, dict) and needed <= data.keys()
        return is_whole and all(_is_of(hints[name], data[name]) for name in hints.keys() & data.keys())
    if origin in (list, dict):
        items = data.values() if isinstance(data, dict) else data
        return isinstance(data, origin) and all(_is_of(parts[-1], each) for each in items)
    if origin is Literal:
        return data in parts
    if origin is UnionType or type(None) in parts:
        return any(_is_of(each, data) for each in parts)
    return kind is Any or isinstance(data, kind)

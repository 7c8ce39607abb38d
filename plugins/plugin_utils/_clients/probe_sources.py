"""The files that read a node, packed for module `private_plan`."""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path(__file__).parents[2] / "module_utils"
# Also inside functions. A pattern, because parsing each file would slow the start of every run.
_RELATIVE_IMPORT = re.compile(r"(?m)^ *from (\.+)([\w.]*) import (\([^)]*\)|.*)")


def sources_of(first: str) -> dict[str, str]:
    """By module name, that file of module_utils and all that it may import."""
    sources, pending = {}, [first]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name] = _ROOT.joinpath(*name.split(".")).with_suffix(".py").read_text(encoding="utf-8")
            pending += _imported(name, sources[name])
    return sources


def _imported(importer: str, text: str) -> Iterator[str]:
    for dots, module, names in _RELATIVE_IMPORT.findall(text):
        parts = [*importer.split(".")[: -len(dots)], *filter(None, module.split("."))]
        if _ROOT.joinpath(*parts).is_dir():
            yield from (".".join([*parts, name]) for name in re.findall(r"(\w+)(?: as \w+)?", names))
        else:
            yield ".".join(parts)


# At import, so that no host's forked worker has to.
PACKED = base64.b64encode(zlib.compress(json.dumps(sources_of("_node.reply")).encode(), level=1)).decode()

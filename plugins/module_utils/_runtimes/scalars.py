"""Single top-level values from the YAML files of the kubelet, RKE2 and k3s. Nodes have no YAML library."""

from __future__ import annotations

import json
import re

from .._containerd.syntax import unquote

_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:''|[^'])*'""")


def top_level_value(text: str, key: str) -> str | None:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if isinstance(document, dict):
        value = document.get(key)
        return json.dumps(value) if isinstance(value, bool) else value if isinstance(value, str) else None
    # A file pasted from a heredoc is often indented as a whole.
    first_key = re.search(r"""(?m)^([ \t]*)["']?\w""", text)
    indent = first_key[1] if first_key else ""
    values = re.findall(rf"""(?m)^{indent}["']?{re.escape(key)}["']?[ \t]*:[ \t]+([^#\s].*)""", text)
    return _as_meant(values[-1]) if values else None


def _as_meant(written: str) -> str:
    if not (quoted := _QUOTED.match(written)):
        return re.split(r"[ \t]#", written)[0].rstrip()
    if written[0] == "'":
        return quoted[0][1:-1].replace("''", "'")
    # But for \x, the escapes are TOML's.
    return unquote(re.sub(r"\\.", lambda escape: r"\u00" if escape[0] == r"\x" else escape[0], quoted[0]))

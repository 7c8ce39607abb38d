"""Run calls of a script's functions on a node, and get their output back intact."""

from __future__ import annotations

import base64
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ....module_utils._common.codes.sysext import SHELL_FAILED
from ....module_utils._common.host import SYSTEM_PATH, Completed

# Runs bash on the node, with this script on its standard input.
Shell = Callable[[bytes], Completed]

# Before systemd 258, systemd-sysupdate is in the last of these.
_PRELUDE = f"export LC_ALL=C PATH=$PATH:{':'.join(SYSTEM_PATH)}:/usr/lib/systemd\n"
# A login may print before and after the script, and Ansible decodes all output as text.
_FRAMED = re.compile(r"gpufleet<([\w+/=]*)>gpufleet")


def call(shell: Shell, script: str, calls: Iterable[Sequence[str]]) -> bytes:
    """bash parses a whole group before it runs any of it, so a script that arrives in part does nothing."""
    lines = [Path(__file__).with_name(script).read_text(), *map(shlex.join, calls)]
    body = "\n".join(lines)
    # The group is no part of a && list, in which bash would ignore every `set -e`.
    text = f"{_PRELUDE}printf 'gpufleet<'\n(\n{body}\n) </dev/null | base64 -w0\n(($?)) || printf '>gpufleet'\n"
    completed = shell(text.encode(errors="surrogateescape"))
    if framed := _FRAMED.search(completed.stdout):
        return base64.b64decode(framed[1])
    raise SHELL_FAILED.refusal(
        f"bash ended with status {completed.rc}: {completed.stderr.strip()[-300:] or 'no message'}.",
        "A node without Python needs bash 4.4 and coreutils.",
    )

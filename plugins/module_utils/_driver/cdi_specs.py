"""Have nvidia-ctk describe the loaded driver in CDI specs."""

from __future__ import annotations

from collections.abc import Sequence

from .._common.commands import failure, must_run
from .._common.host import Host
from .._node.cdi import CREATE_UVM, UVM


def generate_specs(host: Host, specs: Sequence[str], *, may_be_empty: bool = False) -> bool:
    """Whether any was written. With `may_be_empty`, GPUs in MIG mode without an instance are no failure."""
    if not host.exists(UVM):
        for creating in CREATE_UVM:
            must_run(host, creating)
    written = False
    for spec in specs:
        argv = ["nvidia-ctk", "cdi", "generate", f"--output={spec}"]
        done = host.run(argv, timeout=1800)
        if not (done.ok or (may_be_empty and "empty device edits" in done.output)):
            raise failure(argv, done)
        written = written or done.ok
    return written

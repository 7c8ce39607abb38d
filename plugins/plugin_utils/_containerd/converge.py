"""The work of `containerd_runtime_config`, for its action and for any other that wants its verdict."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ...module_utils._common.codes.containerd import TOMLKIT_MISSING
from ...module_utils._common.codes.files import FILE_CHANGED_MEANWHILE
from ...module_utils._common.findings import Refusal
from ...module_utils._containerd.options import Options
from .session import Session

try:
    from tomlkit import TOMLDocument
except ImportError:
    HAS_TOMLKIT = False
else:
    # Releases before 0.11 import, but cannot unwrap.
    HAS_TOMLKIT = hasattr(TOMLDocument, "unwrap")

__all__ = ["MODULE", "Options", "converge"]

MODULE = "gpufleet.nvidia.containerd_runtime_config"

# Each lost attempt is another run's success, so this many runs can edit one config at once.
_ATTEMPTS = 20


class _StepFailed(Exception):
    def __init__(self, result: dict[str, Any]) -> None:
        super().__init__(result.get("msg"))
        self.result = result


def converge(execute: Callable[[dict[str, Any]], dict[str, Any]], options: Options, check_mode: bool) -> dict[str, Any]:
    """Return the task's result, with `failed` set after a refusal.

    `execute` runs `MODULE` on the node with the arguments given: once if nothing changes, else three or four times.
    With `check_mode`, containerd still tries the edit, but it is not written, whatever mode the module runs in.
    """

    def step(request: dict[str, Any]) -> dict[str, Any]:
        arguments = {name: value for name, value in asdict(options).items() if value is not None}
        result = execute({**arguments, "_step": request})
        if result.get("failed"):
            raise _StepFailed(result)
        return result

    try:
        if not HAS_TOMLKIT:
            raise TOMLKIT_MISSING.refusal(
                "Editing containerd's config needs the Python library tomlkit on the controller.",
                f"Run: {shlex.quote(sys.executable)} -m pip install 'tomlkit>=0.11.8'",
            )
        return _after_other_runs(lambda: Session(step, options), check_mode)
    except Refusal as refusal:
        failure = refusal.as_result()
    except _StepFailed as error:
        failure = {name: value for name, value in error.result.items() if name != "invocation"}
    return {"findings": [], **failure, "failed": True, "changed": False, "restart_required": False, "files": []}


def _after_other_runs(inspect: Callable[[], Session], check_mode: bool) -> dict[str, Any]:
    """Plan again if another run of ours wrote first. Any other program may not be done, so its write stops us."""
    session = inspect()
    for __ in range(_ATTEMPTS - 1):
        try:
            return session.run(check_mode)
        except _StepFailed as error:
            if [finding["code"] for finding in error.result.get("findings", ())] != [FILE_CHANGED_MEANWHILE.name]:
                raise
            overtaken, session = session, inspect()
            if session.earlier_edits == overtaken.earlier_edits:
                raise
    return session.run(check_mode)

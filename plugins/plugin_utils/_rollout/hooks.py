"""The user's task files, which each node runs at its own pace."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._common.codes.cluster import HOOK_UNFIT
from ...module_utils._common.codes.node import SETTING_INVALID
from .context import Context

# The first two end the whole run under host_pinned, and the others would skip the uncordon.
_UNFIT_ACTIONS = ("pause", "add_host")
_UNFIT_METAS = ("end_play", "end_host", "end_batch")


def check_hooks(context: Context) -> None:
    options = context.options
    for name, path in (("before_drain", options.before_drain), ("before_uncordon", options.before_uncordon)):
        if path and not os.path.isfile(path):
            # The value may be a command with a token in it.
            raise SETTING_INVALID.refusal(
                f"node_migration_{name} names no file.",
                f"Give the path of a task file. A relative one starts at {os.getcwd()}.",
            )
        if path and (unfit := sorted({word for task in _tasks(context, path, {}, []) for word in _unfit(task)})):
            raise HOOK_UNFIT.refusal(
                f"node_migration_{name} uses {' and '.join(unfit)}, but each node runs its hooks at its own pace.",
                "Use wait_for with a timeout instead of pause, and move the others to a play of their own.",
            )


def delegates(context: Context, path: str) -> list[str]:
    """The hosts that a hook certainly needs. Ansible would go on past a task that cannot reach one."""
    tasks = (task for task in _tasks(context, path, {}, []) if not {"when", "ignore_unreachable"} & task.keys())
    named = (context.task.rendered(task["delegate_to"]) for task in tasks if "delegate_to" in task)
    return sorted({str(name) for name in named if name} - {"localhost", "127.0.0.1"})


def _unfit(task: Mapping[str, Any]) -> Iterator[str]:
    for key, value in task.items():
        if key in _UNFIT_ACTIONS or (key == "run_once" and value):
            yield key
        elif key == "meta" and value in _UNFIT_METAS:
            yield f"meta: {value}"


def _tasks(context: Context, path: str, inherited: Mapping[str, Any], seen: list[str]) -> Iterator[dict[str, Any]]:
    """Also those of blocks and included files, each with the conditions that it inherits."""
    pending = [(each, inherited) for each in context.task.load_tasks(path)]
    while pending:
        written, above = pending.pop()
        if not isinstance(written, Mapping):
            continue
        task = {**above, **{re.sub(r"^ansible\.(builtin|legacy)\.", "", str(key)): written[key] for key in written}}
        yield task
        handed_on: dict[str, Any] = {key: task[key] for key in ("when", "ignore_unreachable") if key in task}
        pending += [(each, handed_on) for part in ("block", "always") for each in task.get(part) or ()]
        pending += [(each, {**handed_on, "when": "rescuing"}) for each in task.get("rescue") or ()]
        if target := task.get("import_tasks") or task.get("include_tasks"):
            name = str(target.get("file") if isinstance(target, Mapping) else target)
            nested = os.path.normpath(os.path.join(os.path.dirname(path), name))
            if os.path.isfile(nested) and nested not in seen:
                yield from _tasks(context, nested, handed_on, [*seen, path])

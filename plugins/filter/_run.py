"""What the playbooks read of the run. Private to the collection."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..plugin_utils._clients.run_files import RunFiles
from ..plugin_utils._clients.untrusted import failure_of, text_filters
from ..plugin_utils._reports.outcome import Work
from ..plugin_utils._rollout.queue import Queue
from ..plugin_utils._settings.limits import HOSTS

# How to name no host without a warning.
_NOBODY = ["!all"]


def _hosts(which: str) -> Sequence[str]:
    if which == "queued":
        return (RunFiles().find(Queue) or Queue()).pending or _NOBODY
    work = RunFiles().find(Work) or Work()
    # Ansible would end the playbook, without a table, if every host of a play became unreachable.
    return [*work.in_order, *filter(None, [work.bystander])] if work.hosts else _NOBODY


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return text_filters(_failure=failure_of, _hosts=_hosts, _too_many=lambda count: count > HOSTS)

"""Filters over the results of role node_migration. Private to the collection."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..plugin_utils._clients.untrusted import text_filters
from ..plugin_utils._migration.report import closing_report, facts_of, registered


def _migration_batches(hosts: Collection[str], hostvars: Mapping[str, Any] | None = None) -> list[list[str]]:
    """Every GPU host of the run has the same plan."""
    for variables in (hostvars[host] for host in hosts) if hostvars else ():
        if plan := registered(variables, "plan"):
            return [] if plan["check_mode"] or registered(variables, "prepared").get("pending") else plan["batches"]
    return []


def _migration_report(hosts: Collection[str], hostvars: Mapping[str, Any]) -> dict[str, Any]:
    return closing_report({host: facts_of(hostvars[host]) for host in hosts})


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return text_filters(_migration_batches=_migration_batches, _migration_report=_migration_report)

"""Filters over the plans of several hosts. Private to the collection."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..plugin_utils._clients.untrusted import text_filters
from ..plugin_utils._reports.tables import fleet_table
from ..plugin_utils._turns import PLAN, TURN_ERROR, Plans, cluster_members, skipped_for, survey_of, turns


def _plans(hosts: Collection[str], hostvars: Mapping[str, Any]) -> Plans:
    return {host: hostvars[host].get(PLAN) or {} for host in hosts}


def _fleet_table(hosts: Collection[str], hostvars: Mapping[str, Any], surviving: Collection[str]) -> list[str]:
    unharmed = {host for host in surviving if TURN_ERROR not in hostvars[host]}
    return fleet_table(_plans(hosts, hostvars), unharmed, {host: skipped_for(host, hostvars[host]) for host in hosts})


def _turns(hosts: Collection[str], hostvars: Mapping[str, Any] | None = None) -> list[list[str]]:
    known = hostvars or {}
    return turns(_plans([host for host in hosts if not survey_of(host, known[host]).get("skipped_for")], known))


def _cluster_members(hosts: Collection[str], hostvars: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return cluster_members(_plans(hosts, hostvars))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return text_filters(_fleet_table=_fleet_table, _turns=_turns, _cluster_members=_cluster_members)

"""The hosts as `handoff` and `verify` observe them."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._common.findings import Finding
from ...module_utils._node.facts import as_facts
from .._clients.node import ModuleClient, Result
from .._handoff.member import Member, describe_member
from .._node_plan.builder import PlanBuilder
from .._node_plan.downtime import Downtime, downtime_of
from .._node_plan.driver import refuse_change_of_owner
from .._node_plan.node import require_root
from .._node_plan.sysext.plan import refuse_other_owner
from .._node_plan.sysext.proof import notes
from .._reports.outcome import Outcome
from .._rollout.context import Context


@dataclass(frozen=True)
class Observed:
    member: Member
    # Whether node_migration_query lets it leave service, and what that would take.
    selected: bool
    downtime: Downtime
    notes: list[Finding]


def look(context: Context) -> PlanBuilder:
    client = ModuleClient(context.task.look, context.task.shell)
    return PlanBuilder(client.node(context.settings.host_driver.probe_timeout, details=True), context.settings, client)


def observe(context: Context) -> Result:
    (stack, desired, __), query = context.handoff, context.options.selection()
    context.files.remove(Observed, context.host)
    builder = look(context)
    if builder.node.pci.cards:
        require_root(builder)
        (refuse_other_owner if builder.sysext else refuse_change_of_owner)(builder)
    member = describe_member(builder, stack, desired)
    selected = query.is_empty or query.selects({**as_facts(builder.node), "name": context.host})
    context.files.write(Observed(member, selected, downtime_of(builder, [], drains=True), notes(builder)), context.host)
    with context.files.update(Outcome, context.host) as outcome:
        outcome.has_gpus = member.has_cards
    return {"has_cards": member.has_cards, "has_lost_gpus": member.lost_gpus is not None}


def observations_of(context: Context) -> dict[str, Observed]:
    found = {host: context.files.find(Observed, host) for host in context.task.vars["ansible_play_hosts_all"]}
    return {host: observed for host, observed in found.items() if observed}


def members_of(context: Context) -> tuple[dict[str, Member], list[str]]:
    """And the hosts of the play that could not be read."""
    members = {host: observed.member for host, observed in observations_of(context).items()}
    return members, [host for host in context.task.vars["ansible_play_hosts_all"] if host not in members]

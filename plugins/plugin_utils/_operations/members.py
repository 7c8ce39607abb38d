"""The hosts as `handoff` and `verify` observe them."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._common.findings import Finding
from ...module_utils._node.facts import as_facts
from .._clients.node import ModuleInquiry, Result
from .._handoff.member import Member, describe_member
from .._node_plan.builder import Draft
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


def look(context: Context) -> Draft:
    inquiry = ModuleInquiry(context.task.look, context.task.shell)
    return Draft(inquiry.node(context.settings.host_driver.probe_timeout, details=True), context.settings, inquiry)


def observe(context: Context) -> Result:
    (stack, wish, _), query = context.handoff, context.options.selection()
    context.files.remove(Observed, context.host)
    draft = look(context)
    if draft.node.pci.cards:
        require_root(draft)
        (refuse_other_owner if draft.sysext else refuse_change_of_owner)(draft)
    member = describe_member(draft, stack, wish)
    selected = query.is_empty or query.selects({**as_facts(draft.node), "name": context.host})
    context.files.write(Observed(member, selected, downtime_of(draft, [], drains=True), notes(draft)), context.host)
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

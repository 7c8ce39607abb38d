"""Runs `site`'s planners for their findings alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NoReturn, cast

from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes import toolkit as toolkit_codes
from ...module_utils._common.findings import Refusal
from .._node_plan.builder import Draft, Inquiry
from .._node_plan.node import Progress, Run, plan_node

# These speak of what a run could do, and not of the node.
_NO_FAULTS = (
    node_codes.OS_UNSUPPORTED.name,
    toolkit_codes.RUNTIME_UNCONFIRMED.name,
    toolkit_codes.RUNTIME_UNSUPPORTED.name,
)


class _TooSlowToAsk(Exception):
    pass


class _NoQuestions:
    """No edit is tried. A plan that needs to know of packages ends there, with what it has found."""

    def containerd_files(self, options: Mapping[str, Any]) -> list[str]:
        return [options["path"]]

    def check_rke2_path(self, service: str) -> None:
        pass

    def __getattr__(self, question: str) -> NoReturn:
        raise _TooSlowToAsk(question)


def whole_role(role: str) -> Callable[[Draft], object]:
    return lambda draft: plan_node(draft, Progress([role]), Run(str))


def planned(observed: Draft, planner: Callable[[Draft], object]) -> Draft:
    """As if nothing were asked for or permitted."""
    wish = observed.settings
    as_it_is = replace(
        wish,
        gpufleet=replace(wish.gpufleet, allow_reboot=False),
        host_driver=replace(wish.host_driver, state="present"),
        sysext_guard=replace(wish.sysext_guard, state="present", switch=False, toolkit_update=False),
    )
    draft = Draft(observed.node, as_it_is, cast("Inquiry", _NoQuestions()))
    try:
        planner(draft)
    except Refusal as refusal:
        draft.findings += refusal.findings
    except _TooSlowToAsk:
        pass
    draft.findings = [each for each in draft.findings if each.severity != "info" and each.code not in _NO_FAULTS]
    return draft

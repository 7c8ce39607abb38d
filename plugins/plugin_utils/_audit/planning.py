"""Runs `site`'s planners for their findings alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NoReturn, cast

from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes import toolkit as toolkit_codes
from ...module_utils._common.findings import Refusal
from .._node_plan.builder import NodeClient, PlanBuilder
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


def whole_role(role: str) -> Callable[[PlanBuilder], object]:
    return lambda builder: plan_node(builder, Progress([role]), Run(str))


def planned(observed: PlanBuilder, planner: Callable[[PlanBuilder], object]) -> PlanBuilder:
    """As if nothing were asked for or permitted."""
    desired = observed.settings
    as_it_is = replace(
        desired,
        gpufleet=replace(desired.gpufleet, allow_reboot=False),
        host_driver=replace(desired.host_driver, state="present"),
        sysext_guard=replace(desired.sysext_guard, state="present", switch=False, toolkit_update=False),
    )
    builder = PlanBuilder(observed.node, as_it_is, cast(NodeClient, _NoQuestions()))
    try:
        planner(builder)
    except Refusal as refusal:
        builder.findings += refusal.findings
    except _TooSlowToAsk:
        pass
    builder.findings = [each for each in builder.findings if each.severity != "info" and each.code not in _NO_FAULTS]
    return builder

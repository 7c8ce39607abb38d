"""Delivery as files. The same nodes and variables give the same bytes."""

from __future__ import annotations

import shlex

from ...module_utils._common.codes import node as codes
from .._charts import gitops
from .._charts.wanted import OPERATOR
from .._settings.handoff import StackSettings
from . import labels, partitions
from .decide import Decision
from .member import Placed
from .objects import Object, pod_security_labels
from .source import ChartSource

# Tells the script's opt-out label from an administrator's.
_OUR_OPT_OUT = "gpufleet.nvidia/fenced"
_SCRIPT_HEADER = """#!/bin/sh
# Written by gpufleet.nvidia: the labels and taints that values.yaml relies on.
# Start it before the values are applied. Where it waits, it waits for the operator.
set -eu
"""


def image_list(images: list[tuple[str, str]]) -> str:
    """One image a line; with a private registry, its source and then its copy."""
    return "".join(f"{' '.join(dict.fromkeys(pair))}\n" for pair in images)


def output_files(
    decision: Decision, objects: list[Object], source: ChartSource, desired: StackSettings
) -> dict[str, str | None]:
    """By name. None is a file that an earlier run may have written and that is no longer wanted."""
    values = decision.rendered.values
    gitops.refuse_secrets(values)
    if desired.gitops != "none" and source.is_local:
        raise codes.SETTING_INVALID.refusal(
            f"{desired.gitops} cannot fetch the chart from the path {source.location}.",
            "Set operator_handoff_chart to a repository or an oci:// reference.",
        )
    origin = gitops.Source(
        source.release,
        source.namespace,
        source.name,
        source.location,
        decision.wanted.chart_version,
        pod_security_labels(desired),
    )
    commands = _node_commands(decision, desired)
    return {
        "values.yaml": gitops.values_file(values),
        "objects.yaml": gitops.manifests_file(objects),
        "helmrelease.yaml": gitops.manifests_file(gitops.flux_objects(origin, values))
        if desired.gitops == "flux"
        else None,
        "application.yaml": gitops.manifests_file([gitops.argo_application(origin, values)])
        if desired.gitops == "argocd"
        else None,
        "nodes.sh": _SCRIPT_HEADER + "".join(f"{command}\n" for command in commands) if commands else None,
    }


def _node_commands(decision: Decision, desired: StackSettings) -> list[str]:
    """The operator is kept off all nodes before the first wait."""
    fleet = sorted(decision.fleet, key=lambda placed: placed.node.name)
    first = [command for placed in fleet for command in _before(placed, decision, desired)]
    return first + [command for placed in fleet for command in _after(placed, decision)]


def _before(placed: Placed, decision: Decision, desired: StackSettings) -> list[str]:
    name, wanted = placed.node.name, decision.wanted
    commands = [
        shlex.join(["kubectl", "taint", "--overwrite", "node", name, labels.taint_text(taint)])
        for taint in desired.taints
    ]
    if wanted.stack != OPERATOR and placed.member.device_ids:
        commands.append(_label(name, f"{labels.PRESENT}=true"))
    if labels.is_shut_out(placed, wanted):
        commands.append(_label(name, f"{labels.OPERANDS}=false"))
    only = f"--field-selector=metadata.name={name}"
    if excluded := _exclusions(placed, decision):
        # The operator erases deploy labels until it has adopted a node. The opt-out would stop an adopted one's pods.
        unadopted = f"--selector={labels.PRESENT}!=true,{labels.OPERANDS}!=false"
        commands.append(_label(only, unadopted, f"{labels.OPERANDS}=false", f"{_OUR_OPT_OUT}=true"))
        commands.append(_label(only, f"--selector={labels.PRESENT}=true", *excluded))
    if (driver := f"{labels.DEPLOY}driver") in labels.needed(placed, wanted):
        commands.append(_label(only, f"--selector={driver}=pre-installed", f"{driver}=true"))
    return commands


def _after(placed: Placed, decision: Decision) -> list[str]:
    name, member, commands = placed.node.name, placed.member, []
    if excluded := _exclusions(placed, decision):
        adopted = r"--for=jsonpath={.metadata.labels.nvidia\.com/gpu\.present}=true"
        commands.append(shlex.join(["kubectl", "wait", f"node/{name}", adopted, "--timeout=24h"]))
        opted_out = (f"--field-selector=metadata.name={name}", f"--selector={_OUR_OPT_OUT}")
        commands.append(_label(*opted_out, f"{labels.OPERANDS}-", f"{_OUR_OPT_OUT}-", *excluded))
    if member.sharing:
        commands.append(_label(name, f"{labels.SHARING}={member.sharing.name}"))
    drained = [f"{labels.WORKLOAD}={member.workload}"] if member.workload else []
    if layout := decision.layouts.get(placed.host):
        drained += [f"{partitions.CONFIG}={layout.name}", f"{labels.DEPLOY}mig-manager=true"]
    if drained:
        commands.append(f"# Once the values are in and {name} is drained: {_label(name, *drained)}")
    return commands


def _exclusions(placed: Placed, decision: Decision) -> list[str]:
    return [f"{key}={value}" for key, value in labels.exclusions(placed, decision.wanted).items()]


def _label(*arguments: str) -> str:
    return shlex.join(["kubectl", "label", "--overwrite", "nodes", *arguments])

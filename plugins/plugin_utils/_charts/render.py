"""Derive a release's values, merge the user's over them, and check the result."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.value_tree import Values, get, merge, plain, unique
from . import operator, standalone, toolkit
from .builder import ValuesBuilder
from .catalogue import is_listed, unlisted_warnings
from .defaults import NFD_KEY, gpu_node_tolerations, other_tolerations
from .driver_objects import driver_objects
from .images import derive_images, list_images, pin_digests, unknown_tags
from .keys import check_keys
from .wanted import DEVICE_PLUGIN, DRA, OPERATOR, Rendered, Wanted

_STACKS = {
    OPERATOR: (operator.derive_operator, operator.check_operator),
    DEVICE_PLUGIN: (standalone.derive_device_plugin, standalone.check_device_plugin),
    DRA: (standalone.derive_dra, standalone.check_dra),
}
_MIG_STRATEGIES = ("none", "single", "mixed")


def render(wanted: Wanted) -> Rendered:
    """Raises a `Refusal` that holds every trap found. Its messages name users' keys, never their values."""
    builder = ValuesBuilder(wanted)
    derive, check = _STACKS[wanted.stack]
    derive(builder)
    derive_images(builder)
    _derive_tolerations(builder)

    values = merge(builder.values, builder.user)
    _check_features(builder)
    _check_mig_strategy(builder, values)
    check(builder, values)
    pin_digests(builder, values)
    findings = [*_key_findings(builder), *builder.overridden(values), *builder.findings]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise Refusal(*unique(errors))
    warnings = [*unlisted_warnings(wanted.stack, builder.chart_version), *unique(findings)]

    images = list_images(builder, values)
    if wanted.stack == OPERATOR:
        objects = plain(driver_objects(builder, values))
        runtime_class = operator.workload_runtime_class(builder, values)
        needs_variable, unknown = toolkit.needs_variable(builder, values), unknown_tags(builder, values)
        return Rendered(values, objects, images, runtime_class, warnings, needs_variable, unknown_tags=unknown)
    if wanted.stack == DEVICE_PLUGIN:
        runtime_class = standalone.workload_runtime_class(values)
        objects, needs_variable = [standalone.runtime_class_object()], standalone.needs_variable(values)
        return Rendered(values, objects, images, runtime_class, warnings, needs_variable, standalone.by_mounts(values))
    return Rendered(values, [], images, warnings=warnings)


def _key_findings(builder: ValuesBuilder) -> list[Finding]:
    """A chart that is newer than the tables may have gained a key."""
    findings = check_keys(builder.wanted.stack, builder.chart_version, builder.user)
    if is_listed(builder.wanted.stack, builder.chart_version):
        return findings
    return [
        replace(each, severity="warning", message=f"Unless it is new in this version: {each.message}")
        if each.code == codes.VALUES_KEY_UNKNOWN.name
        else each
        for each in findings
    ]


def _derive_tolerations(builder: ValuesBuilder) -> None:
    """Helm replaces lists, so each one that anybody adds to starts from the chart's own."""
    wanted = builder.wanted
    collector: dict[str, list[dict[str, str]]] = (
        {f"{NFD_KEY[wanted.stack]}.gc.tolerations": []} if wanted.stack in NFD_KEY else {}
    )
    for lists, added in (
        (gpu_node_tolerations(wanted.stack, builder.version), wanted.tolerations),
        ({**other_tolerations(wanted.stack, builder.version), **collector}, wanted.controller_tolerations),
    ):
        for path, defaults in lists.items():
            if added or get(builder.user, path) is not None:
                builder.set(path, unique([*defaults, *plain(added)]))


def _check_features(builder: ValuesBuilder) -> None:
    wanted = builder.wanted
    is_operator = wanted.stack == OPERATOR
    has_policy = is_operator and not builder.gpu_cluster
    has_plugin = has_policy or wanted.stack == DEVICE_PLUGIN
    policy = "the GPU Operator with allocator device_plugin"
    for asked, able, feature, provider in (
        (wanted.driver, is_operator, "install a driver", "the GPU Operator"),
        (wanted.toolkit, is_operator, "install a container toolkit", "the GPU Operator"),
        (wanted.mig_layouts, has_policy, "partition GPUs", policy),
        (wanted.sandbox, has_policy, "run sandbox workloads", policy),
        (wanted.sharing, has_plugin, "share GPUs node by node", "allocator device_plugin"),
    ):
        if asked and not able:
            subject = f"{builder.title} with allocator dra" if builder.gpu_cluster else builder.title
            builder.refuse(
                codes.CHART_FEATURE_MISSING, f"{subject} cannot {feature}.", f"Use {provider}, or do without."
            )


def _check_mig_strategy(builder: ValuesBuilder, values: Values) -> None:
    strategy = get(values, "mig.strategy" if builder.wanted.stack == OPERATOR else "migStrategy", "single")
    if strategy not in _MIG_STRATEGIES:
        builder.refuse(
            codes.VALUES_INVALID, "The MIG strategy is unknown.", f"Use one of {', '.join(_MIG_STRATEGIES)}."
        )
    for name, profiles in builder.wanted.mig_layouts.items():
        if len(profiles) > 1 and strategy != "mixed":
            builder.refuse(
                codes.MIG_LAYOUT_IMPOSSIBLE,
                f"MIG layout {name} has several profiles, which only the mixed strategy can advertise.",
                "Use the mixed strategy, or one profile for each node.",
            )

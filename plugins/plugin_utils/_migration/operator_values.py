"""The values that turn the operator's driver and toolkit on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils._cluster import snapshot
from ...module_utils._cluster.driver_source import DriverSetup, DriverSource
from ...module_utils._cluster.helm import Release
from ...module_utils._cluster.snapshot import Cluster, Policy
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.value_tree import Values, get, put
from .._charts.catalogue import numbers
from .._charts.copied_defaults import without_copied_defaults
from .._charts.defaults import operator_images
from .._charts.render import render
from .._charts.wanted import DEVICE_PLUGIN, OPERATOR, OperatorDriver, Rendered, Wanted
from .._handoff import layers
from .._handoff.decide import decide
from .._handoff.installation import Installation, refuse_doubling
from .._handoff.member import HOST, NOBODY, Placed
from .._handoff.objects import Object, wanted_objects
from .._handoff.source import unlisted_images
from .._handoff.tolerations import tolerations_of
from .._settings.handoff import StackSettings
from .installed_values import check_merged, not_applied
from .node_labels import DRIVER, TOOLKIT
from .opt_out_labels import is_pod_of

# What is derived when no variable says otherwise, and must not replace what somebody set by hand.
_UNASKED = {"kernelModuleType": "auto", "usePrecompiled": False}
# These run in the driver's pod.
_SIDECARS = ("gds", "gdrcopy")
_DRIVER_DIRECTORY = "hostPaths.driverInstallDir"


@dataclass(frozen=True)
class Enablement:
    # For a running operator, only what is to be added to its own. Empty if it has all.
    values: Values
    objects: list[Object]
    # What the ClusterPolicy will say.
    setup: DriverSetup
    warnings: list[Finding]
    # The sections of `setup` whose tags are an older chart's, until the ClusterPolicy is there.
    unknown_tags: Sequence[str] = ()


def as_migrated(placed: Placed) -> Placed:
    return replace(placed, member=replace(placed.member, driver=OPERATOR, toolkit=NOBODY))


def for_new_operator(
    moving: Sequence[Placed],
    seen: Sequence[Placed],
    cluster: Cluster,
    found: Installation,
    desired: StackSettings,
    version: str,
    namespace: str,
    chart_images: Mapping[str, str],
) -> Enablement:
    """The standalone plugin and its GFD keep to the unmigrated nodes, so neither is doubled."""
    members = {placed.host: placed.member for placed in seen if placed.member.driver == HOST}
    members.update({placed.host: as_migrated(placed).member for placed in moving})
    staying = [each for each in found.others if each.role not in (snapshot.DEVICE_PLUGIN, snapshot.GFD)]
    desired = replace(desired, allocator=DEVICE_PLUGIN)
    decision = decide(members, cluster, replace(found, others=staying), desired, version, namespace, chart_images)
    defaults, values = {**operator_images(numbers(version)), **chart_images}, decision.rendered.values
    driver, manager, toolkit = (DriverSource.of(defaults[each]) for each in ("driver", "driver.manager", "toolkit"))
    setup, objects = (
        DriverSetup(driver, manager, toolkit).updated(values),
        wanted_objects(decision, cluster, desired)[0],
    )
    return Enablement(values, objects, setup, decision.rendered.warnings, decision.rendered.unknown_tags)


def open_operands(cluster: Cluster, policy: Policy, *, by_hand: bool) -> list[str]:
    """The deploy labels of those whose values a migration may still change."""

    def is_final(key: str) -> bool:
        return by_hand or any(operand.ready and is_pod_of(key, operand) for operand in cluster.operands)

    return [key for key, on in ((DRIVER, policy.driver), (TOOLKIT, policy.toolkit)) if not (on and is_final(key))]


def for_running_operator(
    moving: Sequence[Placed],
    cluster: Cluster,
    policy: Policy,
    found: Installation,
    desired: StackSettings,
    version: str,
    release: Release | None,
    *,
    by_hand: bool,
) -> Enablement:
    """All else stays as it is, so a run need not have read every node. An operand that is in use stays too."""
    refuse_doubling(found)
    desired = replace(desired, values=without_copied_defaults(OPERATOR, numbers(version), desired.values))
    fleet, changing = list(map(as_migrated, moving)), open_operands(cluster, policy, by_hand=by_hand)
    user = {
        key: value for key, value in desired.values.items() if key in ("driver", "toolkit", "daemonsets", *_SIDECARS)
    }
    if DRIVER in changing and (directory := get(desired.values, _DRIVER_DIRECTORY)):
        put(user, _DRIVER_DIRECTORY, directory)
    wanted = Wanted(
        stack=OPERATOR,
        chart_version=version,
        namespace=found.main.namespace if found.main else "",
        driver=_driver_for(fleet, cluster, policy, desired),
        toolkit=layers.operator_toolkit(fleet, desired, DEVICE_PLUGIN),
        strict_toolkit=_allocates_by_cdi(cluster, policy) and all(each.member.runtime.supports_cdi for each in fleet),
        tolerations=tolerations_of(desired),
        registry=desired.registry,
        pull_secrets=desired.pull_secrets,
        digests=desired.digests,
        chart_images=unlisted_images(OPERATOR, version, cluster, None),
        user_values=user,
    )
    rendered = render(wanted)
    values: Values = {"toolkit": rendered.values["toolkit"]} if TOOLKIT in changing else {}
    if DRIVER in changing:
        is_ours, derived = release is not None and release.ours, rendered.values["driver"].items()
        values["driver"] = {
            key: value
            for key, value in derived
            if is_ours or key in get(user, "driver", {}) or _UNASKED.get(key, ...) != value
        }
        values.update({key: rendered.values[key] for key in (*_SIDECARS, "hostPaths") if key in user})
    objects = _driver_objects(rendered, cluster, policy, may_change="driver" in values)
    warnings = [
        *rendered.warnings,
        *check_merged(wanted, policy, values),
        *not_applied(desired, values, policy, release.settings if release else {}),
    ]
    return Enablement(values, objects, policy.setup.updated(values), warnings)


def _allocates_by_cdi(cluster: Cluster, policy: Policy) -> bool:
    """A migrated node is drained, so only the operator's plugin may still depend on NVIDIA_VISIBLE_DEVICES."""
    plugins = [each for each in cluster.components if each.role == snapshot.DEVICE_PLUGIN and each.is_operand]
    return (
        policy.cdi and bool(plugins) and all(each.uses_cdi and "envvar" not in each.list_strategy for each in plugins)
    )


def _driver_for(fleet: list[Placed], cluster: Cluster, policy: Policy, desired: StackSettings) -> OperatorDriver | None:
    """These nodes have the host's driver loaded, so only a version that the release itself names is kept."""
    driver = layers.operator_driver(fleet, cluster, desired, policy.setup.driver.version)
    named = {policy.setup.driver.version, *(each.source.version for each in cluster.driver_objects)}
    return driver if driver is None or driver.running in named else replace(driver, running=None)


def _driver_objects(rendered: Rendered, cluster: Cluster, policy: Policy, *, may_change: bool) -> list[Object]:
    if any(not each.ours for each in cluster.driver_objects):  # A node that two of them select gets no driver.
        return []
    if rendered.objects and not (may_change or policy.driver_objects):
        raise codes.ALLOCATOR_UNFIT.refusal(
            "The GPU nodes' systems differ, and the ClusterPolicy, whose driver is in use, serves only one.",
            "Run gpufleet.nvidia.handoff on all GPU hosts first, which gives each system an NVIDIADriver.",
        )
    present = [each.name for each in cluster.driver_objects]
    return [item for item in rendered.objects if may_change or item["metadata"]["name"] not in present]

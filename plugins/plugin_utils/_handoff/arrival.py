"""Whether GitOps has brought the values that the work on Nodes relies on.

Only those are compared. The others may differ for good, as where `render` has written the files.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from ...module_utils._cluster.snapshot import Cluster, Component
from ...module_utils._cluster.spec_summary import summarise_spec
from ...module_utils._common.value_tree import get
from .._charts.catalogue import numbers
from .._charts.mig import is_defined
from .._charts.plugin_configs import parse_config, plugin_configs
from .._charts.wanted import DEVICE_PLUGIN, DRA, OPERATOR
from .decide import Decision
from .labels import tolerates
from .rolls import chart_change, running_chart

_RELIED_ON = (
    r"(driver|toolkit|cdi|devicePlugin|migManager)\.enabled|(toolkit|devicePlugin)\.env|mig\.strategy"
    r"|sandboxWorkloads\."
)
_TOLERATIONS = "daemonsets.tolerations"


def missing_settings(decision: Decision, cluster: Cluster, main: Component) -> Iterator[str]:
    wanted, values, policy = decision.wanted, decision.rendered.values, cluster.policy
    if wanted.stack != OPERATOR:
        if not all(tolerates(main.tolerations, each) for each in wanted.tolerations):
            yield "the tolerations"
        return
    if chart_change(running_chart(cluster), numbers(wanted.chart_version)):
        yield f"chart {wanted.chart_version}"
    drivers = [each["metadata"]["name"] for each in decision.rendered.objects if each["kind"] == "NVIDIADriver"]
    live = {each.name for each in cluster.driver_objects}
    yield from (f"NVIDIADriver {name}" for name in drivers if name not in live)
    if wanted.allocator == DRA:
        yield from () if cluster.has_gpu_cluster else ("the GPUCluster",)
    elif policy is None:
        yield "the ClusterPolicy"
    else:
        paths = _RELIED_ON + (r"|devicePlugin\.config\.(name|default)" if _sharing_names(decision) else "")
        paths += r"|migManager\.config\.name" if decision.layouts else ""
        stated = {path: value for path, value in summarise_spec(values).items() if re.match(paths, path)}
        yield from (path for path, value in stated.items() if policy.settings.get(path) != value)
        # One too many holds nothing up: a dropped taint must go while the stack's pods still tolerate it.
        if not all(_toleration(each) in map(_toleration, policy.tolerations) for each in get(values, _TOLERATIONS, [])):
            yield _TOLERATIONS
        # A summary leaves out what is off.
        yield from ("driver.enabled",) if policy.driver and not wanted.driver else ()
        yield from ("toolkit.enabled",) if policy.toolkit and not wanted.toolkit else ()


def missing_configs(decision: Decision, main: Component, read: Callable[[str], dict[str, str]]) -> Iterator[str]:
    """`read` gives the data of a ConfigMap in the stack's namespace."""
    wanted, values = decision.wanted, decision.rendered.values
    if names := _sharing_names(decision):
        is_standalone = wanted.stack == DEVICE_PLUGIN
        live = read(f"{main.name}-configs" if is_standalone else get(values, "devicePlugin.config.name"))
        ours = plugin_configs(wanted.stack, values)
        yield from (f"sharing config {name}" for name in names if parse_config(live.get(name)) != ours.parsed(name))
    if decision.layouts and get(values, "migManager.config.data"):
        config = parse_config(read(get(values, "migManager.config.name")).get("config.yaml"))
        needed = {
            (decision.layouts[placed.host].name, device)
            for placed in decision.fleet
            if placed.host in decision.layouts
            for device in placed.member.device_ids
        }
        yield from sorted({f"MIG layout {name}" for name, device in needed if not is_defined(config, name, device)})


def _toleration(stated: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in stated.items() if value not in (None, "")}


def _sharing_names(decision: Decision) -> list[str]:
    return sorted({placed.member.sharing.name for placed in decision.fleet if placed.member.sharing})

"""Which chart, from where, and under which name."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import node as codes
from ...module_utils._common.value_tree import Values
from .._charts.catalogue import CHARTS, is_listed, normalise_version, numbers
from .._charts.cluster_policy import default_images, running_images
from .._charts.wanted import OPERATOR
from .._settings.handoff import StackSettings
from .serving import operator_versions


@dataclass(frozen=True)
class ChartSource:
    name: str
    # A repository's URL, an oci:// reference, or a path.
    location: str
    release: str
    namespace: str

    @property
    def is_local(self) -> bool:
        return "://" not in self.location

    def arguments(self, version: str | None) -> list[str]:
        """How helm is told of it."""
        if self.is_local:
            return [self.location]
        chart = [self.location] if self.location.startswith("oci://") else [self.name, f"--repo={self.location}"]
        return [*chart, f"--version={version}"] if version else chart


def chart_source(desired: StackSettings) -> ChartSource:
    chart = CHARTS[desired.stack]
    return ChartSource(
        chart.name,
        desired.chart or chart.repository,
        desired.release or chart.release,
        desired.namespace or chart.namespace,
    )


def choose_version(desired: StackSettings, installed: str | None, local: str | None) -> str:
    """An installed chart stays at its version unless asked: a newer one would also replace the drivers."""
    # Flux adds build metadata, which a label spells with an underscore.
    at_hand = re.split("[_+]", local or installed or "")[0]
    normalise = partial(
        normalise_version, desired.stack, at_hand=at_hand, allow_unlisted_line=desired.allow_untested_chart
    )
    asked = normalise(desired.chart_version) if desired.chart_version else None
    if local is None:
        return asked or normalise(at_hand or CHARTS[desired.stack].default_version)
    version = normalise(at_hand)
    refuse_other_version(chart_source(desired), version, asked or version)
    return version


def refuse_other_version(source: ChartSource, version: str, asked: str) -> None:
    """helm takes a chart that is a path whatever its version."""
    if version.lstrip("v") != asked.lstrip("v"):
        raise codes.SETTING_INVALID.refusal(
            f"operator_handoff_chart_version is {asked}, but the chart at {source.location} is {version}.",
            "Unset operator_handoff_chart_version.",
        )


def unlisted_images(
    stack: str, version: str, cluster: Cluster, read_defaults: Callable[[], Values] | None
) -> dict[str, str]:
    """Where the tables lack an operator chart: its images from the chart if it can be read, else as they run."""
    if stack != OPERATOR or is_listed(stack, version):
        return {}
    if read_defaults:
        return default_images(version, read_defaults())
    is_running = numbers(version) in map(numbers, operator_versions(cluster))
    return running_images(version, cluster.policy.settings) if cluster.policy and is_running else {}


def capabilities(kubernetes: str, api_versions: list[str]) -> list[str]:
    """What `helm template` must be told of the cluster. The operator's chart asks for the DeviceClass kind by name."""
    kinds = [f"{api}/DeviceClass" for api in api_versions if api.startswith("resource.k8s.io/")]
    return [f"--kube-version={kubernetes}", *(f"--api-versions={api}" for api in (*api_versions, *kinds))]

"""The images that a decision makes the cluster pull, also for a chart that the tables lack."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._common.codes.charts import IMAGES_LEFT_OUT
from ...module_utils._common.findings import Finding, Refusal
from .._charts.cluster_policy import default_images
from .._charts.render import render
from .._clients.cluster import ClusterClient
from .decide import Decision
from .source import ChartSource, refuse_other_version


def stack_images(
    decision: Decision, source: ChartSource, access: ClusterClient
) -> tuple[list[tuple[str, str]], list[Finding]]:
    """What helm reads here goes only into the list, so that an outage of its repository changes nothing deployed."""
    rendered, wanted, cause = decision.rendered, decision.wanted, "The chart's values name no tag for them."
    if rendered.unknown_tags:
        try:
            if source.is_local:
                refuse_other_version(source, access.chart_version(source), wanted.chart_version)
            own = default_images(wanted.chart_version, access.chart_defaults(source, wanted.chart_version))
            found = {section: own[section] for section in rendered.unknown_tags if section in own}
            rendered = render(replace(wanted, chart_images={**wanted.chart_images, **found}))
        except Refusal as refusal:
            # It may be that only Flux or Argo CD can reach the chart.
            cause = refusal.findings[0].message
    left_out = IMAGES_LEFT_OUT.finding(
        f"The list of images lacks those of {', '.join(rendered.unknown_tags)}, since only chart "
        f"{wanted.chart_version} has their tags. {cause}",
        "Let `helm show values` reach the chart, or set each `version` in operator_handoff_values.",
    )
    return rendered.images, [left_out] if rendered.unknown_tags else []

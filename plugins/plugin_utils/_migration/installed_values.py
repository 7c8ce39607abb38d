"""A running operator's own values: whether they suit its driver and toolkit, and what a migration does not add."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ...module_utils._cluster.setting_digests import setting_digests
from ...module_utils._cluster.snapshot import Policy
from ...module_utils._cluster.spec_summary import summarise_spec
from ...module_utils._common.codes import charts as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.value_tree import Values, environment, get, merge, put
from .._charts.builder import ValuesBuilder
from .._charts.driver import check_driver_version
from .._charts.host_paths import check_host_paths
from .._charts.toolkit import check_toolkit
from .._charts.wanted import Wanted
from .._reports.tables import abridge
from .._settings.handoff import StackSettings


def check_merged(wanted: Wanted, policy: Policy, added: Values) -> list[Finding]:
    """The added values have passed by themselves. A driver or toolkit that is in use has shown that it works."""
    builder, merged = ValuesBuilder(wanted), merge(_installed(policy), added)
    check_host_paths(builder, merged)
    if "driver" in added:
        check_driver_version(builder, merged)
    if "toolkit" in added:
        check_toolkit(builder, merged)
    where = "Correct it where the release gets its values, or override it in operator_handoff_values."
    if errors := [each for each in builder.findings if each.severity == "error"]:
        raise Refusal(
            *(
                replace(
                    each, message=f"The operator's installed values: {each.message}", remedy=f"{each.remedy} {where}"
                )
                for each in errors
            )
        )
    now = environment(merged, "toolkit.env")
    replaced = [name for name, value in policy.toolkit_variables.items() if now[name] != value]
    warning = codes.VALUES_OVERRIDDEN.finding(
        f"The migration replaces {', '.join(replaced)} in the installed toolkit.env.",
        "The paths are those of the nodes' running container runtime. Use the same in your own values.",
    )
    return [warning] if replaced else []


def not_applied(desired: StackSettings, added: Values, policy: Policy, release: Mapping[str, str]) -> list[Finding]:
    """`release` holds the digests of the Helm release's values, if it could be read."""
    asked = merge(_from_variables(desired), desired.values)
    in_policy = {path for path, digest in summarise_spec(asked).items() if policy.settings.get(path) == digest}
    applied = setting_digests(added)
    paths = [
        path
        for path, digest in setting_digests(asked).items()
        if path not in applied
        and release.get(path) != digest
        and path.partition("[")[0] not in in_policy
        and not (get(asked, path) is False and path not in policy.settings)
    ]
    warning = codes.VALUES_NOT_APPLIED.finding(
        "A migration only turns the driver and the toolkit on, and changes neither once it is in use. "
        f"It does not apply: {abridge(paths)}.",
        "Apply them with gpufleet.nvidia.handoff, or where the release gets its values.",
    )
    return [warning] if paths else []


def _from_variables(desired: StackSettings) -> Values:
    driver = {
        "version": desired.driver_version,
        "kernelModuleType": None if desired.driver_module_type == "auto" else desired.driver_module_type,
        "usePrecompiled": desired.driver_precompiled or None,
    }
    return {"driver": driver}


def _installed(policy: Policy) -> Values:
    values: Values = {}
    for path, value in {
        "driver.version": policy.setup.driver.version or None,
        "driver.usePrecompiled": policy.setup.driver.precompiled,
        "gds.enabled": "gds.enabled" in policy.setup.features,
        "hostPaths.driverInstallDir": policy.driver_directory,
        "toolkit.env": [{"name": name, "value": value} for name, value in policy.toolkit_variables.items()],
    }.items():
        put(values, path, value)
    return values

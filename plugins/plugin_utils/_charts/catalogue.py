"""The three charts, their supported versions, and the upgrades between them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.findings import Finding
from .wanted import DEVICE_PLUGIN, DRA, OPERATOR

Version = tuple[int, ...]


@dataclass(frozen=True)
class Chart:
    name: str
    # A Helm repository's URL, or the chart's whole oci:// reference.
    repository: str
    release: str
    namespace: str
    # Oldest first, spelled as `helm --version` needs them.
    versions: tuple[str, ...]

    @property
    def default_version(self) -> str:
        return self.versions[-1]


def _releases(newest_patches: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(f"{line}.{patch}" for line, newest in newest_patches.items() for patch in range(newest + 1))


CHARTS = {
    OPERATOR: Chart(
        name="gpu-operator",
        repository="https://helm.ngc.nvidia.com/nvidia",
        release="gpu-operator",
        namespace="gpu-operator",
        versions=_releases({"v25.3": 4, "v25.10": 1, "v26.3": 3, "v26.7": 0}),
    ),
    DEVICE_PLUGIN: Chart(
        name="nvidia-device-plugin",
        repository="https://nvidia.github.io/k8s-device-plugin",
        release="nvidia-device-plugin",
        namespace="nvidia-device-plugin",
        versions=_releases({"0.17": 4, "0.18": 2, "0.19": 3, "0.20": 0}),
    ),
    DRA: Chart(
        name="dra-driver-nvidia-gpu",
        repository="oci://registry.k8s.io/dra-driver-nvidia/charts/dra-driver-nvidia-gpu",
        release="dra-driver-nvidia-gpu",
        namespace="dra-driver-nvidia-gpu",
        versions=_releases({"0.4": 1}),
    ),
}
# The chart's name up to 25.12.0, after which its versions began again at 0.4.0.
FORMER_DRA_NAME = "nvidia-dra-driver-gpu"
_FORMER_DRA_MAJOR = 25
ALLOW_UNLISTED_LINE = "operator_handoff_allow_untested_chart"
# Unsupported lines from which a release may still be on its way up.
_EARLIER_OPERATOR_LINES = ((23, 9), (24, 3), (24, 6), (24, 9))


def numbers(version: str) -> Version:
    """`v26.3.1` as (26, 3, 1); empty for what is no version."""
    match = re.match(r"v?(\d+(?:\.\d+){1,2})", version)
    return tuple(map(int, match[1].split("."))) if match else ()


def normalise_version(stack: str, text: object, *, at_hand: str = "", allow_unlisted_line: bool = False) -> str:
    """The version that `text` means. A release line means its newest patch, counting the version `at_hand`."""
    chart = CHARTS[stack]
    typed = str(text).strip().lower().removeprefix("v")
    candidates = [*map(numbers, chart.versions), *filter(None, map(_release_number, (typed, at_hand)))]
    # YAML reads an unquoted 25.10 as the number 25.1.
    meant = max(
        (each for each in candidates if typed in (_dotted(each), _dotted(each[:2]), _dotted(each[:2]).rstrip("0"))),
        default=(),
    )
    if not meant or _is_too_old(stack, meant) or not (allow_unlisted_line or meant[:2] in _lines(stack)):
        raise codes.CHART_VERSION_UNSUPPORTED.refusal(
            f"Version {str(text)!r} of chart {chart.name} is not supported: its keys and images are not known.",
            _supported_instead(stack, meant or numbers(typed)),
        )
    return ("v" if chart.default_version.startswith("v") else "") + _dotted(meant)


def is_listed(stack: str, version: str) -> bool:
    """Whether the tables of keys and images were checked against this very chart."""
    return version in CHARTS[stack].versions


def unlisted_warnings(stack: str, version: str) -> list[Finding]:
    if is_listed(stack, version):
        return []
    nearest = [each for each in CHARTS[stack].versions if numbers(each) < numbers(version)][-1]
    return [
        codes.CHART_VERSION_UNLISTED.finding(
            f"This collection was not tested with {CHARTS[stack].name} {version}, and checks your values as for "
            f"{nearest}.",
            "Read the chart's release notes.",
        )
    ]


def _release_number(text: str) -> Version:
    return numbers(text) if re.fullmatch(r"v?\d+\.\d+\.\d+", text) else ()


def _lines(stack: str) -> list[Version]:
    return sorted({numbers(version)[:2] for version in CHARTS[stack].versions})


def _is_too_old(stack: str, version: Version) -> bool:
    return version[:2] < _lines(stack)[0] or (stack == DRA and version[0] >= _FORMER_DRA_MAJOR)


def _supported_instead(stack: str, version: Version) -> str:
    lines = _lines(stack)
    if version and _is_too_old(stack, version):
        by_hand = _lines_between(version[:2], lines[0]) if stack == OPERATOR else []
        first = f"Upgrade the release to {', then '.join(map(_dotted, by_hand))} with helm. " if by_hand else ""
        return f'{first}Run gpufleet.nvidia.handoff with operator_handoff_chart_version="{_dotted(lines[0])}".'
    supported = f"Use a release of {', '.join(map(_dotted, lines))}, or such a line for its newest patch."
    if version and version[:2] not in lines:
        return f"{supported} To try another line, name a full version and set {ALLOW_UNLISTED_LINE}=true."
    return supported


def check_upgrade(stack: str, installed: str, wanted: str, values: Mapping[str, Any] | None = None) -> list[Finding]:
    """What stands against moving a release from `installed` to `wanted`, with `values` as its new values."""
    old, new = numbers(installed), numbers(wanted)
    move = f"{CHARTS[stack].name} {installed} is installed and {wanted} is wanted"
    if not old:
        return [codes.CHART_UPGRADE_UNTESTED.finding(f"{move}; the step cannot be judged.", "Read the release notes.")]
    if stack == DRA and old[0] >= _FORMER_DRA_MAJOR > new[0]:
        return _dra_rename(move, values or {})
    if stack == OPERATOR and (skipped := _lines_between(old[:2], new[:2])):
        return [
            codes.CHART_UPGRADE_UNSAFE.finding(
                f"{move}, but NVIDIA supports moving only one release line at a time.",
                f"Go through {', then '.join(map(_dotted, skipped))} first.",
            )
        ]
    if new < old:
        return [
            codes.CHART_UPGRADE_UNTESTED.finding(
                f"{move}, which is a downgrade.", "Ask for the installed version if that is not meant."
            )
        ]
    return []


def _dra_rename(move: str, values: Mapping[str, Any]) -> list[Finding]:
    if values.get("nameOverride") == FORMER_DRA_NAME:
        return []
    return [
        codes.CHART_UPGRADE_UNSAFE.finding(
            f"{move}. The chart was renamed in between, and with it the objects and selectors of the release.",
            f"Add `nameOverride: {FORMER_DRA_NAME}` to your values, and keep it there.",
        )
    ]


def _lines_between(old: Version, new: Version) -> list[Version]:
    lines = {*_EARLIER_OPERATOR_LINES, *_lines(OPERATOR)}
    return sorted((line for line in lines if min(old, new) < line < max(old, new)), reverse=new < old)


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))

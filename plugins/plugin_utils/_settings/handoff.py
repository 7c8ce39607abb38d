"""The variables of role operator_handoff."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ...module_utils._common.value_tree import plain
from .._charts.wanted import STACKS
from . import kubernetes
from . import readers as read
from .node import VARIABLES as SHARED_VARIABLES
from .node import read_groups, setting

PREFIX = "operator_handoff"


def _mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("a mapping")
    return dict(plain(value))


def _layout(value: Any) -> str | dict[str, int]:
    if isinstance(value, Mapping):
        return {str(profile): read.number(1)(count) for profile, count in value.items()}
    return str(
        read.matching(r"keep|all-[\w.+-]+", "keep, all-disabled, all-balanced, all-PROFILE, or profiles with counts")(
            value
        )
    )


def _folder_in_repository(value: Any) -> str:
    path: str = read.matching(r"(?!/|(.*/)?\.\.(/|$))[\w./@+-]+", "a path inside the repository")(value)
    return posixpath.normpath(path)


_FLUX_SOURCE = read.matching(r"[a-z0-9-]+/[a-z0-9.-]+", "a GitRepository, as namespace/name")
_REPOSITORY = read.matching(
    r"https?://[^\s@?]+|(ssh://)?[\w.-]+@[^\s@?]+", "the https or ssh URL of a Git repository, without a password"
)
_DESTINATION = read.matching(r"https?://[^\s@?]+|[\w.:/-]+", "a cluster's name in Argo CD, or its server's URL")


@dataclass(frozen=True)
class StackSettings:
    """One value for the whole cluster."""

    stack: str = setting(read.one_of(*STACKS), "operator")
    allocator: str | None = setting(read.one_of("device_plugin", "dra", "auto"), None)
    delivery: str = setting(read.one_of("helm", "files"), "helm")
    chart: str | None = setting(
        read.matching(r"(?!-)(?![a-z]+://[^/]*@).+", "a path, or a URL without credentials"), None
    )
    chart_version: str | None = setting(read.matching(r"v?[\w.+-]+", 'a version in quotes, such as "26.7"'), None)
    release: str | None = setting(kubernetes.name, None)
    namespace: str | None = setting(kubernetes.name, None)
    adopt: bool = setting(read.boolean, False)
    allow_partial: bool = setting(read.boolean, False)
    allow_untested_chart: bool = setting(read.boolean, False)
    output_dir: str | None = setting(read.text, None)
    audit_report: str | None = setting(read.file_path, None)
    gitops: str = setting(read.one_of("none", "flux", "argocd"), "none")
    gitops_path: str | None = setting(_folder_in_repository, None)
    argocd_project: str = setting(kubernetes.name, "default")
    argocd_namespace: str = setting(kubernetes.name, "argocd")
    argocd_destination: str = setting(_DESTINATION, "https://kubernetes.default.svc")
    argocd_repository: str | None = setting(_REPOSITORY, None)
    argocd_revision: str = setting(read.matching(r"\S+", "a branch, a tag or a commit"), "HEAD")
    flux_source: str = setting(_FLUX_SOURCE, "flux-system/flux-system")
    flux_secret: str | None = setting(kubernetes.name, None)
    publish_env: bool = setting(read.boolean, False)
    values: dict[str, Any] = field(default_factory=dict, metadata={"reader": _mapping})
    driver_version: str | None = setting(read.matching(r"\d{3}[\d.]*", "a driver version or branch in quotes"), None)
    driver_module_type: str = setting(read.one_of("auto", "open", "proprietary"), "auto")
    driver_precompiled: bool = setting(read.boolean, False)
    mig_strategy: str | None = setting(read.one_of("single", "mixed"), None)
    device_list_strategy: str | None = setting(
        read.one_of("envvar", "volume-mounts", "cdi-annotations", "cdi-cri"), None
    )
    taints: tuple[dict[str, str], ...] = setting(kubernetes.taints, ())
    tolerated_taints: tuple[dict[str, str], ...] = setting(kubernetes.tolerated_taints, ())
    registry: str | None = setting(read.registry, None)
    pull_secrets: tuple[str, ...] = setting(kubernetes.names, ())
    digests: dict[str, Any] = field(default_factory=dict, metadata={"reader": _mapping})
    pod_security: str = setting(read.one_of("privileged", "none"), "privileged")
    alerts: bool = setting(read.boolean, False)
    alert_labels: dict[str, str] = field(default_factory=dict, metadata={"reader": kubernetes.labels})
    admission_policy: bool = setting(read.boolean, False)
    admission_action: str = setting(read.one_of("deny", "warn"), "deny")
    gpu_namespaces: tuple[str, ...] = setting(kubernetes.names, ())
    timeout: int = setting(read.number(1), 600)


@dataclass(frozen=True)
class NodeSettings:
    """May differ from host to host."""

    mig_layout: str | dict[str, int] | None = field(default=None, metadata={"reader": _layout})
    sharing: str = setting(read.one_of("none", "time_slicing", "mps"), "none")
    sharing_replicas: int = setting(read.number(2), 2)
    workload: str | None = setting(read.one_of("container", "vm-passthrough"), None)
    cuda_version: str | None = setting(read.matching(r"\d+(\.\d+){0,2}", 'a version in quotes, such as "12.8"'), None)


# Each includes those before it.
VERIFY_LEVELS = ("pod", "diagnostics", "bandwidth")


@dataclass(frozen=True)
class VerifySettings:
    verify_image: str | None = setting(read.matching(r"\S+", "an image reference"), None)
    verify_command: tuple[str, ...] = setting(read.command, ())
    verify_namespace: str = setting(kubernetes.name, "default")
    # As long as the startup probe of the operator's driver.
    verify_timeout: int = setting(read.number(0), 1260)
    verify_pod_timeout: int = setting(read.number(1), 300)
    verify_level: str = setting(read.one_of(*VERIFY_LEVELS), "pod")
    verify_diagnostics_image: str | None = setting(read.matching(r"\S+", "an image reference"), None)
    verify_bandwidth_image: str | None = setting(read.matching(r"\S+", "an image reference"), None)
    verify_min_bandwidth: int = setting(read.number(0), 0)
    verify_level_timeout: int = setting(read.number(1), 1800)


GROUPS: tuple[Any, ...] = (StackSettings, NodeSettings, VerifySettings)
VARIABLES = tuple(f"{PREFIX}_{each.name}" for group in GROUPS for each in fields(group))
ALL_VARIABLES = (*SHARED_VARIABLES, *VARIABLES)


def read_handoff_settings(variables: Mapping[str, Any]) -> tuple[StackSettings, NodeSettings, VerifySettings]:
    stack, node, verify = read_groups(variables, [(PREFIX, group) for group in GROUPS])
    return stack, node, verify

"""Finds the keys in users' values that would do nothing. Helm accepts any key without a word."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.redact import redact
from ...module_utils._common.value_tree import Values, is_environment
from . import key_tables
from .catalogue import CHARTS, Version, numbers
from .defaults import NFD_KEY, nfd_tag
from .wanted import DEVICE_PLUGIN, DRA, OPERATOR

_TABLES = {OPERATOR: key_tables.OPERATOR_KEYS, DEVICE_PLUGIN: key_tables.DEVICE_PLUGIN_KEYS, DRA: key_tables.DRA_KEYS}
_ENTRY = re.compile(r"(\w+)(?:>=([\d.]+))?(?:<([\d.]+))?")
# The ClusterPolicy takes plain names, where a pod takes mappings.
_SECRET_NAMES = {f"{part}.imagePullSecrets" for part in ("driver", "toolkit", "validator")}
_REMOVE = "Remove it."
_USE_RELEASE_NAMESPACE = "Set the release's namespace instead."
# Keys that a values.yaml or a template mentions to no effect: the version from which that is so, and the remedy.
IGNORED: dict[str, dict[str, tuple[Version, str]]] = {
    OPERATOR: {
        "cdi.default": ((25, 10), "Remove it: the runtime's own CDI support injects the GPUs."),
        "devicePlugin.mps": ((), _REMOVE),
        "driver.nvidiaDriverCRD.nodeSelector": ((26, 7), "Choose nodes with label nvidia.com/gpu.deploy.driver."),
        "driver.useOpenKernelModules": ((), "Use driver.kernelModuleType: auto, open or proprietary."),
        "operator.defaultGPUMode": ((), "Use sandboxWorkloads."),
        "operator.defaultRuntime": ((), "Remove it: the operator detects the runtime."),
    },
    DEVICE_PLUGIN: {
        "gfd.nameOverride": ((), _REMOVE),
        "gfd.namespaceOverride": ((), _REMOVE),
        "gfd.noTimestamp": ((), "Use the top-level noTimestamp."),
        "gfd.sleepInterval": ((), "Use the top-level sleepInterval."),
        "namespace": ((), _USE_RELEASE_NAMESPACE),
    },
    DRA: {
        "kubeletPlugin.containers.init": ((), _REMOVE),
        "namespace": ((), _USE_RELEASE_NAMESPACE),
        "nvidiaCtkPath": ((), "Use nvidiaCDIHookPath."),
        "webhook.strategy": ((), _REMOVE),
    },
}
# The charts fail on the first. Without the second, drivers reach the nodes that it was to keep them from.
_HARMFUL_IF_IGNORED = ("namespace", "driver.nvidiaDriverCRD.nodeSelector")


@cache
def known_keys(stack: str, version: Version) -> frozenset[str]:
    """The dotted paths that this chart version and its NFD subchart read."""
    keys = set(_paths(_TABLES[stack], version))
    if stack in NFD_KEY:
        keys.update(f"{NFD_KEY[stack]}.{key}" for key in _paths(key_tables.NFD_KEYS, numbers(nfd_tag(stack, version))))
    return frozenset(keys)


def check_keys(stack: str, version: str, values: Values) -> list[Finding]:
    return list(_Checker(stack, version).check(values, ()))


def _paths(table: Mapping[str, str], version: Version) -> Iterator[str]:
    for section, entries in table.items():
        for key, since, until in _ENTRY.findall(entries):
            if numbers(since) <= version and (not until or version < numbers(until)):
                yield f"{section}.{key}" if section else key


@cache
def _sections(keys: frozenset[str]) -> frozenset[str]:
    return frozenset(key[: dot.start()] for key in keys for dot in re.finditer(r"\.", key))


class _Checker:
    def __init__(self, stack: str, version: str) -> None:
        self.stack = stack
        self.title = f"{CHARTS[stack].name} {version}"
        # Helm itself reads `global`, and hands it to subcharts.
        self.keys = known_keys(stack, numbers(version)) | {"global"}
        self.sections = _sections(self.keys)
        # Each takes milliseconds, and another chart's values may have thousands of keys.
        self._suggestions_left = 100
        self.ignored = {key: remedy for key, (since, remedy) in IGNORED[stack].items() if since <= numbers(version)}

    def check(self, values: Values, parents: tuple[str, ...]) -> Iterator[Finding]:
        for key, value in values.items():
            path = ".".join((*parents, key))
            if "." in key:
                yield codes.VALUES_KEY_UNKNOWN.finding(
                    f"The key {redact(key)} has dots in it, which only `helm --set` reads as nesting.",
                    "Write it as nested mappings.",
                )
            elif path in self.ignored:
                finding = codes.VALUES_KEY_IGNORED.finding(f"{path} has no effect in {self.title}.", self.ignored[path])
                yield replace(finding, severity="error") if value and path in _HARMFUL_IF_IGNORED else finding
            elif path in self.keys:
                yield from _check_type(path, key, value)
                if self.stack == OPERATOR and key == "env" and parents != ("operator",):
                    yield from _check_operand_environment(path, value)
            elif path not in self.sections:
                yield codes.VALUES_KEY_UNKNOWN.finding(
                    f"{self.title} has no key {redact(path)}, so it would do nothing.", self._suggestion(path)
                )
            elif isinstance(value, dict):
                yield from self.check(value, (*parents, key))
            else:
                # A null too: it would delete the whole section, which the templates then fail to read.
                yield _wrong_type(path, "a mapping")

    def _suggestion(self, path: str) -> str:
        if not self._suggestions_left:
            return _REMOVE
        self._suggestions_left -= 1
        having = [
            version
            for version in CHARTS[self.stack].versions
            if any(f"{key}.".startswith(f"{path}.") for key in known_keys(self.stack, numbers(version)))
        ]
        if having:
            return f"Remove it, or use a version that has it: {', '.join(having)}."
        candidates = sorted((self.keys | self.sections) - set(self.ignored))
        nearest = difflib.get_close_matches(path, candidates, n=1)
        return f"Did you mean {nearest[0]}?" if nearest else _REMOVE


def _check_type(path: str, key: str, value: Any) -> Iterator[Finding]:
    if value is None:
        return
    # Templates take the text "false" for true.
    if key in ("enabled", "enable", "create", "deployCR", "deployDefaultCR", "usePrecompiled", "autoUpgrade"):
        if not isinstance(value, bool):
            yield _wrong_type(path, "true or false, without quotes")
    elif key == "env" and not is_environment(value):
        yield _wrong_type(path, "a list of mappings, each with a name")
    elif key in ("tolerations", "imagePullSecrets") and not isinstance(value, list):
        yield _wrong_type(path, "a list")
    elif path in _SECRET_NAMES and not all(isinstance(name, str) for name in value):
        yield _wrong_type(path, "a list of the Secrets' names, such as [regcred]")
    elif key in ("version", "tag", "repository", "installDir") and type(value) not in (str, int):
        yield _wrong_type(path, "text, in quotes")


def _check_operand_environment(path: str, entries: Any) -> Iterator[Finding]:
    if is_environment(entries) and any("valueFrom" in entry for entry in entries):
        yield codes.VALUES_KEY_IGNORED.finding(
            f"valueFrom in {path} has no effect: a ClusterPolicy's variables have only a name and a value.",
            "For the driver, name the Secret in driver.secretEnv.",
        )


def _wrong_type(path: str, expected: str) -> Finding:
    return codes.VALUES_INVALID.finding(f"{path} has a type that the chart cannot use.", f"Make it {expected}.")

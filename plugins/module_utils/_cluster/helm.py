"""The one place that runs helm, 3 or 4."""

from __future__ import annotations

import difflib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from .._common.codes import handoff as codes
from .._common.findings import Refusal
from .._common.host import NOT_FOUND, Completed, Host
from .._common.shown_values import hidden_changes, scrub, shown
from .._common.temporary import needing_room
from .._common.value_tree import Values, merge
from .credentials import connection
from .field_conflicts import conflict_findings
from .kubectl import Kubectl

_OURS = "gpufleet.nvidia/managed=true"


@dataclass(frozen=True)
class Release:
    status: str
    version: str
    ours: bool
    # The newest revision that worked.
    last_good: int | None
    # A digest of each of its values.
    settings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class WantedRelease:
    chart: list[str]
    version: str
    # As JSON.
    values: str
    timeout: int
    # The options with which helm renders the chart for this cluster.
    capabilities: list[str]
    # Whether the values are merged into the installed ones, and the release stays whose it is.
    add: bool = False


@dataclass(frozen=True)
class ReleaseChange:
    changed: bool = False
    diff: str = ""
    # The top keys of the values that differ.
    changed_keys: list[str] = field(default_factory=list)


class Helm:
    def __init__(self, host: Host, name: str, namespace: str, kubeconfig: str | None, context: str | None) -> None:
        self._host, self._name = host, name
        self._namespace = namespace
        kubeconfig, context = connection(kubeconfig, context)
        # helm may run in another folder.
        kubeconfig = kubeconfig and os.path.abspath(kubeconfig)
        listed = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
        self._environment = {"KUBECONFIG": os.pathsep.join(map(os.path.abspath, listed))}
        self._kubectl = Kubectl(host, kubeconfig, context)
        self._values: Values = {}
        self._options = [f"--namespace={namespace}"]
        self._options += [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
        self._options += [f"--kube-context={context}"] if context else []

    def release(self) -> Release | None:
        history = self._attempt("history", self._name, "--output=json")
        if not history.ok and "release: not found" in history.stderr:
            return None
        revisions = json.loads(self._checked(history, "history"))
        if revisions[-1]["status"] == "uninstalled":
            return None
        listed = self._run("list", "--short", "--deployed", "--failed", "--pending", f"--selector={_OURS}")
        good = [each["revision"] for each in revisions if each["status"] in ("deployed", "superseded")]
        version = re.search(r"-(v?\d+\.\d+.*)", revisions[-1]["chart"])
        return Release(
            revisions[-1]["status"],
            version[1] if version else "",
            self._name in listed.split(),
            max(good, default=None),
        )

    def values(self) -> Values:
        return json.loads(self._run("get", "values", self._name, "--output=json")) or {}

    def chart_version(self, chart: list[str]) -> str:
        """Also proves that the chart can be had. `chart` is helm's arguments for it."""
        version = re.search(r"""(?m)^version: ["']?([^"'\s]+)""", self._run("show", "chart", *chart))
        return version[1] if version else ""

    def chart_defaults(self, chart: list[str]) -> str:
        """The chart's own values, as YAML."""
        return self._run("show", "values", *chart)

    def ensure(self, asked: WantedRelease, *, check_mode: bool) -> ReleaseChange:
        """Check mode renders the chart, so that its own refusals come early, and refuses fields that the upgrade
        could not take from another manager.
        """
        release, add, timeout = self.release(), asked.add, asked.timeout
        wanted = {"chart version": asked.version.lstrip("v"), "values": json.loads(asked.values)}
        present: dict[str, Any] = {}
        if release:
            installed = self.values()
            present = {"chart version": release.version.lstrip("v"), "values": installed}
            wanted["values"] = merge(installed, wanted["values"]) if add else wanted["values"]
        if present == wanted and release and (release.ours or add):
            return ReleaseChange()
        self._values = wanted["values"]
        with needing_room("the values"), tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(wanted["values"], file)
            file.flush()
            arguments = [self._name, *asked.chart, f"--values={file.name}"]
            if check_mode:
                rendered = self._run("template", *arguments, "--no-hooks", *asked.capabilities)
                if release:
                    self._refuse_conflicts(rendered, values_are_ours=release.ours or not add)
            else:
                # A newer chart's objects have fields that the CRDs learn only from its own upgrade hook.
                options = ("--install", "--reset-values", "--disable-openapi-validation")
                arguments += [] if add else [f"--labels={_OURS}"]
                self._run("upgrade", *arguments, *options, f"--timeout={timeout}s", timeout=timeout + 120)
        before, after = present.get("values", {}), wanted["values"]
        keys = sorted(key for key in {*before, *after} if before.get(key) != after.get(key))
        return ReleaseChange(True, _diff(present, wanted), keys)

    def _refuse_conflicts(self, rendered: str, *, values_are_ours: bool) -> None:
        """Helm 3 patches only what its values change, and so does Helm 4 for a release that Helm 3 last wrote."""
        if json.loads(self._run("get", "metadata", self._name, "--output=json")).get("applyMethod") != "ssa":
            return
        way_to_keep = (
            "put the same ones in operator_handoff_values and run gpufleet.nvidia.handoff"
            if values_are_ours
            else f"put the same ones in your own values for release {self._name}, and upgrade it"
        )
        # What comes before the first document is helm's note on a pulled chart.
        manifests = rendered.partition("---\n")[2]
        if findings := conflict_findings(self._kubectl, manifests, self._namespace, way_to_keep):
            raise Refusal(*findings)

    def _attempt(self, *arguments: str, timeout: int = 180) -> Completed:
        """Helm 3 prefers a folder that is named like the chart to the chart's repository."""
        with _in_empty_folder() if any(each.startswith("--repo=") for each in arguments) else nullcontext():
            return self._host.run(["helm", *arguments, *self._options], timeout=timeout, env=self._environment)

    def _run(self, *arguments: str, timeout: int = 180) -> str:
        return self._checked(self._attempt(*arguments, timeout=timeout), arguments[0])

    def _checked(self, completed: Completed, verb: str) -> str:
        if completed.rc == NOT_FOUND:
            raise codes.HELM_FAILED.refusal(
                "helm is not installed on the host that reaches the cluster.",
                "Install Helm 3.13 or newer there, or set operator_handoff_delivery=files.",
            )
        if not completed.ok:
            # helm quotes a value that a template cannot use, in Go's spelling.
            error = scrub(completed.stderr.strip(), self._values)
            raise codes.HELM_FAILED.refusal(
                f"`helm {verb}` failed: {error[-1500:]}",
                "Check operator_handoff_chart, its version, and that this host can reach it.",
            )
        return completed.stdout


@contextmanager
def _in_empty_folder() -> Iterator[None]:
    start = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(start)


def _diff(before: dict[str, Any], after: dict[str, Any]) -> str:
    def lines(state: dict[str, Any]) -> list[str]:
        return json.dumps(shown(state), indent=2, sort_keys=True).splitlines() if state else []

    diff = difflib.unified_diff(lines(before), lines(after), "installed", "wanted", lineterm="")
    notes = (f"A hidden value changes: {path}" for path in hidden_changes(before.get("values", {}), after["values"]))
    return "\n".join((*diff, *notes)) + "\n"

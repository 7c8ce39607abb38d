"""One run of `containerd_runtime_config`: inspect, decide, have containerd try the result, write."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ...module_utils._common.codes import containerd as codes
from ...module_utils._common.codes.toolkit import DROP_IN_ORPHANED
from ...module_utils._common.findings import Finding
from ...module_utils._containerd.dump import Dump
from ...module_utils._containerd.options import Options
from ...module_utils._containerd.secrets import for_display
from ...module_utils._containerd.tree import CRI_PLUGINS, ConfigFile
from . import checks
from .document import Document
from .edit import edit, wanted_settings
from .layout import CRI_TABLES, RUNTIMES, Layout

# Without it, `converge` refuses before any of this runs.
with suppress(ImportError):
    from tomlkit.exceptions import TOMLKitError


class Session:
    """`step` runs one step of the module on the node, and raises if it fails."""

    def __init__(self, step: Callable[[dict[str, Any]], dict[str, Any]], options: Options) -> None:
        checks.check_options(options)
        self._step = step
        self._options = options
        self._node = step({"name": "inspect"})
        self._files = [ConfigFile(**each) for each in self._node["files"]]
        self._documents = [Document(each) for each in self._files]
        self._findings: list[Finding] = []
        self.earlier_edits = [line for each in self._documents for line in each.our_lines]

    def run(self, check_mode: bool) -> dict[str, Any]:
        checks.check_line_endings(self._files)
        checks.check_versions(self._files, self._node["version"])
        try:
            if not self._is_dormant_and_absent():
                self._plan(self._baseline())
        except TOMLKitError as error:
            checks.refuse_unloadable(self._files, self._node["error"] or str(error))
        changed = self._changed()
        written = self._send("write", changed) if changed and not check_mode else {}
        return {
            "changed": bool(changed),
            "restart_required": bool(changed) or self._node["daemon_is_behind"],
            "files": [each.original.path for each in changed],
            "backups": written.get("backups", {}),
            "containerd_version": self._node["version"],
            "findings": [asdict(each) for each in self._findings],
            "diff": [_diff(each) for each in changed],
        }

    def _is_dormant_and_absent(self) -> bool:
        """Removing a handler that is not there is no reason to refuse, or to turn CRI on."""
        tables = [(*table, *RUNTIMES, self._options.name) for table in CRI_TABLES]
        return (
            self._options.state == "absent"
            and any(each.disables_cri for each in self._files)
            and not any(each.declares(table) for each in self._documents for table in tables)
        )

    def _baseline(self) -> Dump:
        """The settings to preserve: those in force once CRI is on and containerd can read the files."""
        for document in self._documents:
            if document.original.disables_cri:
                if not self._options.enable_cri:
                    checks.refuse_disabled_cri(document.original)
                document.remove_items(("disabled_plugins",), CRI_PLUGINS)
            # containerd 1.x skips a byte order mark; 2.x does not start.
            if not self._node["version"].startswith("1."):
                document.bom = False
        report = self._send("try", self._documents) if self._changed() else self._node
        if report["error"]:
            checks.refuse_unloadable(self._files, report["error"])
        return Dump(report["dump"])

    def _plan(self, dump: Dump) -> None:
        root, before = self._files[0].path, dump.settings
        if before is None:
            raise codes.CRI_DISABLED.refusal(
                f"containerd {self._node['version']} shows no CRI settings for {root}; it may be built without them.",
                "Install a containerd that has the CRI plugin.",
            )
        layout = Layout(self._documents, dump.schema)
        self._warn(layout)
        wanted = wanted_settings(before, self._options, layout)
        if wanted == before:
            return
        checks.check_owner(before, self._options.name)
        checks.check_tables_are_read(layout, self._node["version"])
        intent = edit(self._documents, dump, before, wanted, self._options.name)
        trial = self._send("try", self._documents)
        checks.check_trial(root, dump, Dump(trial["dump"]), trial["error"], intent)

    def _warn(self, layout: Layout) -> None:
        self._findings += [
            codes.CONTAINERD_TABLE_REPLACED.finding(
                f"containerd {self._node['version']} replaces all CRI settings of {each.document.original.path} "
                f"with those of {layout.live[0].document.original.path}, so the handler belongs in the latter.",
                "Keep the CRI settings in one file, or upgrade to containerd 2, which merges them.",
            )
            for each in layout.replaced
        ]
        self._findings += [
            DROP_IN_ORPHANED.finding(
                f"{path} names NVIDIA's runtime, but no config imports it, so it has no effect.", "Delete it."
            )
            for path in self._node["orphaned_drop_ins"]
        ]

    def _changed(self) -> list[Document]:
        return [each for each in self._documents if each.text != (each.original.text if each.original.exists else None)]

    def _send(self, name: str, documents: list[Document]) -> dict[str, Any]:
        edits = {each.original.path: each.text for each in documents}
        return self._step({"name": name, "fingerprint": self._node["fingerprint"], "edits": edits})


def _diff(document: Document) -> dict[str, str]:
    return {
        "before_header": document.original.path,
        "after_header": document.original.path,
        "before": for_display(document.original.text),
        "after": for_display(document.text or ""),
    }

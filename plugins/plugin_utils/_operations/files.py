"""Write a plan's files, and hand them to the later jobs of an AWX workflow."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._common.codes.node import SETTING_INVALID
from ...module_utils._common.shown_values import shown
from .._clients.node import Result
from .._clients.output_files import update_files, writing
from .._clients.run_files import RunFiles
from .._handoff.files import KUSTOMIZATION, OURS
from .._handoff.plan import Plan
from .._rollout.context import Context
from .._settings.handoff import StackSettings

ARTIFACT, SCHEMA_VERSION = "gpufleet_files_json", 1
_VARIABLE = "operator_handoff_output_dir"
_WITHHELD = (
    "The files are not published, because operator_handoff_values has `env` values or URLs with a query, and any of "
    "those may be a secret. If all who see the job may read them, set operator_handoff_publish_env=true."
)


@dataclass(frozen=True)
class Written:
    directory: str
    names: list[str]
    removed: list[str]
    is_withheld: bool
    # The folder's place in the repository.
    path: str | None


def write(context: Context, plan: Plan, desired: StackSettings) -> list[Result]:
    """Returns a diff for each file that changes."""
    context.files.remove(Written)
    if not plan.output_dir:
        return []
    if KUSTOMIZATION in plan.files:
        _refuse_users_own(Path(plan.output_dir, KUSTOMIZATION))
    texts = {**plan.files, **dict.fromkeys(plan.obsolete_files)}
    diffs = update_files(plan.output_dir, texts, check_mode=context.task.check_mode)
    if "values.yaml" in plan.files and not context.task.check_mode:
        names, is_withheld = list(plan.files), _may_hold_secrets(desired)
        context.files.write(Written(plan.output_dir, names, plan.obsolete_files, is_withheld, desired.gitops_path))
    return diffs


def write_additions(
    context: Context, texts: Mapping[str, str], desired: StackSettings, *, has_users_values: bool
) -> list[Result]:
    """Values for the user to merge into their own. The playbook's report publishes them."""
    directory, is_withheld = str(desired.output_dir), has_users_values and _may_hold_secrets(desired)
    diffs = update_files(directory, texts, check_mode=context.task.check_mode)
    if not context.task.check_mode:
        context.files.write(Written(directory, list(texts), [], is_withheld, desired.gitops_path))
    return diffs


def _may_hold_secrets(desired: StackSettings) -> bool:
    return bool(shown(desired.values) != desired.values and not desired.publish_env)


def _refuse_users_own(path: Path) -> None:
    with writing(path, _VARIABLE):
        is_users = path.exists() and not path.read_bytes().startswith(OURS.strip().encode())
    if is_users:
        raise SETTING_INVALID.refusal(
            f"{path} is your own, and with operator_handoff_gitops_path it would be replaced.",
            "Move it to the folder above, and list this folder among its resources.",
        )


def publish(context: Context) -> Result:
    data = take_artifact(context.files)
    return {"ansible_stats": {"data": data, "per_host": False, "aggregate": False}} if data else {}


def take_artifact(files: RunFiles) -> dict[str, str]:
    """As one text, since AWX hands a mapping's strings on in a form that ansible-core 2.19 may read as numbers."""
    if (written := files.find(Written)) is None:
        return {}
    files.remove(Written)
    texts: dict[str, str | None] = dict.fromkeys(written.removed)
    texts |= {name: Path(written.directory, name).read_text(encoding="utf-8") for name in written.names}
    content = {"files": None, "error": _WITHHELD} if written.is_withheld else {"files": texts, "error": None}
    return {ARTIFACT: json.dumps({"schema_version": SCHEMA_VERSION, **content, "path": written.path})}

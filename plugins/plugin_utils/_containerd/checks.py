"""The reasons to leave a config alone. Each function raises a refusal or returns."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from ...module_utils._common.codes import containerd as codes
from ...module_utils._common.redact import HIDDEN
from ...module_utils._containerd.dump import Dump
from ...module_utils._containerd.options import Options
from ...module_utils._containerd.secrets import for_display
from ...module_utils._containerd.settings import RUNC, CriSettings
from ...module_utils._containerd.syntax import Path
from ...module_utils._containerd.tree import ConfigFile
from ...module_utils._node.toolkit import LEFTOVER_REMEDY
from .edit import Intent
from .layout import RUNTIMES, Layout

# Without it, `converge` refuses before any of this runs.
with suppress(ImportError):
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

NEWEST_VERSION = 4
_FIRST_RELEASE = {3: (2, 0), 4: (2, 3)}
# The operator installs into `<installDir>/toolkit`, by default under /usr/local/nvidia.
_OPERATOR_BINARY = re.compile(r"^/usr/local/nvidia/|/toolkit/nvidia-container-runtime[^/]*$")
# `migrateConfig` in plugins/cri/images returns before it reaches these unless there is a `runtimes` table.
_DORMANT_WITHOUT_RUNTIMES = [
    ("plugins", "io.containerd.cri.v1.images", key)
    for key in ("snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers")
]


def check_options(options: Options) -> None:
    if options.name == RUNC or not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", options.name):
        raise codes.HANDLER_INVALID.refusal(
            f"{options.name!r} cannot name the handler: a RuntimeClass needs a DNS label, and runc is taken.",
            "Set `name` to lower-case letters, digits and hyphens, such as nvidia.",
        )
    if not options.binary.strip() or not options.binary.isprintable():
        raise codes.HANDLER_INVALID.refusal(
            f"{options.binary!r} cannot be the handler's executable.", f"Set `binary` to a path like {Options.binary}."
        )


def check_line_endings(files: list[ConfigFile]) -> None:
    """containerd 1.x accepts a lone carriage return, but ends no comment at one, and so loses what follows."""
    for file in files:
        if found := re.search(r"\r(?![\r\n]|\Z)", file.text):
            line = file.text.count("\n", 0, found.start()) + 1
            raise codes.CONTAINERD_CONFIG_INVALID.refusal(
                f"{file.path}, line {line}: a carriage return with no line feed, which is no line ending in TOML.",
                "Save the file with Unix line endings.",
            )


def check_versions(files: list[ConfigFile], release: str) -> None:
    """containerd 1.6 loads a version 3 file without a word, and ignores its CRI settings."""
    for file in files:
        version = file.version or 1
        if version > NEWEST_VERSION:
            raise codes.CONTAINERD_CONFIG_VERSION.refusal(
                f"{file.where('version')}: config version {version} is unknown; the last known is {NEWEST_VERSION}.",
                "Upgrade gpufleet.nvidia, or add the handler by hand.",
            )
        needed = _FIRST_RELEASE.get(version, ())
        if tuple(map(int, release.split("."))) < needed:
            raise codes.CONTAINERD_CONFIG_VERSION.refusal(
                f"{file.where('version')}: config version {version} needs containerd {'.'.join(map(str, needed))}, "
                f"and this is {release}.",
                "Upgrade containerd, or rewrite the file for this one. `containerd config default` shows the form.",
            )


def refuse_disabled_cri(file: ConfigFile) -> NoReturn:
    raise codes.CRI_DISABLED.refusal(
        f"{file.where('disabled_plugins')}: `disabled_plugins` turns the CRI plugin off, so no handler would work.",
        "To turn it on, set container_toolkit_enable_cri=true. In a task of your own, set `enable_cri: true`, or point "
        "`path` at the config of the containerd that the kubelet uses.",
    )


def refuse_unloadable(files: list[ConfigFile], complaint: str) -> NoReturn:
    """containerd's complaint may lack the file or the line, so look for both."""
    mistake = next(filter(None, map(_first_mistake, files)), None)
    message = f"{mistake}. containerd says: " if mistake else f"containerd cannot load {files[0].path}: "
    raise codes.CONTAINERD_CONFIG_INVALID.refusal(
        for_display(f"{message}{complaint}."), "Fix the file, and check it with `containerd config dump`."
    )


def check_owner(settings: CriSettings, name: str) -> None:
    handler = settings.handlers.get(name)
    if handler and _OPERATOR_BINARY.search(handler.binary):
        raise codes.HANDLER_OWNED_BY_OPERATOR.refusal(
            f"The handler {name} runs {handler.binary}, so it is the GPU Operator's, which would undo any change.",
            "Leave the toolkit to the operator, or set its `toolkit.enabled` to false, which removes its handlers. "
            f"If no operator is left, it is a leftover. {LEFTOVER_REMEDY}",
        )


def check_tables_are_read(layout: Layout, release: str) -> None:
    for source, table in layout.ignored_runtimes():
        file, line = source.document.original, source.document.line_of(table + RUNTIMES)
        stated = f"config version {file.version}" if file.version else "no `version` line"
        others = " and the versions of the other files" if len(layout.sources) > 1 else ""
        raise codes.CONTAINERD_TABLES_IGNORED.refusal(
            f'{file.path}, line {line}: with {stated}{others}, containerd {release} ignores the runtimes under "'
            f'{table[1]}" and reads "{source.cri[1]}". The settings meant for runc are not in force.',
            'State the `version` that fits the tables in every file: 2 for "io.containerd.grpc.v1.cri" (to which '
            '"cri" must be renamed), 3 for "io.containerd.cri.v1.runtime".',
        )


def check_trial(path: str, before: Dump, after: Dump, complaint: str, intent: Intent) -> None:
    """Hold what containerd makes of the edited files against what was meant."""
    problem = _trial_problem(before, after, complaint, intent)
    if problem is None:
        return
    remedy = "Bring the file and its imports to one config version, without deprecated settings, and run again."
    if not complaint and any(before.values.get(key) != after.values.get(key) for key in _DORMANT_WITHOUT_RUNTIMES):
        remedy = (
            "containerd 2 ignores these settings in a version 2 file that names no runtime, and another snapshotter "
            "does not see the images pulled so far. Delete them, or give runc a table to put them in force."
        )
    raise codes.CONTAINERD_EDIT_UNSAFE.refusal(
        for_display(f"{path} is untouched, because in a trial of the edit {problem}."), remedy
    )


def _trial_problem(before: Dump, after: Dump, complaint: str, intent: Intent) -> str | None:
    if complaint:
        return f"containerd said: {complaint}"
    allowed = [("imports",), *(before.cri + path for path in intent.touched)]
    others = sorted(
        ".".join(path)
        for path in {*before.values, *after.values}
        if before.values.get(path) != after.values.get(path) and not any(path[: len(each)] == each for each in allowed)
    )
    if others:
        return f"other settings changed too: {', '.join(others[:5])}{' and more' * (len(others) > 5)}"
    # Removal puts CDI back to whatever it was, so it may be off; but a handler must not be left without it.
    old, new = before.settings, after.settings
    if not (old and new) or replace(new, cdi_enabled=intent.settings.cdi_enabled) != intent.settings:
        return "containerd did not take up the runtimes as they were written"
    if intent.settings.cdi_enabled and not old.cdi_enabled and not new.cdi_enabled:
        return "CDI stayed off"
    # `config dump` skips the CRI plugin's own validation, which would reject these at start.
    for key in (("systemd_cgroup",), ("containerd", "no_pivot")):
        if after.values.get(after.cri + key) == "true" and new.default_runtime != old.default_runtime:
            return f"the default runtime changed, which the deprecated `{key[-1]} = true` does not allow"
    return None


def _first_mistake(file: ConfigFile) -> str | None:
    """Statement by statement, since tomlkit gives no line for a repeated key."""
    seen: dict[Path, int] = {}
    for statement in file.statements:
        try:
            tomlkit.parse(statement.text)
        except TOMLKitError as error:
            # tomlkit would quote the stand-in's first character, which is not in the file.
            if for_display(statement.value).startswith(HIDDEN):
                return f"{file.path}, line {statement.line}: the value of {statement.path[-1]} needs straight quotes"
            line = statement.line + min(getattr(error, "line", 1) - 1, statement.text.rstrip().count("\n"))
            return f"{file.path}, line {line}: {str(error).partition(' at line ')[0]}"
        if statement.kind != "other" and seen.setdefault(statement.path, statement.line) != statement.line:
            first = seen[statement.path]
            return f"{file.path}, line {statement.line}: {'.'.join(statement.path)} is already defined on line {first}"
    return None

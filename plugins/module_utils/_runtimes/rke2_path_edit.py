"""Changes the PATH in the environment file that wins, and nothing else in it."""

from __future__ import annotations

import posixpath
import re
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from .._common.codes import files as codes
from .._common.edit_lock import editing
from .._common.env_file import Assignment, assignments, parse_env, quote
from .._common.files import BOM, back_up, encode, line_ending, read_exactly, remove_file, write_file
from .._common.findings import Finding
from .._common.host import Host
from .._common.redact import redact
from .rke2_env import (
    PACKAGED_DIRECTORIES,
    SHELL_SYNTAX,
    SYSTEMD_PATH,
    Environment,
    detect_service,
    read_environment,
    running_path,
    split_path,
)

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

# These notes are how removal knows what is ours.
_CREATED = "# Created by gpufleet.nvidia.\n"
_ADDED = "# PATH added by gpufleet.nvidia. systemd expands no variables here."
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)|(?<![^:])~(?=[/:]|$)")


def converge(module: AnsibleModule, host: Host) -> dict[str, Any]:
    service = module.params["service"] or detect_service(host)
    result, findings = _edit(module, host, service, store=False)
    if result["changed"] and not module.check_mode:
        # Anew under the lock, so that this edit builds on that of a run that came first.
        with editing([host.path(result["file"])]):
            result, findings = _edit(module, host, service, store=True)
    for finding in findings:
        module.warn(str(finding))
    return result


def _edit(module: AnsibleModule, host: Host, service: str, *, store: bool) -> tuple[dict[str, Any], list[Finding]]:
    before = read_environment(host, service)
    file = before.winning_file()
    old = before.files.get(file)
    new = edited_text(before, module.params["directories"], present=module.params["state"] == "present")
    after = replace(before, files={**before.files, file: new})
    entries, running = after.service_path().entries, running_path(host, service)
    findings = _warnings(after)
    result = {
        "changed": new != old,
        "restart_required": new != old if running is None else running != entries,
        "service": service,
        "file": file,
        "path": _printable(":".join(entries)),
        "findings": [asdict(finding) for finding in findings],
        "diff": {"before_header": file, "after_header": file, "before": _path_lines(old), "after": _path_lines(new)},
    }
    if new != old and store:
        result.update(_store(module, host, file, old, new))
    return result, findings


def edited_text(environment: Environment, directories: list[str], *, present: bool) -> str | None:
    """What the winning file should hold; None if it should not exist."""
    wanted = [_checked(each) for each in directories]
    file = environment.winning_file()
    _refuse_broken(environment)
    entries = _intended_entries(environment)
    if present:
        held = set(map(posixpath.normpath, entries))
        new_entries = entries + [each for each in dict.fromkeys(wanted) if each not in held]
    else:
        unwanted = set(wanted).difference(SYSTEMD_PATH)
        new_entries = [each for each in entries if posixpath.normpath(each) not in unwanted] or list(SYSTEMD_PATH)

    old = environment.files.get(file)
    # systemd would drop the assignment that follows a byte order mark.
    text = _CREATED if old is None else old.removeprefix(BOM)
    current = next((each for each in reversed(assignments(text)) if each.name == "PATH"), None)
    if current is None:
        return _with_new_path(text, new_entries) if present or new_entries != entries else old
    if not present and new_entries == environment.inherited_entries():
        ours = re.sub(rf"{re.escape(_ADDED)}\r?\nPATH=[^\r\n]*\r?\n", "", text, count=1)
        if "PATH" not in parse_env(ours):
            return None if ours == _CREATED else ours
    if new_entries == entries and not (present and environment.service_path().needs_repair):
        return old
    return _with_value(text, current, new_entries)


def _with_new_path(text: str, entries: list[str]) -> str:
    """At the top, where no unfinished last line can swallow it."""
    newline = line_ending(text)
    head = _CREATED if text.startswith(_CREATED) else ""
    return f"{head}{_ADDED}{newline}PATH={quote(':'.join(entries))}{newline}{text.removeprefix(head)}"


def _with_value(text: str, current: Assignment, entries: list[str]) -> str:
    written = text[current.value_start : current.end]
    padding = written[: len(written) - len(written.lstrip())], written[len(written.rstrip()) :]
    value = padding[0] + quote(":".join(entries), like=written.lstrip()) + padding[1]
    # A comment after the value is part of the value to systemd. It moves to a line of its own.
    comment = current.comment and current.comment + line_ending(text)
    return text[: current.start] + comment + text[current.start : current.value_start] + value + text[current.end :]


def _intended_entries(environment: Environment) -> list[str]:
    """The PATH that a shell would make of the files, which is what whoever wrote `$PATH` there meant."""
    variables = {"HOME": "/root", "PATH": ":".join(environment.inherited_entries())}

    def expand(match: re.Match[str]) -> str:
        name = match[1] or match[2] or "HOME"
        # Only directories are copied, so that no token or password ends up in PATH.
        return variables[name] if variables.get(name, "").startswith("/") else match[0]

    for text in environment.files.values():
        for each in assignments(text or ""):
            value = each.value.removesuffix(each.comment).rstrip() if each.comment else each.value
            variables[each.name] = _VARIABLE.sub(expand, value) or variables.get(each.name, "")
    found = environment.path_assignments()
    if found and SHELL_SYNTAX.search(variables["PATH"]):
        raise codes.ENV_FILE_INVALID.refusal(
            f"{found[-1][0]}, line {found[-1][1].line}: PATH uses a variable or command that systemd does not expand, "
            "and its value cannot be told from the files.",
            "Write the directories out.",
        )
    return split_path(variables["PATH"])


def _checked(directory: str) -> str:
    if not directory.startswith("/") or not directory.isprintable() or re.search(r"[:$`]| #", directory):
        raise codes.PATH_DIRECTORY_INVALID.refusal(
            f"{directory!r} cannot go on PATH.",
            "Give each directory as its own absolute path, with no colon, variable or comment.",
        )
    return posixpath.normpath(directory)


def _refuse_broken(environment: Environment) -> None:
    if not environment.files:
        raise codes.ENV_FILE_NOT_READ.refusal(
            f"{environment.service}.service has no EnvironmentFile=, so no file can set its PATH.",
            f"Add EnvironmentFile=-/etc/default/{environment.service} to the unit.",
        )
    for file, text in environment.files.items():
        for each in assignments(text or ""):
            if each.unclosed_quote:
                raise codes.ENV_FILE_INVALID.refusal(
                    f"{file}, line {each.line}: a quote is never closed, so the value takes in the rest of the file.",
                    "Close the quote.",
                )


def _warnings(environment: Environment) -> list[Finding]:
    findings = [
        codes.ENV_LINE_IGNORED.finding(
            f"{file}, line {each.line}: systemd ignores `export PATH=`, so its directories are not on PATH.",
            "Delete the line, or only its `export` if RKE2 needs those directories.",
        )
        for file, text in environment.files.items()
        for each in assignments(text or "")
        if each.name.split() == ["export", "PATH"]
    ]
    findings += [
        codes.ENV_COMMENT_IN_VALUE.finding(
            f"{file}, line {each.line}: systemd takes the `#` and what follows as part of the value.",
            "If it is a comment, move it to a line of its own.",
        )
        for file, text in environment.files.items()
        for each in assignments(text or "")
        if each.comment
    ]
    file = environment.winning_file()
    if posixpath.dirname(file) in PACKAGED_DIRECTORIES:
        findings.append(
            codes.ENV_FILE_PACKAGED.finding(
                f"PATH is set in {file}, which the next upgrade of RKE2 replaces.",
                f"Move the line to /etc/default/{environment.service}.",
            )
        )
    return findings


def _store(module: AnsibleModule, host: Host, file: str, old: str | None, new: str | None) -> dict[str, str]:
    if read_exactly(host, file) != old:
        raise codes.FILE_CHANGED_MEANWHILE.refusal(f"{file} changed while it was being edited.", "Run again.")
    backup = back_up(module, host.path(file)) if old is not None and module.params["backup"] else None
    if new is None:
        remove_file(host.path(file))
    else:
        write_file(module, host.path(file), encode(new), backup=False)
    return {"backup_file": backup} if backup else {}


def _path_lines(text: str | None) -> str:
    text = text or ""
    return _printable("".join(f"{text[each.start : each.end]}\n" for each in assignments(text) if each.name == "PATH"))


def _printable(text: str) -> str:
    return redact(encode(text).decode(errors="replace"))

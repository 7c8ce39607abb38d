"""The node's half of `containerd_runtime_config`: inspect the config, try an edit, write it.

The controller decides in between. Every text that travels, in either direction, has its secrets concealed.
"""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._common.codes.containerd import CONTAINERD_IMPORT_LOOP, CONTAINERD_NOT_FOUND
from .._common.codes.files import FILE_CHANGED_MEANWHILE, FILE_UNWRITABLE
from .._common.edit_lock import editing
from .._common.files import BOM, back_up, backup_name, encode, remove_file, write_file
from .._common.findings import Refusal
from .._common.host import Completed, Host
from .._common.temporary import needing_room
from .daemon import daemon_is_behind
from .dump import Dump, complaint, release, run_dump
from .effective import scrub
from .generated import refuse_generated
from .secrets import Concealed
from .tree import ConfigFile, imported_paths, matches, orphaned_drop_ins, read_tree

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

# New text by path; None removes the file.
Edits = Mapping[str, "str | None"]


def run_step(module: AnsibleModule, host: Host) -> dict[str, Any]:
    step, containerd = module.params["_step"], module.params["containerd"]
    path = os.path.abspath(os.path.expanduser(module.params["path"]))
    refuse_generated(host, path, module.params.get("template_of"))
    if step["name"] == "inspect":
        return _inspect(host, containerd, read_tree(host, path), module.params["name"])
    if step["name"] == "try":
        return _try(host, containerd, *_as_inspected(host, path, step))
    if module.check_mode:
        return {"changed": True, "backups": {}}
    with editing([path, *step["edits"]]):
        return {"changed": True, "backups": _write(module, *_as_inspected(host, path, step))}


def _as_inspected(host: Host, path: str, step: Mapping[str, Any]) -> tuple[list[ConfigFile], Edits]:
    """The files, if they are still those that the edits were made for, and the edits with their secrets."""
    files = read_tree(host, path)
    if step["fingerprint"] != _fingerprint(files):
        raise FILE_CHANGED_MEANWHILE.refusal(
            f"{path}, or a file that it imports, changed while the edit was being prepared. Nothing was written.",
            "Run again. If this recurs, find the other program that writes there.",
        )
    originals = {file.path: Concealed(file.text) for file in files}
    return files, {path: text and originals[path].reveal(text) for path, text in step["edits"].items()}


def _inspect(host: Host, containerd: str, files: list[ConfigFile], name: str) -> dict[str, Any]:
    _refuse_loop(host, files)
    root = files[0]
    version = release(host, containerd)
    if not version:
        raise CONTAINERD_NOT_FOUND.refusal(
            f"`{containerd} --version` does not work, and no edit is made that containerd has not loaded first.",
            "Install containerd. In a task of your own, option `containerd` can name its executable.",
        )
    result = run_dump(host, containerd, root.path if root.exists else None)
    dump = Dump(result.stdout)
    loaded = [root, *(file for file in files[1:] if not result.ok or dump.loaded(file.path))]
    return {
        **_report(result, files),
        "version": version,
        "fingerprint": _fingerprint(files),
        "files": [{"path": file.path, "text": Concealed(file.text).text, "exists": file.exists} for file in loaded],
        "orphaned_drop_ins": orphaned_drop_ins(host, root.path, [file.path for file in loaded]),
        "daemon_is_behind": daemon_is_behind(host, root.path, dump, name),
    }


def _try(host: Host, containerd: str, files: list[ConfigFile], edits: Edits) -> dict[str, Any]:
    """Have containerd load private copies. `edits` has every file to load, changed or not.

    The root's copy imports the others in the order of `files`, which merges them as their own imports would have.
    """
    with needing_room("a trial of the config"), tempfile.TemporaryDirectory(prefix="gpufleet-") as directory:
        copies = {file.path: f"{directory}/{index}.toml" for index, file in enumerate(files) if file.path in edits}
        root, *imports = copies.values()
        for path, copy in copies.items():
            with open(copy, "wb") as file:
                file.write(encode(_with_imports(ConfigFile(path, edits[path] or ""), imports if copy == root else [])))
        report = _report(run_dump(host, containerd, root), files)
    for path, copy in copies.items():
        report["error"] = report["error"].replace(copy, path)
    return report


def _with_imports(file: ConfigFile, imports: list[str]) -> str:
    setting = file.setting("imports")
    texts = (each.head + json.dumps(imports) + each.tail if each is setting else each.text for each in file.statements)
    return BOM * file.text.startswith(BOM) + "".join(texts)


def _report(result: Completed, files: list[ConfigFile]) -> dict[str, Any]:
    if result.ok:
        return {"dump": Concealed(result.stdout).text, "error": ""}
    return {"dump": "", "error": scrub(complaint(result), files)}


def _write(module: AnsibleModule, files: list[ConfigFile], edits: Edits) -> dict[str, str]:
    """All of the edits or none. Returns the backups by original."""
    edited = [file for file in files if file.path in edits]
    backups = {
        file.path: back_up(module, file.path, _backup_directory(file.path, files))
        for file in edited
        if file.exists and module.params["backup"]
    }
    done: list[ConfigFile] = []
    try:
        for file in edited:
            _put(module, file.path, edits[file.path], files)
            done.append(file)
    except Refusal:
        for file in done:
            _put(module, file.path, file.text if file.exists else None, files)
        raise
    return backups


def _put(module: AnsibleModule, path: str, text: str | None, files: list[ConfigFile]) -> None:
    if text is None:
        remove_file(path)
    else:
        write_file(module, path, encode(text), backup=False, aside=_backup_directory(os.path.realpath(path), files))


def _backup_directory(path: str, files: list[ConfigFile]) -> str:
    """The nearest directory from which no import, not even `conf.d/*`, would load a backup or a temporary file."""
    patterns = [pattern for file in files for pattern in file.import_patterns]
    directory = os.path.dirname(path)
    while any(matches(os.path.join(directory, backup_name(path)), pattern) for pattern in patterns):
        if directory == "/":
            raise FILE_UNWRITABLE.refusal(f"Any backup of {path} would be imported.", "Narrow `imports` to *.toml.")
        directory = os.path.dirname(directory)
    return directory


def _refuse_loop(host: Host, files: list[ConfigFile]) -> None:
    by_path = {file.path: file for file in files}
    cleared: set[str] = set()

    def follow(chain: list[str]) -> None:
        file = by_path[chain[-1]]
        for imported in imported_paths(host, file):
            if host.realpath(imported) in map(host.realpath, chain):
                raise CONTAINERD_IMPORT_LOOP.refusal(
                    f"{file.where('imports')}: the imports form a loop: {' -> '.join([*chain, imported])}.",
                    f"Take {imported} out of those `imports`. A saved `containerd config dump` lists itself there.",
                )
            if imported in by_path and imported not in cleared:
                follow([*chain, imported])
        cleared.add(file.path)

    follow([files[0].path])


def _fingerprint(files: list[ConfigFile]) -> str:
    return hashlib.sha256(json.dumps([(file.path, file.text, file.exists) for file in files]).encode()).hexdigest()

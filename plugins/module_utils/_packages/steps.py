"""A node plan's package steps, as transactions. The arguments are the steps' details."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._common.files import write_file
from .._common.host import Host
from .._common.operations import Reply
from .backends import backend_of
from .preview import Question
from .transaction import Transaction

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


def preview(module: AnsibleModule, host: Host, **options: Any) -> Reply:
    """The options that are no field of a `Question` name its sources."""
    asked = {field.name: options.pop(field.name) for field in fields(Question) if field.name in options}
    return {"preview": asdict(backend_of(module, host).preview(Question(**asked, sources=options)))}


def download(module: AnsibleModule, host: Host, **install: Any) -> None:
    backend_of(module, host).download(_installing(install))


def install(module: AnsibleModule, host: Host, **steps: Any) -> Reply:
    """Takes all of a role's steps, and ignores those of its other tasks."""
    backend = backend_of(module, host)
    transaction = replace(
        _installing(steps["install"]) if "install" in steps else Transaction(),
        finish="configure" in steps,
        build=steps.get("build"),
        hold=[*steps.get("hold", ()), *steps.get("hold_kernel", ())],
    )
    released, record = steps.get("unhold"), steps.get("note_holds")
    # The record of our holds on the kernel outlasts each of them, so that an interrupted run forgets none.
    if released and not module.check_mode:
        backend.apply(Transaction(unhold=released["packages"]))
        Path(host.path(released["record"])).unlink(missing_ok=True)
    if record and not module.check_mode:
        write_file(module, host.path(record["path"]), record["content"].encode(), backup=False)
    diffs = backend.apply(transaction)
    changes = _listed(
        unhold=released["packages"] if released else (),
        configure=steps.get("configure", ()),
        install=transaction.install,
        build=[transaction.build] if transaction.build else (),
        hold=transaction.hold,
    )
    return {**changes, "diff": [*diffs, *changes["diff"]]}


def purge(
    module: AnsibleModule, host: Host, packages: list[str], files: list[str], marker: str | None, **__: Any
) -> Reply:
    if not module.check_mode:
        # First, so that an interrupted run still knows that the loaded module is the purged driver's.
        if marker:
            write_file(module, host.path(marker), b"", backup=False)
        if packages:
            backend_of(module, host).apply(Transaction(remove=packages))
        for file in filter(os.path.lexists, map(host.path, files)):
            os.unlink(file)
    return _listed(purge=packages, delete=files)


def _installing(details: Mapping[str, Any]) -> Transaction:
    return Transaction(install=details["packages"], sources=details["sources"], undo=details["undo"])


def _listed(**names_by_verb: Sequence[str]) -> Reply:
    changes = {verb: list(names) for verb, names in names_by_verb.items() if names}
    text = "".join(f"{verb} {name}\n" for verb, names in changes.items() for name in names)
    return {"packages": changes, "diff": [{"prepared": text}] if text else []}

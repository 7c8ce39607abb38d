"""Files that an action writes on the controller."""

from __future__ import annotations

import os
import re
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ...module_utils._common.codes.files import FILE_UNWRITABLE
from ...module_utils._common.edit_lock import editing
from ...module_utils._common.redact import redact

_ENVIRONMENT = re.compile(r"""(env|Envs?)["']?:""")


def update_files(directory: str, files: Mapping[str, str | None], *, check_mode: bool) -> list[dict[str, Any]]:
    """Returns a diff for each file that changes. None removes one.

    A task would need the texts in a registered result, which -v prints and AWX stores.
    """
    variable = "operator_handoff_output_dir"
    wanted = {Path(directory, name): text for name, text in files.items()}
    present = {}
    for path in wanted:
        with writing(path, variable):
            present[path] = path.read_bytes().decode(errors="replace") if path.exists() else None
    changes = {path: text for path, text in wanted.items() if text != present[path]}
    if not check_mode:
        replace_files({path: text for path, text in changes.items() if text is not None}, variable)
        for path in (path for path, text in changes.items() if text is None):
            with writing(path, variable):
                path.unlink()
    return [_diff(path, present[path] or "", text or "") for path, text in changes.items()]


def _diff(path: Path, before: str, after: str) -> dict[str, Any]:
    if _ENVIRONMENT.search(before + after):
        return {"prepared": f"{path} changes. It is not shown, because any env value may be a secret.\n"}
    return {"before_header": str(path), "after_header": str(path), "before": redact(before), "after": redact(after)}


def replace_files(texts: Mapping[Path, str], variable: str) -> None:
    """Each is replaced whole, and only once there was room for all. `variable` names their directory."""
    with ExitStack() as stack:
        drafts = {}
        for path, text in texts.items():
            with writing(path, variable):
                drafts[path] = _draft(stack, Path(os.path.realpath(path)), text)
        with editing(map(str, drafts)):
            for path, draft in drafts.items():
                with writing(path, variable):
                    draft.replace(os.path.realpath(path))


def write_private_folder(directory: str, name: str, files: Mapping[str, bytes], variable: str) -> Path:
    """A new folder whose name begins with `name`, and which only its owner can read."""
    parent = Path(directory).expanduser()
    with writing(parent, variable):
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent))
        for file_name, content in files.items():
            (folder / file_name).touch(mode=0o600)
            (folder / file_name).write_bytes(content)
    return folder


@contextmanager
def writing(path: Path, variable: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FILE_UNWRITABLE.refusal(f"{path} cannot be written: {error.strerror}.", f"Check {variable}.") from None


def _draft(stack: ExitStack, target: Path, text: str) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent)), target.name)
    draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    with suppress(FileNotFoundError):
        old = target.stat()
        draft.chmod(stat.S_IMODE(old.st_mode))
        # Only root may give a file away, but any member of its group may keep that.
        with suppress(PermissionError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    return draft

"""Generate the reference pages, the roles' READMEs and the changelog."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from plugins.plugin_utils._reports.catalogue import catalogue

from .changelog import changelog_page
from .markdown import options_table, page, prose, table
from .role_docs import role_files

ROOT = Path(__file__).resolve().parent.parent


def findings_page() -> Iterator[str]:
    yield "# Finding codes"
    yield (
        "A finding is `{code, severity, message, remedy}`. An error stops work on that node, a warning is shown and "
        "listed as pending, and an info is only returned. A fault in a driver that the operator "
        "owns is a warning. The table has the usual severity, which a playbook may raise or lower. Codes never change."
    )
    rows = ((f"`{code.name}`", code.severity, code.meaning) for code in sorted(catalogue(), key=lambda code: code.name))
    yield table(("Code", "Severity", "Meaning"), rows)


def modules_page() -> Iterator[str]:
    yield "# Modules"
    yield "`ansible-doc gpufleet.nvidia.NAME` shows the same. Modules named `private_*` are not for use."
    names = [
        f"gpufleet.nvidia.{file.stem}"
        for file in sorted(ROOT.glob("plugins/modules/*.py"))
        if "private_" not in file.name
    ]
    command = [str(Path(sys.executable).with_name("ansible-doc")), "--json", *names]
    shown = subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    for module in json.loads(shown.stdout).values():
        yield f"## {module['doc']['module']}"
        yield prose(module["doc"]["description"])
        if module["doc"].get("options"):
            yield options_table(module["doc"]["options"])
        yield table(("Returns", "Type", "Meaning"), _returns(module["return"]))
        yield f"```yaml\n{module['examples'].strip()}\n```"


def _returns(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, ...]]:
    for name, value in values.items():
        if name != "ansible_facts":
            yield f"`{prefix}{name}`", value["type"], prose(value["description"])
        yield from _returns(value.get("contains", {}), "" if name == "ansible_facts" else f"{prefix}{name}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a page is out of date, and write nothing")
    check = parser.parse_args().check
    files = {
        ROOT / "docs/findings.md": page(findings_page()),
        ROOT / "docs/modules.md": page(modules_page()),
        ROOT / "CHANGELOG.md": page(changelog_page(ROOT)),
        **role_files(ROOT),
    }
    for path, text in files.items():
        if not check:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            print(f"{path.relative_to(ROOT)} is out of date. Run `make docs`.", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

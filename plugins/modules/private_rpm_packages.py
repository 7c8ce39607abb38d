#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_rpm_packages
short_description: Carry out a plan's package steps with dnf or zypper
version_added: 1.0.0
description:
  - Repositories are tried in a scratch copy first. A failed install takes them, the stream and the locks back.
options:
  install:
    description: The planner's C(packages), their C(sources), and what to C(undo) after a failure.
    type: dict
  build:
    description: A kernel for which DKMS is to build the module.
    type: str
  hold:
    description: Packages to lock at their installed versions.
    type: list
    elements: str
    default: []
  purge:
    description: Packages to remove, with their locks and their stream.
    type: list
    elements: str
    default: []
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.redact import redact
from ..module_utils._common.reporting import report
from ..module_utils._packages.rpm.building import build_modules
from ..module_utils._packages.rpm.change import Packages


def apply(module: AnsibleModule) -> dict[str, Any]:
    host, steps = Host(), module.params
    packages, install = Packages(module, host), steps["install"]
    files, keys = packages.additions(install["sources"]) if install else ({}, [])
    diff = [
        {"after_header": path, "before": redact(host.read(path) or ""), "after": text or ""}
        for path, text in files.items()
    ]
    if not module.check_mode:
        if install:
            packages.install(install["packages"], files, keys, install["undo"], epel="epel" in install["sources"])
        if steps["build"]:
            build_modules(host, [steps["build"]])
        if steps["hold"]:
            packages.hold(steps["hold"])
        if steps["purge"]:
            packages.remove(steps["purge"])
            packages.reset_stream()
    return {"changed": True, "diff": diff}


def main() -> None:
    names = {"type": "list", "elements": "str", "default": []}
    module = AnsibleModule(
        argument_spec={"install": {"type": "dict"}, "build": {"type": "str"}, "hold": names, "purge": names},
        supports_check_mode=True,
    )
    report(module, lambda: apply(module))


if __name__ == "__main__":
    main()

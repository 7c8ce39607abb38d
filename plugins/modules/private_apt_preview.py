#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_apt_preview
short_description: Ask apt what it could and would install
version_added: 1.0.0
description:
  - Works on a scratch copy of the sources and lists, so that the node does not change.
options:
  ubuntu_drivers:
    description: Also return what C(ubuntu-drivers list) prints.
    type: bool
    default: false
  nvidia_only:
    description: Return only the versions of the repository at O(nvidia_url), if that is given.
    type: bool
    default: false
  security_only:
    description: List only the versions of a security suite, where one has the package.
    type: bool
    default: false
  nvidia_version:
    description: Simulate with this release of the driver, such as V(580.95.05), as apt's first choice.
    type: str
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.preview
  - gpufleet.nvidia._common.apt_sources
  - gpufleet.nvidia._common.toolkit_source
"""

from dataclasses import asdict
from tempfile import TemporaryDirectory
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._packages.apt.preview import SOURCE_OPTIONS, preview
from ..module_utils._packages.apt.scratch import ScratchApt


def ask(options: dict[str, Any]) -> dict[str, Any]:
    with TemporaryDirectory(prefix="gpufleet-apt-") as directory:
        scratch = ScratchApt(Host(), directory)
        if options["without"]:
            scratch.forget(options["without"])
        if options["refresh"]:
            scratch.prepare(**{name: options[name] for name in SOURCE_OPTIONS})
        if options["nvidia_version"]:
            scratch.prefer_release(options["nvidia_version"])
        answer = preview(
            scratch,
            options["transactions"],
            options["versions_of"],
            ubuntu_drivers=options["ubuntu_drivers"],
            nvidia_only=options["nvidia_only"],
            security_only=options["security_only"],
        )
    return {"changed": False, "preview": asdict(answer)}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **SOURCE_OPTIONS,
            "refresh": {"type": "bool", "default": True},
            "transactions": {"type": "list", "elements": "list", "default": []},
            "versions_of": {"type": "list", "elements": "str", "default": []},
            "without": {"type": "list", "elements": "str", "default": []},
            "ubuntu_drivers": {"type": "bool", "default": False},
            "nvidia_only": {"type": "bool", "default": False},
            "security_only": {"type": "bool", "default": False},
            "nvidia_version": {"type": "str"},
        },
        supports_check_mode=True,
    )
    report(module, lambda: ask(module.params))


if __name__ == "__main__":
    main()

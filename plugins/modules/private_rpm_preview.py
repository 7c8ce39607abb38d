#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_rpm_preview
short_description: Ask dnf or zypper what it could and would install
version_added: 1.0.0
description:
  - Works on a scratch copy of rpm's database and the repositories, so that the node does not change.
options:
  streams:
    description: Also return the streams of module C(nvidia-driver).
    type: bool
    default: false
  driver_url:
    description: The distribution's directory in NVIDIA's repository, added unless the node has it.
    type: str
  driver_key_name:
    description: The file of its key, in the architecture's directory.
    type: str
  driver_key_url:
    description: Another place of that key, as a URL or a path on the node.
    type: str
  unless_offered:
    description: Leave O(driver_url) out if the node's own repositories have this package.
    type: str
  stream:
    description: The stream of module C(nvidia-driver) to enable.
    type: str
  epel:
    description: Add EPEL, through the distribution's C(epel-release).
    type: bool
    default: false
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.preview
  - gpufleet.nvidia._common.toolkit_source
"""

from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._packages.rpm.preview import preview
from ..module_utils._packages.rpm.repositories import SOURCE_OPTIONS
from ..module_utils._packages.rpm.scratch import scratch_copy


def ask(options: dict[str, Any]) -> dict[str, Any]:
    with scratch_copy(Host()) as scratch:
        scratch.forget(options["without"])
        if options["refresh"]:
            scratch.prepare(options)
        answer = preview(scratch, options["transactions"], options["versions_of"], streams=options["streams"])
    return {"changed": False, "preview": asdict(answer)}


def main() -> None:
    argument_spec = {
        "refresh": {"type": "bool", "default": True},
        "streams": {"type": "bool", "default": False},
        "transactions": {"type": "list", "elements": "list", "default": []},
        **{name: {"type": "list", "elements": "str", "default": []} for name in ("versions_of", "without")},
    }
    module = AnsibleModule(argument_spec={**SOURCE_OPTIONS, **argument_spec}, supports_check_mode=True)
    report(module, lambda: ask(module.params))


if __name__ == "__main__":
    main()

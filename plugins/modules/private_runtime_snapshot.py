#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_runtime_snapshot
short_description: Keep the files that the running container runtime started from
version_added: 1.0.0
description:
  - A failed restart puts them back. The snapshot is void once someone else has replaced that daemon.
options:
  pid:
    description: The daemon that the snapshot belongs to.
    type: int
    required: true
  paths:
    description: The files that are about to change.
    type: list
    elements: path
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._runtimes.snapshot import save_snapshot


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "pid": {"type": "int", "required": True},
            "paths": {"type": "list", "elements": "path", "required": True},
        }
    )
    report(module, lambda: {"changed": save_snapshot(module, Host(), **module.params)})


if __name__ == "__main__":
    main()

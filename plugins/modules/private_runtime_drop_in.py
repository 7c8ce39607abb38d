#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_runtime_drop_in
short_description: Write a drop-in of k0s or CRI-O, and take it back if the CRI stays down
version_added: 1.0.0
description:
  - k0s restarts containerd as soon as a drop-in changes, so one module writes, checks and rolls back.
options:
  path:
    description: The drop-in.
    type: path
    required: true
  text:
    description: Its content. Left out, the file is removed.
    type: str
  restart:
    description:
      - The options of module private_runtime_restart, and C(by_itself) for a runtime that watches the file.
      - Left out, the runtime is neither restarted nor checked.
    type: dict
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._runtimes.install import install_drop_in


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "text": {"type": "str"},
            "restart": {"type": "dict"},
        },
        supports_check_mode=True,
    )
    report(module, lambda: install_drop_in(module, Host(), **module.params))


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_runtime_restart
short_description: Restart a container runtime, and go back to its old files if the CRI stays down
version_added: 1.0.0
description:
  - One module does all of it, so that no second connection is needed to mend a node whose runtime is down.
options:
  service:
    description: The systemd service.
    type: str
    required: true
  socket:
    description: The CRI's socket.
    type: path
    required: true
  handler:
    description: A runtime handler that the CRI must have afterwards.
    type: str
    required: true
  timeout:
    description: Seconds that each start may take.
    type: int
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._runtimes.restart import restart_safely


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "service": {"type": "str", "required": True},
            "socket": {"type": "path", "required": True},
            "handler": {"type": "str", "required": True},
            "timeout": {"type": "int", "required": True},
        }
    )
    report(module, lambda: restart_safely(module, Host(), **module.params))


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_runtime
short_description: Restart a container runtime, and go back to its old files if the CRI stays down
version_added: 1.0.0
description:
  - One operation writes, checks and rolls back, so that a node whose runtime is down needs no second connection.
options:
  operation:
    description: What to do.
    type: str
    required: true
    choices:
      - snapshot
      - drop_in
      - restart
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.operations
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.operations import Operation, Reply, argument_spec, perform
from ..module_utils._common.reporting import report
from ..module_utils._runtimes.install import install_drop_in
from ..module_utils._runtimes.restart import restart_safely
from ..module_utils._runtimes.snapshot import save_snapshot


def _snapshot(module: AnsibleModule, host: Host, pid: int, paths: list[str]) -> Reply:
    return {"changed": save_snapshot(module, host, pid, paths)}


OPERATIONS = {
    "snapshot": Operation(_snapshot),
    "drop_in": Operation(install_drop_in, checks=True),
    "restart": Operation(restart_safely),
}


def main() -> None:
    module = AnsibleModule(argument_spec=argument_spec(OPERATIONS), supports_check_mode=True)
    report(module, lambda: perform(module, Host(), OPERATIONS))


if __name__ == "__main__":
    main()

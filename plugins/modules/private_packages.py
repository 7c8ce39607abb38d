#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_packages
short_description: Ask or change a node's packages, with apt, dnf or zypper
version_added: 1.0.0
description:
  - Sources are tried in a scratch copy first. Credentials in the node's own sources stay on the node.
options:
  operation:
    description: What to do.
    type: str
    required: true
    choices:
      - preview
      - download
      - install
      - purge
      - save
      - check_reinstall
      - fetch
      - remove_driver
      - reinstall
      - upgrade
      - remove_toolkit
      - settle
      - save_patch
      - update
      - update_driver
      - undo_patch
      - begin_change
      - end_change
      - read_traces
      - remove_packages
      - remove_files
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.operations
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

from functools import partial

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.operations import Operation, argument_spec, perform
from ..module_utils._common.reporting import report
from ..module_utils._packages import steps
from ..module_utils._patch import steps as patch
from ..module_utils._retire import removal
from ..module_utils._retire.ledger import begin_change, end_change, noted
from ..module_utils._swap import packages as swap

OPERATIONS = {
    "preview": Operation(steps.preview, changes=False),
    "download": Operation(steps.download),
    "install": Operation(noted(steps.install), checks=True),
    "purge": Operation(noted(steps.purge), checks=True),
    "save": Operation(noted(swap.save)),
    "check_reinstall": Operation(swap.check_reinstall, changes=False),
    "fetch": Operation(noted(swap.fetch)),
    "remove_driver": Operation(noted(swap.remove_driver)),
    "reinstall": Operation(noted(swap.reinstall, replaces=True)),
    "upgrade": Operation(noted(swap.upgrade, replaces=True)),
    "remove_toolkit": Operation(noted(swap.remove_toolkit)),
    "settle": Operation(noted(swap.settle)),
    "save_patch": Operation(noted(patch.save_patch)),
    "update": Operation(patch.update),
    "update_driver": Operation(noted(patch.update_driver, replaces=True)),
    "undo_patch": Operation(noted(patch.undo_patch, replaces=True)),
    "begin_change": Operation(partial(begin_change, of_runtime=True)),
    "end_change": Operation(end_change),
    "read_traces": Operation(removal.read_traces, changes=False),
    "remove_packages": Operation(removal.remove_packages),
    "remove_files": Operation(removal.remove_files),
}


def main() -> None:
    module = AnsibleModule(argument_spec=argument_spec(OPERATIONS), supports_check_mode=True)
    report(module, lambda: perform(module, Host(), OPERATIONS))


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_driver_swap
short_description: Do one part of replacing a host's driver
version_added: 1.0.0
description:
  - In check mode, only V(survey) and V(check_reinstall) do anything.
options:
  part:
    description: What to do.
    type: str
    required: true
    choices:
      - survey
      - check_reinstall
      - save
      - fetch
      - stop_holders
      - start_holders
      - purge
      - reinstall
      - upgrade
      - remove_toolkit
      - restore_runtime
      - generate_cdi
      - settle
  arguments:
    description: That part's arguments, from the planner.
    type: dict
    default: {}
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._swap.work import Swap

QUESTIONS = ["survey", "check_reinstall"]
CHANGES = [
    *("save", "fetch", "stop_holders", "start_holders", "purge", "reinstall", "upgrade"),
    *("remove_toolkit", "restore_runtime", "generate_cdi", "settle"),
]


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "part": {"type": "str", "choices": QUESTIONS + CHANGES, "required": True},
            "arguments": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    if module.check_mode and module.params["part"] in CHANGES:
        module.exit_json(changed=True)
    report(module, lambda: Swap(module, Host()).run(module.params["part"], module.params["arguments"]))


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_command
short_description: Run a command, and fail with a finding that quotes it
version_added: 1.0.0
description:
  - Waits while another program holds dpkg's lock.
options:
  argv:
    description: The program and its arguments.
    type: list
    elements: str
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.commands import failure, run_when_unlocked
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(argv: list[str], *, check_mode: bool) -> dict[str, Any]:
    if not check_mode and not (completed := run_when_unlocked(Host(), argv, timeout=3600)).ok:
        raise failure(argv, completed)
    return {"changed": True}


def main() -> None:
    module = AnsibleModule(
        argument_spec={"argv": {"type": "list", "elements": "str", "required": True}},
        supports_check_mode=True,
    )
    report(module, lambda: work(**module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()

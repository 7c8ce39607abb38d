#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_apt_recover
short_description: Explain a failed install and leave dpkg usable
version_added: 1.0.0
description:
  - Always fails, with a finding that gives the cause.
options:
  added:
    description: The packages that the install brought, which may be purged again.
    type: list
    elements: str
    required: true
  error:
    description: What the failed task said.
    type: str
    required: true
  output:
    description: Its standard output.
    type: str
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.findings import Refusal
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._packages.apt.recovery import recover


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "added": {"type": "list", "elements": "str", "required": True},
            "error": {"type": "str", "required": True},
            "output": {"type": "str", "required": True},
        }
    )
    report(module, lambda: {**Refusal(recover(Host(), **module.params)).as_result(), "failed": True})


if __name__ == "__main__":
    main()

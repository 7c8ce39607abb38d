#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_signing_key
short_description: Check a module signing key, and say whether it is enrolled
version_added: 1.0.0
description:
  - Fails unless the two files are a pair that DKMS can sign with. Their contents stay on the node.
options:
  key:
    description: The private key's path.
    type: str
    required: true
  certificate:
    description: The path of its certificate.
    type: str
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

from dataclasses import asdict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._driver.signing import examine_key


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "key": {"type": "str", "required": True, "no_log": False},
            "certificate": {"type": "str", "required": True},
        },
        supports_check_mode=True,
    )
    report(module, lambda: {"changed": False, "signing_key": asdict(examine_key(Host(), **module.params))})


if __name__ == "__main__":
    main()

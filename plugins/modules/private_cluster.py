#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_cluster
short_description: Ask the cluster, or change it
version_added: 1.0.0
description:
  - Runs kubectl or helm for one request, where that cannot be done in the controller's own process.
options:
  call:
    description: The request and its arguments, as JSON.
    type: str
    required: true
  kubeconfig:
    description: The kubeconfig file.
    type: path
  context:
    description: Its context.
    type: str
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.requests import Session, answer
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def main() -> None:
    options = {
        "call": {"type": "str", "required": True, "no_log": True},
        "kubeconfig": {"type": "path"},
        "context": {"type": "str"},
    }
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    session = Session(Host(), module.params["kubeconfig"], module.params["context"], module.check_mode)
    report(module, lambda: {"changed": False, "reply": answer(session, module.params["call"])})


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_survey
short_description: Match hosts to Nodes and say what draining them would do
version_added: 1.0.0
description:
  - Each host gets its own findings. It fails only for emptyDir data, which refuses the whole run.
options:
  hosts:
    description: Each host's IDs and what is to happen to it, from filter C(_cluster_members).
    type: dict
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._cluster.survey import survey
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def main() -> None:
    module = AnsibleModule(
        argument_spec={**CONNECTION_OPTIONS, "hosts": {"type": "dict", "required": True}}, supports_check_mode=True
    )
    connection, hosts = (module.params["kubeconfig"], module.params["context"]), module.params["hosts"]
    report(module, lambda: {"changed": False, **survey(Kubectl(Host(), *connection), hosts)})


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_node_facts
short_description: Read everything about a GPU node in one round trip
version_added: 1.0.0
description:
  - Sets the fact C(nvidia_node), which has what the collection's roles plan from. It needs root to see all of it.
  - It uses the same probes as M(gpufleet.nvidia.nvidia_pci_facts) and M(gpufleet.nvidia.nvidia_driver_state), and
    holds no password or token.
  - The keys below are stable. Others serve the planner and may change.
options:
  details:
    description: Also ask C(nvidia-smi) about MIG, CUDA and the hardware, and read the kernel log.
    type: bool
    default: false
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.read_only
  - gpufleet.nvidia._common.facts
  - gpufleet.nvidia._common.timeout
"""

EXAMPLES = r"""
- name: Read the node
  gpufleet.nvidia.nvidia_node_facts:
  become: true

- name: Show the socket that the kubelet uses
  ansible.builtin.debug:
    msg: "{{ ansible_facts['nvidia_node']['runtime']['socket'] }}"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: dict
  contains:
    nvidia_node:
      description: The node.
      type: dict
      contains:
        system:
          description: C(os_id), C(os_version), C(boot_id) and C(machine_id).
          type: dict
        kernel:
          description: The releases C(running) and C(next_boot).
          type: dict
        pci:
          description: The same as the fact C(nvidia_pci).
          type: dict
        driver:
          description: C(owner), C(health) and C(library_version), as M(gpufleet.nvidia.nvidia_driver_state) has them.
          type: dict
        kubelet:
          description: Whether it is C(running), and whether the node is a C(cluster_member).
          type: dict
        runtime:
          description: The C(kind), C(socket), C(service) and C(config_path) of the runtime that the kubelet uses.
          type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.reporting import report
from ..module_utils._node.reply import node_reply


def main() -> None:
    module = AnsibleModule(
        argument_spec={"timeout": {"type": "int", "default": 30}, "details": {"type": "bool", "default": False}},
        supports_check_mode=True,
    )
    report(module, lambda: node_reply(**module.params))


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_pci_facts
short_description: Find NVIDIA GPUs and NVSwitches
version_added: 1.0.0
description:
  - Reads sysfs and sets the fact C(nvidia_pci). It needs no driver, no C(lspci) and no root.
  - A GPU is a function with NVIDIA's vendor id and a display class. Audio functions, bridges, and BMC or virtual
    display adapters are not counted.
  - Cards bound to vfio, SR-IOV virtual functions and the GPUs of Tegra systems are listed, but have no say in the
    module flavour or the last branch.
requirements:
  - pyudev, optionally, for model names
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.read_only
  - gpufleet.nvidia._common.facts
"""

EXAMPLES = r"""
- name: Find the cards
  gpufleet.nvidia.nvidia_pci_facts:

- name: Say which modules they need
  ansible.builtin.debug:
    msg: "{{ ansible_facts['nvidia_pci']['module_flavour'] }}"
  when: ansible_facts['nvidia_pci']['gpus'] | length > 0
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: dict
  contains:
    nvidia_pci:
      description: The NVIDIA devices on the PCI bus.
      type: dict
      contains:
        gpus:
          description: The GPUs, by address.
          type: list
          elements: dict
          contains:
            address:
              description: The PCI address.
              type: str
              sample: "0000:17:00.0"
            device_id:
              description: The PCI device id in lower-case hexadecimal.
              type: str
              sample: "2330"
            subsystem_id:
              description: The PCI subsystem device id, likewise. It names the board, or a vGPU's profile.
              type: str
              sample: "16c1"
            architecture:
              description:
                - V(fermi_or_older), V(kepler), V(maxwell), V(pascal), V(volta), V(turing), V(ampere), V(ada),
                  V(hopper), V(blackwell) or V(unknown).
              type: str
            driver:
              description: The bound kernel driver, or null.
              type: str
              sample: nvidia
            numa_node:
              description: The NUMA node, or null where the firmware names none.
              type: int
            sriov_role:
              description: V(physical_function), V(virtual_function) or V(none).
              type: str
            passthrough:
              description: Whether a vfio driver or C(pci-stub) keeps the card for a virtual machine.
              type: bool
            name:
              description: udev's model name, or null without pyudev.
              type: str
        nvswitches:
          description: The NVSwitches, each with C(address), C(device_id) and C(driver).
          type: list
          elements: dict
        switch_bridges:
          description:
            - The addresses of the InfiniBand functions behind which HGX B200 and later have their NVSwitches.
            - Only root can tell them from network cards; for others the list is empty.
          type: list
          elements: str
        module_flavour:
          description:
            - V(open) if every card takes the open modules, as does any id newer than the known ones.
            - Otherwise V(proprietary) if every card takes those, else V(conflict). V(none) with no card to drive.
          type: str
        last_branch:
          description: The last driver branch that supports every card, or null if current ones do.
          type: int
          sample: 580
        tegra:
          description: Whether this is a Tegra system, such as a Jetson. A Grace server is none.
          type: bool
"""

from dataclasses import asdict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._node.pci import observe_pci, pci_findings


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    pci = observe_pci(Host())
    for finding in pci_findings(pci):
        if finding.severity == "warning":
            module.warn(str(finding))
    module.exit_json(changed=False, ansible_facts={"nvidia_pci": asdict(pci)})


if __name__ == "__main__":
    main()

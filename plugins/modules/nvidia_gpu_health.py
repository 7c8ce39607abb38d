#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_gpu_health
short_description: Find GPUs with hardware faults, and say what each needs
version_added: 3.0.0
description:
  - Reads C(nvidia-smi -q -x), the NVLinks' state and this boot's kernel log, with the host's driver or the GPU
    Operator's, and gives each GPU one action. It needs root to read the log.
  - It follows NVIDIA's verdicts on recovery actions, row remapping, the SRAM threshold, retired pages, Xids and SXids.
    An application's Xids, an idle PCIe link, power capping and C(N/A) are no faults.
  - A GPU's Xids count only after the log's last line C(GPU reset executed:) with its UUID.
  - A fault is a result. The task fails only for a file that cannot be judged.
options:
  smi_file:
    description:
      - A file on the host with the output of C(nvidia-smi -q -x), of at most 16 MiB.
      - With this or O(kernel_log_file), only the files are judged, and the host needs no GPU.
    type: path
  kernel_log_file:
    description:
      - A file on the host with the output of C(dmesg) or C(journalctl --dmesg), of at most 256 MiB.
      - If it holds several boots, the last one counts.
    type: path
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.read_only
  - gpufleet.nvidia._common.timeout
"""

EXAMPLES = r"""
- name: Check the GPUs
  gpufleet.nvidia.nvidia_gpu_health:
  become: true
  register: health

- name: Show those that need something
  ansible.builtin.debug:
    msg: "{{ health['gpus'] | rejectattr('action', 'eq', 'none') }}"

- name: Judge the files of a ticket
  gpufleet.nvidia.nvidia_gpu_health:
    smi_file: ticket/nvidia-smi.xml
    kernel_log_file: ticket/dmesg.txt
  delegate_to: localhost
"""

RETURN = r"""
gpus:
  description: The GPUs in the XML's order, and then any that is lost or that only the PCI bus shows.
  returned: success
  type: list
  elements: dict
  contains:
    address:
      description: The PCI address, as in sysfs.
      type: str
      sample: "0000:17:00.0"
    uuid:
      description: The UUID, or null if it is unknown.
      type: str
    serial:
      description: The board's serial number, or null.
      type: str
    vbios:
      description: The VBIOS version, or null.
      type: str
    name:
      description: The model, or null.
      type: str
    action:
      description:
        - V(none), V(reset), V(reboot), V(inspect) or V(replace).
        - Of several, the last in this order counts, and an error's before a warning's.
      type: str
    findings:
      description: Each with C(code), C(severity), C(message) and C(remedy).
      type: list
      elements: dict
    unknown:
      description: Which of V(recovery_action), V(memory_repair), V(ecc_errors) and V(slowdown) the GPU does not report.
      type: list
      elements: str
findings:
  description: Those of no listed GPU, such as an NVSwitch's errors or a hung C(nvidia-smi).
  returned: always
  type: list
  elements: dict
action:
  description: The action for the whole node, from all findings.
  returned: success
  type: str
healthy:
  description: False if there is an action. Otherwise true if the kernel log and all verdicts were read, or null.
  returned: success
  type: bool
unknown:
  description: Which of V(nvidia_smi), V(kernel_log) and V(nvlink) were not read.
  returned: success
  type: list
  elements: str
virtualization:
  description: V(bare_metal), V(passthrough), V(vgpu) or null.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._hardware.result import check_health


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "smi_file": {"type": "path"},
            "kernel_log_file": {"type": "path"},
            "timeout": {"type": "int", "default": 30},
        },
        supports_check_mode=True,
    )
    report(module, lambda: check_health(Host(), **module.params))


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_driver_state
short_description: Say who owns the NVIDIA driver and whether it works; load or unload it
version_added: 1.0.0
description:
  - Asks the system, not the package database. A driver works when C(nvidia-smi) lists every GPU on the bus and
    C(libcuda.so.1) is in the linker cache. With NVSwitches, Fabric Manager must also run. Every GPU that belongs to
    an NVLink fabric must have joined it.
  - Without O(state) it only reports, and a faulty driver does not fail the task.
  - It installs and removes no package; role C(gpufleet.nvidia.host_driver) does.
options:
  state:
    description:
      - V(loaded) loads C(nvidia) and C(nvidia_uvm), starts Fabric Manager where there are NVSwitches, and fails
        unless the driver then works.
      - V(unloaded) stops the persistence daemon and Fabric Manager, and unloads all NVIDIA modules. If anything else
        holds a GPU, it names that and changes nothing.
      - The modules of the GPU Operator or of a system extension are never loaded or unloaded.
    type: str
    choices: [loaded, unloaded]
  persistence:
    description:
      - After loading the modules or before starting Fabric Manager, start C(nvidia-persistenced) and turn persistence
        mode on for this boot, so that the check does not start every GPU anew at each call of C(nvidia-smi).
    type: bool
    default: false
  verify_in_check_mode:
    description:
      - V(false) has O(state=loaded) report a change in check mode without judging the driver. Use it after tasks
        that install the driver, which check mode has not run.
    type: bool
    default: true
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Shows what it changes in diff mode.
    support: full
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.timeout
"""

EXAMPLES = r"""
- name: Ask about the driver
  gpufleet.nvidia.nvidia_driver_state:
  register: driver

- name: Stop on a faulty one
  ansible.builtin.assert:
    that: driver.healthy
    fail_msg: "{{ driver.findings }}"

- name: Unload it, or learn what holds it
  gpufleet.nvidia.nvidia_driver_state:
    state: unloaded
  become: true
"""

RETURN = r"""
owner:
  description:
    - V(none), V(packages), V(runfile), V(vendor) (DGX OS, EKS, GKE, AKS, Tegra, vGPU), V(sysext) or V(operator).
    - V(unknown) for a driver that none of them accounts for.
  returned: always
  type: str
health:
  description:
    - V(healthy), V(no_gpu), V(absent), V(not_loaded), V(reboot_needed), V(version_mismatch) (the files on disk
      disagree), V(no_module) (for this kernel), V(wrong_flavour) (or branch), V(nouveau), V(gpu_lost),
      V(incomplete) (no C(nvidia-smi) or libcuda), V(untrusted) (the kernel would reject the module's signature),
      V(fabric_down), V(unresponsive) or V(failed).
  returned: always
  type: str
healthy:
  description: Whether RV(health) is V(healthy).
  returned: always
  type: bool
reboot_required:
  description: Whether the cure includes a reboot, as for V(reboot_needed) and V(nouveau).
  returned: always
  type: bool
loaded_version:
  description: The loaded module's version, or null.
  returned: always
  type: str
  sample: 580.82.07
disk_version:
  description: The version of the running kernel's module on disk, or null.
  returned: always
  type: str
library_version:
  description: The libraries' version, or null.
  returned: always
  type: str
flavour:
  description: V(open) or V(proprietary), for the loaded module or else the one on disk; or null.
  returned: always
  type: str
modules:
  description: The loaded NVIDIA modules.
  returned: always
  type: list
  elements: str
gpus:
  description: The GPUs that C(nvidia-smi) lists, each with C(address), C(driver_version) and C(name).
  returned: always
  type: list
  elements: dict
fabric_up:
  description: Whether the NVLink fabric is up, or null without NVSwitches unless a GPU has failed to join one.
  returned: always
  type: bool
holders:
  description: The processes and other modules that use the driver, with C(name), C(pid), C(service) and C(in_pod).
  returned: always
  type: list
  elements: dict
findings:
  description: What is wrong, each with C(code), C(severity), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._driver.state import ensure_state


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["loaded", "unloaded"]},
            "persistence": {"type": "bool", "default": False},
            "verify_in_check_mode": {"type": "bool", "default": True},
            "timeout": {"type": "int", "default": 30},
        },
        supports_check_mode=True,
    )
    report(module, lambda: ensure_state(Host(), **module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()

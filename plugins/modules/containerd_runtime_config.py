#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: containerd_runtime_config
short_description: Add or remove the NVIDIA runtime handler in containerd's config
version_added: 1.0.0
description:
  - Registers a CRI runtime handler in a config of version 1 to 4, in the file and table that this containerd reads.
    Imports are followed, and comments and all other settings stay.
  - The handler gets the cgroup driver and base spec of runc, runc stays defined, and CDI is turned on.
  - containerd loads a copy of the result first, in check mode too. If that fails or any other setting differs,
    nothing is written.
  - Needs no running daemon and restarts nothing.
options:
  state:
    description:
      - Whether the handler should exist.
      - V(absent) also takes back what adding the handler changed, except for O(enable_cri).
    type: str
    choices: [present, absent]
    default: present
  name:
    description: The handler's name, which a RuntimeClass refers to.
    type: str
    default: nvidia
  binary:
    description: The runtime that the handler runs. It need not be installed yet.
    type: str
    default: /usr/bin/nvidia-container-runtime
  path:
    description: containerd's main config file. It is created if it is missing.
    type: str
    default: /etc/containerd/config.toml
  containerd:
    description: The containerd that will run with this config, as a path or a name on E(PATH).
    type: str
    default: containerd
  set_as_default:
    description:
      - V(true) makes the handler the default runtime.
      - V(false) moves the default from the handler back to runc, or to the runtime that this module took it from.
      - When left out, the default runtime stays as it is.
    type: bool
  enable_cri:
    description:
      - Take the CRI plugin out of C(disabled_plugins), where Docker's package puts it.
      - Without this, such a config is refused.
    type: bool
    default: false
  backup:
    description: Keep a copy of each changed file, where no import reads it.
    type: bool
    default: true
  template_of:
    description:
      - Edit the C(containerd-template.toml) of this distribution, which is otherwise refused.
      - The result's C(restart_required) then only says whether the file changed.
    type: str
    choices: [microk8s]
  _step:
    description: Internal. How the action plugin talks to the module; a task cannot set it.
    type: dict
attributes:
  action:
    description: Has an action plugin, so part of the work is done on the controller.
    support: full
  async:
    description: Can be run with the C(async) keyword.
    support: none
  check_mode:
    description: Can predict changes without making them.
    support: full
  diff_mode:
    description: Shows what changes when run in diff mode.
    support: full
    details: Passwords and tokens are hidden.
requirements:
  - tomlkit 0.11.8 or later on the controller
  - containerd 1.6 or later on the node
notes:
  - These are refused with the files untouched - broken TOML, a disabled CRI plugin, runtime tables that containerd
    ignores under the file's version, a file that k3s, RKE2, k0s or MicroK8s generates, a handler of the GPU Operator's
    toolkit, an import loop, and a file over 1 MiB.
seealso:
  - module: gpufleet.nvidia.rke2_env_path
author:
  - The gpufleet.nvidia maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Register the handler nvidia
  gpufleet.nvidia.containerd_runtime_config:
  register: handler

- name: Restart containerd if it has not loaded the handler
  ansible.builtin.systemd_service:
    name: containerd
    state: restarted
  when: handler.restart_required

- name: Make it the default on a node that has Docker's containerd package
  gpufleet.nvidia.containerd_runtime_config:
    set_as_default: true
    enable_cri: true

- name: Remove the handler
  gpufleet.nvidia.containerd_runtime_config:
    state: absent
"""

RETURN = r"""
restart_required:
  description: Whether a file changed, or a containerd that runs from this config has yet to load an earlier change.
  returned: always
  type: bool
files:
  description: The files that were changed, created or removed, or would be in check mode.
  returned: always
  type: list
  elements: str
  sample: [/etc/containerd/config.toml]
backups:
  description: The backup of each file that had one made, by the file's path.
  returned: success
  type: dict
  sample: {/etc/containerd/config.toml: /etc/containerd/config.toml.20260105T093000.123456789~}
containerd_version:
  description: The release of the containerd that judged the config.
  returned: success
  type: str
  sample: 1.7.24
findings:
  description: Warnings, or the reason for a refusal.
  returned: always
  type: list
  elements: dict
  contains:
    code:
      description: A stable name for the kind of finding.
      type: str
      sample: cri_disabled
    severity:
      description: V(warning) or V(error).
      type: str
    message:
      description: What was found, and why it matters.
      type: str
    remedy:
      description: What to do about it.
      type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._containerd.options import ARGUMENT_SPEC
from ..module_utils._containerd.steps import run_step


def main() -> None:
    module = AnsibleModule({**ARGUMENT_SPEC, "_step": {"type": "dict"}}, supports_check_mode=True)
    report(module, lambda: run_step(module, Host()))


if __name__ == "__main__":
    main()

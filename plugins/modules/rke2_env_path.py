#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rke2_env_path
short_description: Put directories on the PATH of RKE2's service
version_added: 1.0.0
description:
  - RKE2 looks for NVIDIA's runtime on its PATH when it starts. This module leaves an explicit PATH that holds the
    given directories, after the existing entries, in the environment file that wins.
  - It follows the unit and its drop-ins to the files, which are usually C(/etc/default/SERVICE),
    C(/etc/sysconfig/SERVICE) and C(SERVICE.env) beside the unit. Their other lines stay as they are.
  - systemd expands nothing in these files, so a literal C($PATH) is replaced with what it was meant to be.
  - Restarts nothing. No C(daemon-reload) is needed.
options:
  service:
    description:
      - The service, which need not be installed yet.
      - When left out, the one that is running, or else enabled, or else installed.
    type: str
    choices: [rke2-server, rke2-agent]
  directories:
    description: Absolute directories. The default is where the packaged toolkit installs its runtime.
    type: list
    elements: str
    default: [/usr/bin]
  state:
    description:
      - Whether the directories should be on PATH.
      - V(absent) never removes a directory of systemd's default PATH, which RKE2 needs for its other tools.
        If this module added the assignment and nothing else is left in it, the assignment goes too.
    type: str
    choices: [present, absent]
    default: present
  backup:
    description: Keep a copy of the file before changing it.
    type: bool
    default: true
attributes:
  check_mode:
    description: Can predict changes without making them.
    support: full
  diff_mode:
    description: Shows what changes when run in diff mode.
    support: full
    details: Only the assignments of PATH are shown, since other lines hold proxy passwords and tokens.
seealso:
  - module: gpufleet.nvidia.containerd_runtime_config
author:
  - The gpufleet.nvidia maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Let RKE2 find a toolkit in an unusual place
  gpufleet.nvidia.rke2_env_path:
    directories: [/opt/nvidia/bin]
  register: rke2_path

- name: Restart RKE2 if it runs with another PATH
  ansible.builtin.systemd_service:
    name: "{{ rke2_path.service }}"
    state: restarted
  when: rke2_path.restart_required

- name: Prepare an agent before RKE2 is installed
  gpufleet.nvidia.rke2_env_path:
    service: rke2-agent
"""

RETURN = r"""
restart_required:
  description:
    - If the service is running, whether it has yet to pick up RV(path), also from an earlier run.
    - Otherwise, whether the file changed.
  returned: success
  type: bool
path:
  description: The PATH that the service gets at its next start.
  returned: success
  type: str
  sample: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/opt/nvidia/bin
file:
  description: The environment file that wins.
  returned: success
  type: str
  sample: /etc/default/rke2-server
service:
  description: The service that was named or detected.
  returned: success
  type: str
  sample: rke2-server
backup_file:
  description: The copy of the file as it was.
  returned: when a backup was made
  type: str
findings:
  description: Warnings, or the reason for a refusal, each with C(code), C(severity), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._runtimes.rke2_env import SERVICES
from ..module_utils._runtimes.rke2_path_edit import converge


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "service": {"type": "str", "choices": list(SERVICES)},
            "directories": {"type": "list", "elements": "str", "default": ["/usr/bin"]},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "backup": {"type": "bool", "default": True},
        },
        supports_check_mode=True,
    )
    report(module, lambda: converge(module, Host()))


if __name__ == "__main__":
    main()

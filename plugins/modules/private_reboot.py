#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_reboot
short_description: Reboot a node, also one that has no Python
version_added: 1.0.0
description:
  - Like M(ansible.builtin.reboot), with C(systemctl reboot).
options:
  reboot_timeout:
    description: Seconds that the host may take to come back.
    type: int
  test_command:
    description: What must succeed once it is back.
    type: str
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

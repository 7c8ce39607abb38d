#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_plan
short_description: Observe a node and plan its driver, toolkit and reboot
version_added: 1.0.0
description:
  - Runs on the controller, and reads the node with one module.
options:
  roles:
    description: The roles whose work is planned. Without them, the last plan is verified and continued.
    type: list
    elements: str
  operation:
    description: V(site) or V(reboot) in those playbooks, whose last play reports a refusal.
    type: str
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_results
short_description: Publish a playbook's results as custom stats
version_added: 1.0.0
description:
  - Runs on the controller, and reads what the roles registered.
options:
  playbook:
    description: Whose results they are.
    type: str
    required: true
  with_first_play:
    description: Describe every host that C(site) has planned for, and not only this play's.
    type: bool
    default: false
  surviving:
    description: The play's hosts that have not failed. By default, those that Ansible counts.
    type: list
    elements: str
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

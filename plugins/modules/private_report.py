#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_report
short_description: Show and publish how a run has ended
version_added: 1.0.0
description:
  - Runs on the controller. Prints the closing table, and sets the custom stats.
options:
  playbook:
    description: The playbook's name.
    type: str
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_shell_change
short_description: Change a node that has no Python
version_added: 1.0.0
description:
  - Runs on the controller, and has the node's bash carry out planned steps.
options:
  changes:
    description: Each has C(operations), and the C(restart) of a runtime that they cause. The first failure ends all.
    type: list
    elements: dict
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

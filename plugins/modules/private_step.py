#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_step
short_description: Take one step of an operation
version_added: 1.0.0
description:
  - Runs on the controller. Steps find each other's results in the run's files.
options:
  operation:
    description: For a step outside the rollout, whose step it is.
    type: str
  step:
    description: That step, or one of the rollout engine's own.
    type: str
  cluster:
    description: The cluster's part of a step in a node's rollout.
    type: str
  node:
    description: The host's part of such a step.
    type: str
  batch:
    description: The hosts that take their slots together, in a play that keeps them in step.
    type: list
    elements: str
  direction:
    description: V(migrate), V(rollback) or V(upgrade).
    type: str
  failure:
    description: What the task that led to a rescue said.
    type: dict
  settled:
    description: Whether the cluster had settled before the hosts were read again.
    type: bool
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_toolkit_switch
short_description: Change how the host's toolkit takes a container's request for GPUs
version_added: 1.0.0
description:
  - Runs on the controller, and edits the toolkit's config on the node.
options:
  close:
    description: Whether to ignore C(NVIDIA_VISIBLE_DEVICES) in unprivileged containers. If not, accept volume mounts.
    type: bool
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
"""

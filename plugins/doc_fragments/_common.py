"""Documentation that several modules share. Private to the collection."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
author:
  - The gpufleet.nvidia maintainers (!UNKNOWN)
"""

    READ_ONLY = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: It changes nothing in any mode.
  diff_mode:
    description: Shows what it changes in diff mode.
    support: N/A
    details: It changes nothing in any mode.
"""

    FACTS = r"""
options: {}
attributes:
  facts:
    description: Sets host facts.
    support: full
"""

    PRIVATE = r"""
options: {}
notes:
  - Private to the collection's roles. It may change or go in any release.
"""

    TIMEOUT = r"""
options:
  timeout:
    description: Seconds after which a silent C(nvidia-smi) counts as hung; for each GPU while persistence mode is off.
    type: int
    default: 30
"""

    OPERATIONS = r"""
options:
  arguments:
    description: That operation's arguments, from the planner.
    type: dict
    default: {}
notes:
  - An operation that changes the node waits for any other that does, such as one of a job that was killed.
"""

    CLUSTER = r"""
options:
  kubeconfig:
    description: Passed to kubectl.
    type: path
  context:
    description: Passed to kubectl.
    type: str
"""

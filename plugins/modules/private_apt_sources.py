#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_apt_sources
short_description: Add the sources that the driver or toolkit needs, and refresh apt
version_added: 1.0.0
description:
  - Each source is tried in a scratch copy first. Credentials in the node's own sources stay on the node.
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.apt_sources
  - gpufleet.nvidia._common.toolkit_source
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report
from ..module_utils._packages.apt.commit import add_sources
from ..module_utils._packages.apt.preview import SOURCE_OPTIONS


def main() -> None:
    module = AnsibleModule(argument_spec=SOURCE_OPTIONS, supports_check_mode=True)
    report(module, lambda: add_sources(module, Host(), module.params))


if __name__ == "__main__":
    main()

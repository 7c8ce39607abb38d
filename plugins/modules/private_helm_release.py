#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_helm_release
short_description: Read, install or upgrade a Helm release
version_added: 1.0.0
description:
  - Without O(values), returns the release, and the version of O(chart) if that is given.
options:
  name:
    description: The release.
    type: str
    required: true
  namespace:
    description: Its namespace.
    type: str
    required: true
  chart:
    description: Helm's arguments for the chart.
    type: list
    elements: str
  version:
    description: The chart's version.
    type: str
  values:
    description: The values, as JSON, which keeps them out of logs as a whole.
    type: str
  add:
    description: Merge O(values) into the installed ones.
    type: bool
    default: false
  defaults:
    description: Only return the default values of O(chart).
    type: bool
    default: false
  capabilities:
    description: Helm's options that describe the cluster, for check mode's rendering.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds that the chart's hooks may take.
    type: int
    default: 600
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

from dataclasses import asdict, replace
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.helm import Helm
from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS
from ..module_utils._cluster.setting_digests import setting_digests
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(options: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    helm = Helm(Host(), options["name"], options["namespace"], options["kubeconfig"], options["context"])
    if options["values"]:
        wish = {name: options[name] for name in ("chart", "version", "values", "timeout", "capabilities", "add")}
        return helm.ensure(**wish, check_mode=check_mode)
    if options["defaults"]:
        return {"changed": False, "defaults": helm.chart_defaults(options["chart"])}
    release = helm.release()
    release = release and replace(release, settings=setting_digests(helm.values()))
    version = helm.chart_version(options["chart"]) if options["chart"] else None
    return {"changed": False, "release": release and asdict(release), "chart_version": version}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "name": {"type": "str", "required": True},
            "namespace": {"type": "str", "required": True},
            "chart": {"type": "list", "elements": "str"},
            "version": {"type": "str"},
            "values": {"type": "str", "no_log": True},
            "add": {"type": "bool", "default": False},
            "defaults": {"type": "bool", "default": False},
            "capabilities": {"type": "list", "elements": "str", "default": []},
            "timeout": {"type": "int", "default": 600},
        },
        supports_check_mode=True,
    )
    report(module, lambda: work(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()

#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_driver
short_description: Ask about or change what surrounds a host's driver
version_added: 1.0.0
description:
  - A signing key's contents stay on the node.
options:
  operation:
    description: What to do.
    type: str
    required: true
    choices:
      - signing_key
      - preflight
      - persistence
      - generate_cdi
      - stop_holders
      - start_holders
      - restore_runtime
      - read_startup
      - read_kernel
      - begin_patch
      - choose_kernel
      - end_patch
      - reset_gpus
      - load_peermem
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.operations
"""

EXAMPLES = r"""
# Only the collection's roles call this module.
"""

from dataclasses import asdict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.host import Host
from ..module_utils._common.operations import Operation, Reply, argument_spec, perform
from ..module_utils._common.reporting import report
from ..module_utils._driver.cdi_specs import generate_specs
from ..module_utils._driver.peermem import load_peermem
from ..module_utils._driver.persistence_unit import enable_daemon
from ..module_utils._driver.reset import reset_gpus
from ..module_utils._driver.signing import examine_key
from ..module_utils._packages.backends import backend_of
from ..module_utils._patch import steps as patch
from ..module_utils._patch.updaters import keep_updaters_off
from ..module_utils._retire.ledger import noted
from ..module_utils._swap.preflight import check_host
from ..module_utils._swap.services import start_holders, stop_holders
from ..module_utils._swap.settings import restore_runtime


def _signing_key(_module: AnsibleModule, host: Host, key: str, certificate: str) -> Reply:
    return {"signing_key": asdict(examine_key(host, key, certificate))}


def _preflight(module: AnsibleModule, host: Host, packages: dict[str, str], headers: str) -> Reply:
    return {"preflight": asdict(check_host(host, backend_of(module, host), packages, headers))}


def _generate_cdi(_module: AnsibleModule, host: Host, specs: list[str], *, may_be_empty: bool = False) -> Reply:
    return {"changed": generate_specs(host, specs, may_be_empty=may_be_empty)}


def _restore_runtime(module: AnsibleModule, host: Host, runtime: dict[str, str] | None) -> Reply:
    return {"restored": restore_runtime(module, host, runtime)}


OPERATIONS = {
    "signing_key": Operation(_signing_key, changes=False),
    "preflight": Operation(_preflight, changes=False),
    "persistence": Operation(noted(enable_daemon), checks=True),
    "generate_cdi": Operation(noted(_generate_cdi)),
    "stop_holders": Operation(stop_holders),
    "start_holders": Operation(start_holders),
    "restore_runtime": Operation(_restore_runtime),
    "read_startup": Operation(patch.read_startup, changes=False),
    "read_kernel": Operation(patch.read_kernel, changes=False),
    "begin_patch": Operation(keep_updaters_off),
    "choose_kernel": Operation(patch.choose_kernel),
    "end_patch": Operation(patch.end_patch),
    "reset_gpus": Operation(reset_gpus),
    "load_peermem": Operation(load_peermem),
}


def main() -> None:
    module = AnsibleModule(argument_spec=argument_spec(OPERATIONS), supports_check_mode=True)
    report(module, lambda: perform(module, Host(), OPERATIONS))


if __name__ == "__main__":
    main()

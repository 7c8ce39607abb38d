#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: private_plan
short_description: Observe a node and plan its driver, toolkit and reboot
version_added: 1.0.0
description:
  - Plans on the controller. This file is the part that reads the node, for every playbook.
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

import sys

# Python would import from the login's home, which is not root's. So not even `__future__` is imported before this.
while "" in sys.path:
    sys.path.remove("")

import base64
import gc
import json
import zlib
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Ansible fills this in, and then sends the file without its wrapper and AnsibleModule. To compile those takes a
# node longer than to answer, and every playbook starts here, on every host.
ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
PACKAGE = "gpufleet_module_utils"


class SourceImporter:
    """Imports the files that came with the arguments. Any other name in the package is a folder."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = {f"{PACKAGE}.{name}": text for name, text in sources.items()}

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name.partition(".")[0] != PACKAGE:
            return None
        return ModuleSpec(name, self, is_package=name not in self._sources)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources.get(module.__name__, ""), module.__name__, "exec"), vars(module))


def main() -> None:
    gc.disable()  # Nearly all that it allocates is code, and stays to the end.
    arguments = json.loads(ARGUMENTS)
    sys.meta_path.insert(0, SourceImporter(json.loads(zlib.decompress(base64.b64decode(arguments["sources"])))))
    try:
        reply = import_module(f"{PACKAGE}._node.reply").node_reply(arguments["timeout"], arguments["details"])
    except Exception as error:
        # Without a result, Ansible's message would only say that there is none.
        import traceback

        message = f"Reading the node failed with {type(error).__name__}: {error}"
        reply = {"failed": True, "msg": message, "exception": traceback.format_exc()}
    sys.stdout.write(f"\n{json.dumps(reply)}\n")


# ansible-test runs the file as it is here, without arguments.
if __name__ == "__main__" and ARGUMENTS.startswith("{"):
    main()

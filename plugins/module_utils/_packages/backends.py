"""The backend of a node's package manager."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .._common.codes.node import OS_UNSUPPORTED
from .._common.host import Host
from .._common.os_release import os_release
from .apt.backend import AptBackend
from .backend import Backend
from .managers import APT, DNF, ZYPPER, manager_of
from .rpm.backend import RpmBackend

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

# dnf and zypper differ only in their `Tool`.
_BACKENDS: dict[str, Callable[[AnsibleModule, Host], Backend]] = {APT: AptBackend, DNF: RpmBackend, ZYPPER: RpmBackend}


def backend_of(module: AnsibleModule, host: Host) -> Backend:
    manager = manager_of(host)
    if manager is None:
        raise OS_UNSUPPORTED.refusal(
            f"Packages cannot be managed on {os_release(host).get('ID', 'this system')}.",
            "Install the driver and the toolkit by other means; working ones are used as they are.",
        )
    return _BACKENDS[manager](module, host)

"""What a purge leaves of a driver."""

from __future__ import annotations

import os
import re
import shutil

from .._common.host import Host

# Not nvidia-fs or any other project that builds with DKMS.
_DRIVER = r"nvidia(-current|-srv|-tesla(-\d+)?)?(-open)?"
_MODULE = re.compile(rf"{_DRIVER}([-_](uvm|drm|modeset|peermem))?\.ko(\.\w+)?")
# Where DKMS installs on Debian and on RHEL, which also links modules into later kernels.
_PLACES = ("updates/dkms", "extra", "weak-updates")


def remove_dkms_leftovers(host: Host) -> None:
    """DKMS forgets the modules of versions whose source an earlier update took away, and they would load."""
    for tree in host.glob("/var/lib/dkms/*"):
        if re.fullmatch(_DRIVER, os.path.basename(tree)):
            shutil.rmtree(host.path(tree))
    for kernel in host.listdir("/lib/modules"):
        built = [file for place in _PLACES for file in host.glob(f"/lib/modules/{kernel}/{place}/*")]
        stale = [file for file in built if _MODULE.fullmatch(os.path.basename(file))]
        for file in stale:
            os.unlink(host.path(file))
        if stale:
            host.run(["depmod", "--all", kernel], timeout=300)

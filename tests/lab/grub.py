"""The files of the boot loader's package."""

from .apt.package import programs
from .trees import Link, Tree, read_tree

_UNIT = "lab-boot-loader.service"


def files(*, as_debian: bool) -> Tree:
    """Debian's default is the menu's first entry. The RPM systems' is the saved one."""
    name = "grub" if as_debian else "grub2"
    tools = {f"/usr/sbin/{name}-{tool}": tool for tool in ("reboot", "set-default", "probe")}
    tools[f"/usr/bin/{name}-editenv"] = "editenv"
    hooks = ("/usr/sbin/update-grub", "/etc/kernel/postinst.d/zz-update-grub", "/etc/kernel/postrm.d/zz-update-grub")
    return {
        **read_tree("packages/grub"),
        **programs("/usr/lib/lab/grub"),
        **{path: f'#!/bin/sh\nexec /usr/lib/lab/grub {tool} "$@"\n' for path, tool in tools.items()},
        **dict.fromkeys(hooks if as_debian else (), "#!/bin/sh\nexec /usr/lib/lab/grub mkconfig\n"),
        f"/usr/lib/systemd/system/sysinit.target.requires/{_UNIT}": Link(f"../{_UNIT}"),
        "/etc/default/grub": f"GRUB_DEFAULT={0 if as_debian else 'saved'}\n",
    }

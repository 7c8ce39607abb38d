"""Invented machines whose boot loaders keep their choice where the real ones do."""

import json
import re
from types import SimpleNamespace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.kernel import installed_kernels, natural_order

from .machine import Machine

MODULE = SimpleNamespace(selinux_enabled=lambda: False)
OLD, NEW = "6.8.0-9-generic", "6.8.0-10-generic"
_VARIABLE = "/sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"


class Booting(Machine):
    def __init__(self, root) -> None:
        super().__init__(root, kernel=OLD)

    def newest_first(self) -> list[str]:
        return sorted(installed_kernels(self), key=natural_order, reverse=True)

    def install_kernel(self, release: str) -> None:
        self.add_kernel(release)

    def reboot(self) -> str:
        self.kernel = self.choose()
        self.write("/proc/sys/kernel/osrelease", self.kernel)
        return self.kernel

    def choose(self) -> str:
        raise NotImplementedError


class Grub(Booting):
    """With `bls` as on the RHEL family. On `btrfs` as SUSE's, which keeps next_entry in the file system's header."""

    def __init__(self, root, default="0", *, name="grub", bls=False, storage="ext2", submenu=True, menu=None) -> None:
        super().__init__(root)
        self._bls, self._storage, self._submenu, self._name = bls, storage, submenu, name
        self._menu = menu or f"/boot/{name}/grub.cfg"
        self.environment: dict[str, str] = {}
        self.answers |= dict.fromkeys((f"{name}-reboot", "update-grub"), Completed(0))
        self.write("/etc/default/grub", f"GRUB_DEFAULT={default}\n")
        self.install_kernel(OLD)

    def install_kernel(self, release: str) -> None:
        self.add_kernel(release)
        if self._bls:
            self.write(f"/boot/loader/entries/abc-{release}.conf", f"linux /vmlinuz-{release}\n")
            self.environment["saved_entry"] = f"abc-{release}"
        self.run(["update-grub"])

    def run(self, argv, timeout=60, env=None) -> Completed:
        tool, words = argv[0].removeprefix(f"{self._name}-"), list(argv[1:])
        if tool == "probe":
            return Completed(0, self._storage)
        if tool == "editenv" and words[1] == "list":
            return Completed(0, _lines(self.environment))
        if tool == "editenv":
            name, __, value = words[2].partition("=")
            self.environment[name] = value
        elif tool == "reboot":
            self.environment["next_entry"] = words[0]
        elif argv[0] == "update-grub":
            self._generate()
        else:
            return super().run(argv)
        self._save()
        return Completed(0)

    def choose(self) -> str:
        default = self.environment.get("saved_entry") if self._default == "saved" else self._default
        entry = self.environment.get("next_entry") or default
        if "lvm" not in self._storage:
            self.environment["next_entry"] = ""
            self._save()
        return self._entries.get(entry, self.newest_first()[0])

    def _save(self) -> None:
        in_header = {"next_entry": "", "env_block": "512+1"} if self._storage == "btrfs" else {}
        self.write(
            f"/boot/{self._name}/grubenv", f"# GRUB Environment Block\n{_lines(self.environment | in_header)}###"
        )

    def _generate(self) -> None:
        settings = "".join(map(self.read, ["/etc/default/grub", *self.glob("/etc/default/grub.d/*.cfg")]))
        self._default, releases = re.findall(r"GRUB_DEFAULT='?([^'\n]*)", settings)[-1], self.newest_first()
        ids = {f"gnulinux-{each}-advanced-1": each for each in releases}
        text = "".join(_entry(name, each, "\t" * self._submenu) for name, each in ids.items())
        if self._bls:
            ids, text = {f"abc-{each}": each for each in releases}, "insmod blscfg\nblscfg\n"
        elif self._submenu:
            ids = {f"gnulinux-advanced-1>{name}": each for name, each in ids.items()}
            first = _entry("gnulinux-simple-1", releases[0], "")
            text = f"{first}submenu 'Advanced' $menuentry_id_option 'gnulinux-advanced-1' {{\n{text}}}\n"
        self._entries = ids
        self.write(self._menu, 'load_env -f "${env_block}"\n' * (self._storage == "btrfs") + text)


class SystemdBoot(Booting):
    def __init__(self, root, *, lists_json: bool = True) -> None:
        super().__init__(root)
        self._lists_json, self.variables = lists_json, {}
        self._set("LoaderInfo", "systemd-boot 255")

    def run(self, argv, timeout=60, env=None) -> Completed:
        if argv[0] != "bootctl":
            return super().run(argv)
        if argv[1] == "list":
            listed = json.dumps([{"id": f"abc-{each}.conf", "version": each} for each in self.newest_first()])
            return Completed(0, listed) if self._lists_json else Completed(1, "", "unrecognized option '--json=short'")
        self._set({"set-oneshot": "LoaderEntryOneShot", "set-default": "LoaderEntryDefault"}[argv[1]], argv[2])
        return Completed(0)

    def choose(self) -> str:
        entry = self.variables.get("LoaderEntryOneShot") or self.variables.get("LoaderEntryDefault") or ""
        self._set("LoaderEntryOneShot", "")
        return entry.removeprefix("abc-").removesuffix(".conf") or self.newest_first()[0]

    def _set(self, name: str, value: str) -> None:
        self.variables[name] = value
        self.write(_VARIABLE.format(name), b"\x07\0\0\0" + f"{value}\0".encode("utf-16-le"))


def _entry(name: str, release: str, indent: str) -> str:
    lines = (f"menuentry 'Linux' $menuentry_id_option '{name}' {{", f"\tlinux\t/boot/vmlinuz-{release} ro", "}")
    return "".join(f"{indent}{line}\n" for line in lines)


def _lines(variables: dict[str, str]) -> str:
    return "".join(f"{name}={value}\n" for name, value in variables.items() if value)

"""dkms. A build needs the kernel's headers, and takes no time."""

import argparse
import lzma
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from . import elf, signatures
from .release import running

TREE = Path("/var/lib/dkms")
MODULES = Path("/lib/modules")
_FAULT = Path("/var/lib/lab/faults/dkms-fails")
_OFED = Path("/usr/src/ofa_kernel")
_PROCESSOR = os.uname().machine
# Invented, in the shape of gcc's output.
_FAILED_BUILD = """\
  CC [M]  nvidia/nv-pci.o
nvidia/nv-pci.c: In function 'nv_resize_pcie_bars':
nvidia/nv-pci.c:237:9: error: too few arguments to function 'pci_resize_resource'
make[3]: *** [scripts/Makefile.build:234: nvidia/nv-pci.o] Error 1
make: *** [Makefile:89: modules] Error 2
"""
_WRONG_COMPILER = """\
warning: the compiler differs from the one used to build the kernel
  The kernel was built by: {0}
  You are using:           cc (Invented 11.4.0-1) 11.4.0
cc: error: unrecognized command-line option '-ftrivial-auto-var-init=zero'
make: *** [Makefile:89: modules] Error 2
"""


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="dkms")
    parser.add_argument("action", choices=["add", "build", "install", "autoinstall", "remove", "status"])
    parser.add_argument("module", nargs="?", default="")
    parser.add_argument("-m", default="")
    parser.add_argument("-v", default="")
    parser.add_argument("-k", "--kernelver")
    parser.add_argument("-q", action="store_true")
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--force", action="store_true")
    options = parser.parse_intermixed_args(arguments)
    name, __, version = (options.module or options.m).partition("/")
    version = version or options.v
    release = options.kernelver or running()
    known = [each for each in _added() if name in ("", each.name) and version in ("", each.version)]
    if options.action == "status":
        for source in known:
            source.print_status(options.kernelver)
        return 0
    if options.action == "autoinstall":
        statuses = [source.install(release) for source in known]
        return 11 if any(statuses) else 0
    source = Source(name, version)
    if not source.config.exists():
        return _fail(2, f"Could not find module source directory.\nDirectory: {source.config.parent} does not exist.")
    if options.action == "remove":
        source.remove(source.releases() if options.all else [release])
        return 0
    source.add()
    return 0 if options.action == "add" else source.install(release, options.force)


class Source:
    def __init__(self, name: str, version: str) -> None:
        self.name, self.version = name, version
        self.home = TREE / name / version
        self.config = Path(f"/usr/src/{name}-{version}/dkms.conf")

    def add(self) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        if not (self.home / "source").is_symlink():
            (self.home / "source").symlink_to(self.config.parent)

    def releases(self) -> list[str]:
        return sorted(path.parent.name for path in self.home.glob(f"*/{_PROCESSOR}"))

    def print_status(self, only_release: str | None) -> None:
        releases = [release for release in self.releases() if only_release in (None, release)]
        states = {release: "installed" if self._is_active(release) else "built" for release in releases}
        lines = [f"{self.name}/{self.version}, {release}, {_PROCESSOR}: {state}" for release, state in states.items()]
        print("\n".join(lines) or f"{self.name}/{self.version}: added")

    def install(self, release: str, force: bool = False) -> int:
        if self._is_active(release) and not force:
            print(f"Module {self.name}/{self.version} already installed on kernel {release} ({_PROCESSOR}), skip.")
            return 0
        if not (MODULES / release / "build").exists():
            return _fail(1, f"Your kernel headers for kernel {release} cannot be found at {MODULES}/{release}/build.")
        log = self.home / "build/make.log"
        if output := _FAILED_BUILD if _fails(self.name, release) else _compiler_failure(release):
            log.parent.mkdir(exist_ok=True)
            log.write_text(f"DKMS make.log for {self.name}/{self.version} for kernel {release}\n{output}")
            failure = f"Bad return status for module build on kernel: {release} ({_PROCESSOR})"
            return _fail(10, f"{failure}\nConsult {log} for more information.")
        shutil.rmtree(log.parent, ignore_errors=True)
        is_open = self.name.endswith("-open") or (self.config.parent / "kernel-open").exists()
        for module, path in self._files(release).items():
            print(f"Installing {path}")
            built = elf.nvidia_module(module, self.version, is_open, release, with_ofed=_OFED.exists())
            data = signatures.sign_as_dkms(built)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(lzma.compress(data, check=lzma.CHECK_CRC32, preset=0))
        (self.home / release / _PROCESSOR).mkdir(parents=True, exist_ok=True)
        self._active(release).unlink(missing_ok=True)
        self._active(release).symlink_to(f"{self.version}/{release}/{_PROCESSOR}")
        return subprocess.run(["/usr/sbin/depmod", release], check=False).returncode

    def remove(self, releases: list[str]) -> None:
        for release in set(releases) & set(self.releases()):
            # rpm removes the old version after the new one has taken its place.
            if self._is_active(release):
                for path in (*self._files(release).values(), self._active(release)):
                    path.unlink(missing_ok=True)
            shutil.rmtree(self.home / release)
            subprocess.run(["/usr/sbin/depmod", release], check=False)
        if self.home.exists() and not self.releases():
            shutil.rmtree(self.home)
            if not any(self.home.parent.iterdir()):
                self.home.parent.rmdir()

    def _active(self, release: str) -> Path:
        return self.home.parent / f"kernel-{release}-{_PROCESSOR}"

    def _is_active(self, release: str) -> bool:
        link = self._active(release)
        return link.is_symlink() and link.readlink().parts[0] == self.version

    def _files(self, release: str) -> dict[str, Path]:
        # dkms.conf is a bash script.
        script = (
            '. "$0"; for i in ${!BUILT_MODULE_NAME[*]}; do echo ${BUILT_MODULE_NAME[i]} ${DEST_MODULE_NAME[i]}; done'
        )
        output = subprocess.check_output(["bash", "-c", script, self.config], text=True)
        pairs = map(str.split, output.splitlines())
        place = "extra" if Path("/etc/redhat-release").exists() else "updates/dkms"
        return {built: MODULES / release / f"{place}/{installed}.ko.xz" for built, installed in pairs}


def _fails(name: str, release: str) -> bool:
    """The switch may name the one module and kernel that it is for."""
    return _FAULT.exists() and set(_FAULT.read_text().split()) <= {name, release}


def _compiler_failure(release: str) -> str:
    """DKMS takes the kernel's compiler if it is installed, and otherwise the default, here an older one."""
    config = Path(f"/boot/config-{release}")
    built_by = re.search(r'CC_VERSION_TEXT="((\S*gcc-\d+) .*)"', config.read_text() if config.exists() else "")
    return _WRONG_COMPILER.format(built_by[1]) if built_by and not Path("/usr/bin", built_by[2]).exists() else ""


def _added() -> list[Source]:
    return [Source(*link.parent.relative_to(TREE).parts) for link in sorted(TREE.glob("*/*/source"))]


def _fail(status: int, message: str) -> int:
    print(f"Error! {message}", file=sys.stderr)
    return status

"""Explain a failed install, and leave dpkg usable."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence

from ..._common.codes import driver, packages
from ..._common.commands import run_when_unlocked
from ..._common.findings import Finding
from ..._common.host import Host
from ..._common.redact import redact
from ..._node.compiler import compiler_in, compiler_of
from ..installed import observe_packages

KEPT_LOG = "/var/log/gpufleet-dkms-make.log"
_QUIET = {"DEBIAN_FRONTEND": "noninteractive"}


def recover(host: Host, added: Sequence[str], error: str, output: str) -> Finding:
    """Take out the packages that the failed install `added`, if it left any package half configured."""
    # The purge deletes the log, so read it first.
    logs = [log for log in host.glob("/var/lib/dkms/*/*/build/make.log") if compiler_errors(host.read(log) or "")]
    # DKMS names the log of the build that failed. Others are left from earlier failures.
    logs = [log for log in logs if log in error + output]
    newest = max(logs, key=lambda log: host.mtime(log) or 0, default=None)
    if newest:
        shutil.copyfile(host.path(newest), host.path(KEPT_LOG))
    outcome = _undo(host, added)
    if newest:
        log = host.read(KEPT_LOG) or ""
        # A new kernel has DKMS build everybody's modules.
        name = newest.split("/")[4]
        what, remedy = "The module", _build_remedy(host, log)
        if not name.startswith("nvidia"):
            what, remedy = f"Module {name}", f"Install a release of {name} that supports this kernel."
        return driver.DKMS_BUILD_FAILED.finding(
            f"{what} does not compile: {compiler_errors(log)} {outcome}", f"{remedy} The whole log is in {KEPT_LOG}."
        )
    return packages.PACKAGE_INSTALL_FAILED.finding(
        f"{redact(_cause(error, output))} {outcome}", "Fix that, and run again."
    )


def _cause(error: str, output: str) -> str:
    """A package's script and dpkg write to apt's standard output. apt's own error says only that dpkg failed."""
    lines = [line.strip() for line in output.splitlines()]
    failures = [index for index, line in enumerate(lines) if line.startswith("dpkg: error")]
    around = lines[max(failures[0] - 4, 0) : failures[0] + 2] if failures else []
    said = re.split(r"\n|(?= E: )", error.strip())
    return " ".join(dict.fromkeys(filter(None, (line.strip() for line in (*around, *said)))))[:1500]


def compiler_errors(log: str) -> str:
    lines = [line.strip() for line in log.splitlines()]
    errors = [line for line in lines if re.search(r"\berror:", line, re.IGNORECASE)]
    return " | ".join(list(dict.fromkeys(errors or (line for line in lines if "***" in line)))[:3])


def _build_remedy(host: Host, log: str) -> str:
    kernel = re.search(r"for kernel (\S+)", log)
    compiler = compiler_in("".join(re.findall(r"The kernel was built by:.*", log)[:1])) or compiler_of(
        host, kernel[1] if kernel else host.value("/proc/sys/kernel/osrelease")
    )
    other_driver = "a driver branch that supports this kernel, or an older kernel."
    if compiler and not host.which(compiler.program):
        return (
            f"The kernel was built with {compiler.package}, which the node lacks: run "
            f"`apt-get install {compiler.package}`. If the build still fails, use {other_driver}"
        )
    if compiler and "unrecognized command" in log:
        return (
            f"The kernel was built with {compiler.package}, and DKMS took another compiler. Upgrade dkms to 3.2.2 or "
            f"later, or make {compiler.package} the default gcc and cc with update-alternatives."
        )
    return f"Use {other_driver}"


def _undo(host: Host, added: Sequence[str]) -> str:
    known = observe_packages(host)
    if not any(package.unfinished for package in known):
        return "The package manager is usable."
    ours = [package.qualified_name for package in known if package.name in added]
    if ours:
        # Unlike apt, dpkg never takes other packages along.
        run_when_unlocked(host, ["dpkg", "--purge", *ours], 900, _QUIET)
    run_when_unlocked(host, ["dpkg", "--configure", "--pending"], 1800, _QUIET)
    if left := [package.name for package in observe_packages(host) if package.unfinished]:
        return f"These packages are still half installed: {', '.join(left)}."
    return "What this install added is removed again, and the package manager is usable."

"""What apt could install and what it would do, asked in a scratch copy."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._common.host import Completed
from ..preview import Change, Preview, Simulation
from .scratch import ScratchApt, complaints
from .sources import location


def preview(
    scratch: ScratchApt,
    transactions: Sequence[Sequence[str]],
    versions_of: Sequence[str],
    *,
    ubuntu_drivers: bool,
    nvidia_only: bool,
    security_only: bool = False,
) -> Preview:
    place = location(scratch.nvidia_location or "") if nvidia_only else ""
    priorities = _priorities(scratch, versions_of)
    offered = {name: _versions(scratch, name, place, security_only=security_only) for name in versions_of}
    return Preview(
        priorities=priorities,
        simulations=[simulate(scratch, transaction) for transaction in transactions],
        versions={name: _allowed(versions, priorities.get(name, {})) for name, versions in offered.items()},
        ubuntu_drivers=_list_ubuntu_drivers(scratch) if ubuntu_drivers else "",
        refresh_complaints=scratch.refresh_complaints,
    )


def _allowed(versions: list[str], priorities: Mapping[str, int]) -> list[str]:
    """A request for name=version overrides any pin, so those that a pin bars or outranks for good are not offered."""
    top = max(priorities.values(), default=0)
    return [each for each in versions if priorities.get(each, top) >= (top if top > 1000 else 0)]


def parse_simulation(completed: Completed) -> Simulation:
    if not completed.ok:
        return Simulation([], complaints(completed) or f"apt-get exited with {completed.rc}")
    lines = re.findall(r"(?m)^(?:Inst|Remv|Purg) (\S+)(?: \[([^\]\s]+)\])?(?: \((\S+))?", completed.stdout)
    kept_back = "".join(re.findall(r"(?m)^The following packages have been kept back:\n((?: .*\n)+)", completed.stdout))
    return Simulation([Change(name, old or None, new or None) for name, old, new in lines], kept_back=kept_back.split())


def simulate(scratch: ScratchApt, transaction: Sequence[str], *more_options: str) -> Simulation:
    """A transaction is apt-get's verb followed by packages."""
    options = ("--simulate", "--allow-downgrades", "--no-install-recommends", "-o", "APT::Get::AutomaticRemove=false")
    # Without this, apt takes an unknown name that holds a dot for a regular expression.
    exact = ("-o", "APT::Cmd::Pattern-Only=true")
    simulation = parse_simulation(scratch.apt("apt-get", *options, *exact, *more_options, "--", *transaction))
    arriving = [f"{each.name}={each.new_version}" for each in simulation.changes if each.new_version]
    shown = scratch.apt("apt-cache", "show", *arriving).stdout if arriving else ""
    download, installed = (
        sum(map(int, re.findall(rf"(?m)^{name}: (\d+)", shown))) for name in ("Size", "Installed-Size")
    )
    return replace(
        simulation,
        error=scratch.with_real_paths(simulation.error),
        download_kib=download // 1024,
        installed_kib=installed,
    )


def _priorities(scratch: ScratchApt, names: Sequence[str]) -> dict[str, dict[str, int]]:
    """Of the versions that a source offers. One that is only installed has 100."""
    policy = scratch.apt("apt-cache", "policy", *names).stdout if names else ""
    return {
        name.partition(":")[0]: {
            version: int(priority) for version, priority in re.findall(r"(?m)^ [ *]{3} (\S+) (-?\d+)$", table)
        }
        for name, table in re.findall(r"(?m)^(\S+):\n((?: .*\n?)*)", policy)
    }


def _versions(scratch: ScratchApt, name: str, place: str, *, security_only: bool) -> list[str]:
    rows = (line.split("|") for line in scratch.apt("apt-cache", "madison", name).stdout.splitlines())
    binaries = [row for row in rows if row[0].strip() == name and "Packages" in row[-1] and place in row[-1]]
    # A mirror that merges the suites does not tell, so there every version counts.
    fixes = [row for row in binaries if security_only and "-security/" in row[-1]]
    return list(dict.fromkeys(row[1].strip() for row in fixes or binaries))


def _list_ubuntu_drivers(scratch: ScratchApt) -> str:
    # Newer releases hide DKMS drivers without the flag, and older ones do not know it.
    listed = scratch.run("ubuntu-drivers", "list", "--gpgpu", "--include-dkms")
    return (listed if listed.ok else scratch.run("ubuntu-drivers", "list", "--gpgpu")).output

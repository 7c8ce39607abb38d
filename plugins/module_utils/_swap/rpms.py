"""The swap's packages on an RPM system."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from .._common.codes import migration
from .._common.codes import packages as codes
from .._common.host import Host
from .._node.kernel import observe_kernel
from .._packages.rpm.building import build_modules
from .._packages.rpm.change import Packages
from .._packages.rpm.database import Rpm, installed_rpms, split_request
from .._packages.rpm.dnf import STREAM_FILE, stream_file
from .._packages.rpm.repositories import OURS, file_of
from .._packages.rpm.scratch import Scratch, describe_file, scratch_copy

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


class RpmStore:
    def __init__(self, module: AnsibleModule, host: Host) -> None:
        self._host, self._packages = host, Packages(module, host)
        self.transaction = partial(RpmTransaction, host, self._packages)

    def survey(self, packages: Mapping[str, str], headers: str) -> tuple[list[str], list[str], bool]:
        name, _, version = split_request(headers)
        with scratch_copy(self._host) as scratch:
            scratch.prepare({})
            offered = scratch.tool.available([name, *(split_request(each)[0] for each in packages)])
        lost = [
            f"{rpm.qualified_name}={rpm.version}"
            for rpm in self._packages.installed(packages)
            if packages[rpm.qualified_name] == rpm.version and rpm not in offered and not self._cached(rpm)
        ]
        automatic = self._packages.tool.automatic()
        # SUSE's uname leaves out the last number of the package's release.
        has_headers = any(
            rpm.name == name and (not version or f"{rpm.version}.".startswith(f"{version}.")) for rpm in offered
        )
        return lost, [name for name in packages if name in automatic], has_headers

    def keep(
        self, old: Mapping[str, str], new: Mapping[str, str], sources: Mapping[str, Any], top: tuple[str, str]
    ) -> None:
        with scratch_copy(self._host) as scratch:
            scratch.forget(old)
            scratch.prepare(sources)
            cached = {rpm: file for rpm in self._packages.installed(old) if (file := self._cached(rpm))}
            _keep(self._host, scratch, old, cached, top[0])
            _keep(self._host, scratch, new, {}, top[1])

    def configuration(self, packages: Iterable[str]) -> list[str]:
        labels = [rpm.label for rpm in self._packages.installed(list(packages))]
        listed = self._host.run(["rpm", "--query", "--configfiles", *labels]).stdout if labels else ""
        ours = [STREAM_FILE, *(file_of(self._packages.tool, name) for name in OURS)]
        return [*(line for line in listed.splitlines() if line.startswith("/")), *ours]

    def adopt(self, sources: Mapping[str, Any]) -> None:
        """The stream must follow the driver, or dnf would hide its packages."""
        if sources.get("stream"):
            self._packages.write({STREAM_FILE: stream_file(sources["stream"])})

    def mark(self, hold: Sequence[str] = (), unhold: Sequence[str] = (), auto: Sequence[str] = ()) -> None:
        self._packages.unhold(unhold)
        if hold:
            self._packages.hold(hold)
        if auto:
            self._packages.must(self._packages.tool.mark_automatic(auto))

    def _cached(self, rpm: Rpm) -> str | None:
        """With keepcache, or zypper's keeppackages."""
        cache = self._packages.tool.cache
        places = (f"{cache}/*/packages", f"{cache}/packages/*", f"{cache}/packages/*/*")
        files = (file for place in places for file in self._host.glob(f"{place}/{rpm.label}.rpm"))
        return next((file for file in files if describe_file(self._host, file) == [rpm]), None)


class RpmTransaction:
    """From kept files. It can be asked for again wherever it was cut off."""

    def __init__(
        self,
        host: Host,
        packages: Packages,
        *,
        remove: Collection[str],
        install: Mapping[str, str] | None = None,
        directory: str = "",
        also: Sequence[str] = (),
    ) -> None:
        install = install or {}
        self._host, self._packages, self._install = host, packages, install
        found = installed_rpms(host)
        names = Counter(rpm.qualified_name for rpm in found)
        # A transaction that was killed leaves both versions in rpm's database, and either one's files.
        self._twins = [rpm for rpm in found if rpm.qualified_name in install and names[rpm.qualified_name] > 1]
        present = {(rpm.qualified_name, rpm.version) for rpm in found if rpm not in self._twins}
        self._doomed = sorted((names.keys() & set(remove)) - install.keys())
        self._files = [_file_of(directory, *package) for package in install.items() if package not in present]
        self._also = [name for name in also if name not in names]

    def check(self) -> None:
        if lost := [file for file in self._files if not self._host.exists(file)]:
            raise migration.WAY_BACK_MISSING.refusal(f"{', '.join(lost)} is gone.", "Put that package there again.")
        requests = [*self._files, *self._also]
        if not (requests or self._doomed):
            return
        with scratch_copy(self._host) as scratch:
            scratch.forget([rpm.qualified_name for rpm in self._twins])
            if requests:
                scratch.prepare({})
            simulation = scratch.tool.simulate(*(("replace", requests) if requests else ("remove", self._doomed)))
        others = [each.name for each in simulation.changes if not each.new_version and each.name not in self._doomed]
        if simulation.error or others:
            harm = simulation.error or f"{simulation.manager} would also remove {', '.join(others)}"
            raise codes.PURGE_UNSAFE.refusal(
                f"The packages are not changed: {harm}.", f"Resolve that with {simulation.manager}, and run again."
            )

    def fetch(self) -> None:
        """Headers come from the repositories. They harm nothing, so they are installed before the node is drained."""
        if self._also:
            self._packages.must(self._packages.tool.carry_out("install", self._also))

    def carry_out(self) -> None:
        """dnf and zypper take files to install, or names to remove, so what the first leaves is a second step."""
        self.check()
        if requests := [*self._files, *self._also]:
            with self._packages.unlocked([*self._install, *self._doomed]):
                self._erase(self._twins)
                self._packages.must(self._packages.tool.carry_out("replace", requests))
            # zypper keeps a module's old version beside the new one.
            arrived = self._packages.installed(self._install)
            self._erase([rpm for rpm in arrived if rpm.version != self._install[rpm.qualified_name]])
            RpmTransaction(self._host, self._packages, remove=self._doomed).check()
        self._packages.remove(self._doomed)
        if not self._install:
            self._packages.reset_stream()
        else:
            build_modules(self._host, [observe_kernel(self._host).next_boot])

    def _erase(self, rpms: Sequence[Rpm]) -> None:
        if rpms:
            self._packages.must(
                self._host.run(["rpm", "--erase", "--nodeps", *(rpm.label for rpm in rpms)], timeout=900)
            )


def _keep(host: Host, scratch: Scratch, packages: Mapping[str, str], cached: Mapping[Rpm, str], directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    sources = {(rpm.qualified_name, rpm.version): file for rpm, file in cached.items()}
    fault = ""
    if missing := [f"{name}={version}" for name, version in packages.items() if (name, version) not in sources]:
        fetched, fault = scratch.download([*missing, *sources.values()])
        sources = {**{(rpm.qualified_name, rpm.version): str(file) for rpm, file in fetched.items()}, **sources}
    for name, version in packages.items():
        try:
            shutil.copyfile(sources[name, version], host.path(_file_of(directory, name, version)))
        except (KeyError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else fault or "it was not downloaded"
            raise migration.WAY_BACK_MISSING.refusal(
                f"{name}={version} cannot be saved in {directory}: {cause}",
                "Check the free space there and in /var/tmp, and the node's repositories.",
            ) from error


def _file_of(directory: str, name: str, version: str) -> str:
    # dnf and zypper read a file's name as a URL, in which a percent sign would mean something.
    return f"{directory}/{name.replace(':', '.')}_{version}.rpm"

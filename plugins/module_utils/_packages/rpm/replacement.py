"""A transaction that removes RPMs, or puts kept files in their place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..._common.codes import migration
from ..._common.codes import packages as codes
from ..._common.host import Host
from ..._node.kernel import observe_kernel
from ..transaction import PackageFiles, Transaction
from .building import build_modules
from .change import Packages
from .database import Rpm, installed_rpms
from .saved import file_of
from .scratch import scratch_copy


class Replacement:
    def __init__(self, host: Host, packages: Packages, transaction: Transaction) -> None:
        kept = transaction.files or PackageFiles("", {})
        install = kept.versions
        self._host, self._packages, self._install = host, packages, install
        found = installed_rpms(host)
        names = Counter(rpm.qualified_name for rpm in found)
        # A transaction that was killed leaves both versions in rpm's database, and either one's files.
        self._twins = [rpm for rpm in found if rpm.qualified_name in install and names[rpm.qualified_name] > 1]
        present = {(rpm.qualified_name, rpm.version) for rpm in found if rpm not in self._twins}
        self._doomed = sorted((names.keys() & set(transaction.remove or ())) - install.keys())
        self._files = [file_of(kept.directory, *package) for package in install.items() if package not in present]
        self._also = [name for name in transaction.install if name not in names]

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
            with self._packages.changed_files(self._packages.lifted([*self._install, *self._doomed])):
                self._erase(self._twins)
                self._packages.must(self._packages.tool.carry_out("replace", requests))
            # zypper keeps a module's old version beside the new one.
            arrived = self._packages.installed(self._install)
            self._erase([rpm for rpm in arrived if rpm.version != self._install[rpm.qualified_name]])
            Replacement(self._host, self._packages, Transaction(remove=self._doomed)).check()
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

"""Transactions and questions on a system with apt."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory

from ..._common.codes import packages as codes
from ..._common.commands import failure, run_when_unlocked
from ..._common.findings import Finding, Refusal
from ..._common.host import Completed
from ..backend import Availability, Backend, Diffs, Inventory
from ..preview import Preview, Question, Simulation
from ..transaction import Transaction
from . import debs
from .additions import NVIDIA_FILE, NVIDIA_PREFERENCES
from .change import ENVIRONMENT, HOUR, AptChange, native_suffix
from .commit import add_sources, follow_driver
from .preview import preview, simulate
from .recovery import recover
from .scratch import REFRESH_TIMEOUT, ScratchApt, complaints
from .updates import simulate_update, tells_security

_CONFIGURE = ("dpkg", "--force-confdef", "--force-confold", "--configure", "--pending")


class AptBackend(Backend):
    def inventory(self) -> Inventory:
        listing = self._host.run(["dpkg-query", "--show", r"--showformat=${db:Status-Abbrev}\t${binary:Package}\n"])
        native, rows = native_suffix(self._host), [line.split("\t") for line in listing.stdout.splitlines()]
        states = {name.removesuffix(native): status for status, name in rows if status[1] not in "nc"}
        automatic = set(self._host.run(["apt-mark", "showauto"]).stdout.split())
        return Inventory(set(states), {name for name, status in states.items() if status[0] == "h"}, automatic)

    def preview(self, question: Question) -> Preview:
        with TemporaryDirectory(prefix="gpufleet-apt-") as directory:
            scratch = ScratchApt(self._host, directory)
            if question.without or question.unheld:
                scratch.pretend(question.without, question.unheld)
            if question.refresh:
                scratch.prepare(**question.sources)
            if question.nvidia_version:
                scratch.prefer_release(question.nvidia_version)
            answer = preview(
                scratch,
                question.transactions,
                question.versions_of,
                ubuntu_drivers=question.ubuntu_drivers,
                nvidia_only=question.nvidia_only,
                security_only=question.security_only,
            )
            tells = bool(question.updates) and question.security_only and tells_security(scratch)
            updates = [simulate_update(scratch, kept, security_only=tells) for kept in question.updates]
            return replace(answer, updates=updates, tells_security=tells)

    def availability(self, packages: Mapping[str, str], headers: str) -> Availability:
        host = self._host
        with debs.fresh_lists(host, {}) as scratch:
            lost = debs.need_repack(host, scratch, packages)
            tool = debs.REPACK if lost and _only_adds(simulate(scratch, ["install", debs.REPACK])) else None
            headers_offered = debs.is_offered(scratch, headers)
        automatic, native = set(host.run(["apt-mark", "showauto"]).stdout.split()), native_suffix(host)
        came_along = [name for name in packages if name.removesuffix(native) in automatic]
        return Availability([] if tool else lost, came_along, headers_offered, tool)

    def configuration(self, packages: Iterable[str]) -> list[str]:
        query = ["dpkg-query", "--show", r"--showformat=${Conffiles}\n"]
        listed = "\n".join(self._host.run([*query, name]).stdout for name in packages)
        return [*re.findall(r"(?m)^ (/.*?) [0-9a-f]{32}", listed), NVIDIA_FILE, NVIDIA_PREFERENCES]

    def simulate(self, transaction: Transaction) -> None:
        AptChange(self._host, transaction).check()

    def download(self, transaction: Transaction) -> None:
        if transaction.keep_old:
            with debs.fresh_lists(self._host, transaction.sources or {}) as scratch:
                if debs.need_repack(self._host, scratch, transaction.keep_old.versions):
                    self.apply(Transaction(install=[debs.REPACK], sources={}))
                for kept, installed in ((transaction.keep_old, True), (transaction.files, False)):
                    if kept:
                        debs.keep(self._host, scratch, kept.versions, kept.directory, installed=installed)
            return
        change = AptChange(self._host, transaction)
        if transaction.sources is None:
            self._fetch(change)
        elif change.requests:
            # Through a scratch copy, so that a node that is skipped after all keeps its sources.
            with debs.fresh_lists(self._host, transaction.sources) as scratch:
                cache = f"-oDir::Cache::archives={self._host.path(debs.CACHE)}"
                _require_fetched(change.run("-c", scratch.config, cache, "--download-only"))

    def apply(self, transaction: Transaction) -> Diffs:
        diffs: Diffs = []
        if transaction.sources is not None:
            adopt = follow_driver if transaction.files else add_sources
            diffs = adopt(self._module, self._host, transaction.sources)
        if self._module.check_mode:
            return diffs
        if transaction.is_update and self._was_killed:
            run_when_unlocked(self._host, _CONFIGURE, HOUR, ENVIRONMENT)
        if transaction.finish:
            self._run(transaction, _CONFIGURE)
        if transaction.replaces:
            self._replace(transaction)
        elif transaction.is_update:
            # apt takes every package that is named for one that the administrator wants.
            automatic = self.inventory().automatic & {request.partition("=")[0] for request in transaction.install}
            self._install(transaction, AptChange(self._host, transaction))
            self._mark("auto", sorted(automatic))
        elif transaction.install:
            self._install(transaction, AptChange(self._host, transaction))
            # Also those that were there as dependencies, which an autoremove could otherwise take.
            self._mark("manual", [request.partition("=")[0] for request in transaction.install])
        if transaction.build:
            self._run(transaction, ["dkms", "autoinstall", "-k", transaction.build])
        self._mark("unhold", transaction.unhold)
        self._mark("hold", transaction.hold)
        self._mark("auto", transaction.automatic)
        return diffs

    def recover(self, transaction: Transaction, fault: Finding, output: str = "") -> Finding:
        return recover(self._host, transaction.undo, fault.message, output)

    @property
    def _was_killed(self) -> bool:
        """apt will then not start before dpkg has configured what it can."""
        return bool(self._host.listdir("/var/lib/dpkg/updates"))

    def _replace(self, transaction: Transaction) -> None:
        change = AptChange(self._host, transaction)
        if self._was_killed:
            run_when_unlocked(self._host, _CONFIGURE, HOUR, ENVIRONMENT)
        if change.requests:
            change.check()
        if change.files:
            self._fetch(change)
        self._install(transaction, change)

    def _install(self, transaction: Transaction, change: AptChange) -> None:
        if change.requests and not (done := change.run()).ok:
            fault = codes.PACKAGE_INSTALL_FAILED.finding(done.stderr or f"apt-get exited with {done.rc}.", "")
            raise Refusal(self.recover(transaction, fault, done.stdout))

    def _fetch(self, change: AptChange) -> None:
        """Headers, and dependencies that were removed since, come from the archive, whose lists may be stale."""
        if change.requests and not change.run("--download-only").ok:
            run_when_unlocked(self._host, ["apt-get", "update", "-qq"], REFRESH_TIMEOUT)
            _require_fetched(change.run("--download-only"))

    def _run(self, transaction: Transaction, argv: Sequence[str]) -> None:
        if not (done := run_when_unlocked(self._host, argv, HOUR, ENVIRONMENT)).ok:
            raise Refusal(self.recover(transaction, failure(argv, done).findings[0], done.stdout))

    def _mark(self, verb: str, names: Sequence[str]) -> None:
        if names and not (marked := run_when_unlocked(self._host, ["apt-mark", verb, *names], 660)).ok:
            raise codes.PACKAGE_INSTALL_FAILED.refusal(f"`apt-mark {verb}` failed: {marked.output}", "Run again.")


def _only_adds(simulation: Simulation) -> bool:
    """An upgrade of another package could reload systemd under running pods."""
    return bool(simulation.changes) and all(each.old_version is None for each in simulation.changes)


def _require_fetched(fetched: Completed) -> None:
    if not fetched.ok:
        raise codes.PACKAGE_INSTALL_FAILED.refusal(complaints(fetched), "Fix that, and run again.")

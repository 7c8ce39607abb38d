"""Transactions and questions on a system with dnf or zypper."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..._common.findings import Finding, Refusal
from ..._common.host import Host
from ..._common.redact import redact
from ..._node.kernel import observe_kernel
from ..backend import Availability, Backend, Diffs, Inventory
from ..installed import is_headers_package
from ..preview import Preview, Question
from ..transaction import Transaction
from . import saved
from .building import build_modules
from .change import Packages
from .database import KEY, installed_rpms, split_request
from .dnf import STREAM_FILE, stream_file
from .locks import locks_of
from .preview import preview
from .replacement import Replacement
from .repositories import OURS, file_of
from .scratch import EPEL_RELEASE, Scratch, scratch_copy

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


class RpmBackend(Backend):
    def __init__(self, module: AnsibleModule, host: Host) -> None:
        super().__init__(module, host)
        self._packages = Packages(module, host)
        self._tool = self._packages.tool

    def inventory(self) -> Inventory:
        rpms, locks = installed_rpms(self._host), locks_of(self._host)
        keys = re.findall(rf"(?m)^{KEY}\S+$", self._host.run(["rpm", "--query", KEY.rstrip("-")]).stdout)
        held = {rpm.qualified_name for rpm in rpms if locks.text and locks.holds(rpm)}
        return Inventory({*(rpm.qualified_name for rpm in rpms), *keys}, held, set())

    def preview(self, question: Question) -> Preview:
        with scratch_copy(self._host) as scratch:
            scratch.forget(question.without)
            if question.refresh:
                scratch.prepare(question.sources)
            answer = preview(scratch, question.transactions, question.versions_of, streams=question.streams)
            tells = bool(question.updates) and question.security_only and scratch.tool.tells_security()
            updates = [scratch.tool.simulate_update(kept, security_only=tells) for kept in question.updates]
            return replace(answer, updates=updates, tells_security=tells)

    def availability(self, packages: Mapping[str, str], headers: str) -> Availability:
        name, __, version = split_request(headers)
        with scratch_copy(self._host) as scratch:
            scratch.prepare({})
            offered = scratch.tool.available([name, *(split_request(each)[0] for each in packages)])
        lost = [
            f"{rpm.qualified_name}={rpm.version}"
            for rpm in self._packages.installed(packages)
            if packages[rpm.qualified_name] == rpm.version
            and rpm not in offered
            and not saved.cached(self._host, self._tool, rpm)
        ]
        automatic = self._tool.automatic()
        # SUSE's uname leaves out the last number of the package's release.
        has_headers = any(
            rpm.name == name and (not version or f"{rpm.version}.".startswith(f"{version}.")) for rpm in offered
        )
        return Availability(lost, [name for name in packages if name in automatic], has_headers)

    def configuration(self, packages: Iterable[str]) -> list[str]:
        labels = [rpm.label for rpm in self._packages.installed(list(packages))]
        listed = self._host.run(["rpm", "--query", "--configfiles", *labels]).stdout if labels else ""
        ours = [STREAM_FILE, *(file_of(self._tool, name) for name in OURS)]
        return [*(line for line in listed.splitlines() if line.startswith("/")), *ours]

    def simulate(self, transaction: Transaction) -> None:
        Replacement(self._host, self._packages, transaction).check()

    def download(self, transaction: Transaction) -> None:
        if old := transaction.keep_old:
            with scratch_copy(self._host) as scratch:
                scratch.forget(old.versions)
                scratch.prepare(transaction.sources or {})
                installed = self._packages.installed(old.versions)
                cached = {rpm: file for rpm in installed if (file := saved.cached(self._host, self._tool, rpm))}
                saved.keep(self._host, scratch, old, cached)
                if transaction.files:
                    saved.keep(self._host, scratch, transaction.files, {})
        elif transaction.replaces:
            Replacement(self._host, self._packages, transaction).fetch()
        elif transaction.install:
            # Until the install, the old stream and locks must go on protecting the old driver.
            with self._repositories(transaction, self._tried(transaction.sources), lasting=False):
                self._packages.must(self._tool.prefetch(transaction.install))

    def apply(self, transaction: Transaction) -> Diffs:
        tried = None if transaction.replaces else self._tried(transaction.sources)
        diffs = [
            {"after_header": path, "before": redact(self._host.read(path) or ""), "after": text or ""}
            for path, text in (tried.additions if tried else {}).items()
        ]
        if self._module.check_mode:
            return diffs
        if transaction.replaces:
            # The stream must follow the driver, or dnf would hide its packages.
            if stream := (transaction.sources or {}).get("stream"):
                self._packages.write({STREAM_FILE: stream_file(stream)})
            Replacement(self._host, self._packages, transaction).carry_out()
        elif transaction.install:
            with self._repositories(transaction, tried, lasting=True):
                self._install(transaction)
        if transaction.build:
            build_modules(self._host, [transaction.build])
        if transaction.unhold:
            self._packages.unhold(transaction.unhold)
        if transaction.hold:
            self._packages.hold(transaction.hold)
        if transaction.automatic:
            self._packages.must(self._tool.mark_automatic(transaction.automatic))
        return diffs

    def recover(self, transaction: Transaction, fault: Finding, output: str = "") -> Finding:
        """Unlike dnf and zypper, rpm never takes other packages along. DKMS needs the headers, so they stay."""
        labels = [rpm.label for rpm in self._packages.installed(transaction.undo) if not is_headers_package(rpm.name)]
        if not labels:
            return fault
        erased = self._host.run(["rpm", "--erase", *labels], timeout=900)
        outcome = "NVIDIA's packages are removed again." if erased.ok else f"{', '.join(labels)} stay installed."
        return replace(fault, message=f"{fault.message} {outcome}".strip())

    def _tried(self, sources: Mapping[str, Any] | None) -> Scratch | None:
        """It has the files and keys that these sources need, which have worked in it."""
        if sources is None:
            return None
        with scratch_copy(self._host) as scratch:
            scratch.prepare(sources)
        return scratch

    @contextlib.contextmanager
    def _repositories(self, transaction: Transaction, tried: Scratch | None, *, lasting: bool) -> Iterator[None]:
        """After a failure the repositories, the stream and the locks come back together."""
        packages, names = self._packages, [split_request(request)[0] for request in transaction.install]
        with packages.changed_files({**(tried.additions if tried else {}), **packages.lifted(names)}, lasting=lasting):
            packages.trust(tried.keys if tried else [])
            if "epel" in (transaction.sources or {}):
                packages.must(self._tool.carry_out("install", [EPEL_RELEASE]))
            yield

    def _install(self, transaction: Transaction) -> None:
        if transaction.is_update:
            self._packages.finish_killed(transaction.install)
            self._packages.must(self._tool.carry_out("update", transaction.install))
            return
        try:
            self._packages.must(self._tool.carry_out("install", transaction.install))
            if any("dkms" in name or is_headers_package(name) for name in transaction.install):
                kernel = observe_kernel(self._host)
                build_modules(self._host, (kernel.running, kernel.next_boot))
        except Refusal as refusal:
            raise Refusal(self.recover(transaction, refusal.findings[0])) from refusal

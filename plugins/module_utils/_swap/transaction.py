"""One apt transaction from kept files, which can be asked for again wherever it was cut off."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from .._common.codes import migration
from .._common.codes import packages as codes
from .._common.commands import run_when_unlocked
from .._common.findings import Refusal
from .._common.host import Completed, Host
from .._packages.apt.preview import parse_simulation
from .._packages.apt.recovery import recover
from .._packages.apt.scratch import REFRESH_TIMEOUT, complaints
from .._packages.installed import is_driver_package, is_toolkit_package, observe_packages
from .debs import file_of

_ENVIRONMENT = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
_OPTIONS = (
    *("--yes", "--purge", "--no-install-recommends", "--allow-downgrades", "--allow-change-held-packages"),
    *("-oDPkg::Lock::Timeout=600", "-oAPT::Get::AutomaticRemove=false", "-oAPT::Sandbox::User=root"),
    *("-oDPkg::Options::=--force-confdef", "-oDPkg::Options::=--force-confold"),
)
_HOUR = 3600


class Transaction:
    def __init__(
        self,
        host: Host,
        *,
        remove: Collection[str],
        install: Mapping[str, str] | None = None,
        directory: str = "",
        also: Sequence[str] = (),
    ) -> None:
        """`install` has versions by name, whose files are in `directory`. `also` comes from the archive."""
        self._host, install = host, install or {}
        self._native = f":{host.run(['dpkg', '--print-architecture']).stdout.strip()}"
        known = {self._plain(package.qualified_name): package for package in observe_packages(host)}
        self._doomed = sorted((known.keys() & set(map(self._plain, remove))) - set(map(self._plain, install)))

        def is_there(name: str, version: str | None = None) -> bool:
            package = known.get(self._plain(name))
            return package is not None and package.status[1] == "i" and version in (None, package.version)

        self._files = [file_of(directory, *package) for package in install.items() if not is_there(*package)]
        self._requests = [*self._files, *(name for name in also if not is_there(name))]
        self._requests += [f"{name}-" for name in self._doomed]

    def check(self) -> None:
        if lost := [file for file in self._files if not self._host.exists(file)]:
            raise migration.WAY_BACK_MISSING.refusal(f"{', '.join(lost)} is gone.", "Put that package there again.")
        simulation = parse_simulation(self._apt("--simulate"))
        others = [each.name for each in simulation.changes if not each.new_version and each.name not in self._doomed]
        if simulation.error or others:
            raise codes.PURGE_UNSAFE.refusal(
                f"The packages are not changed: {simulation.error or 'apt would also remove ' + ', '.join(others)}.",
                "Resolve that with apt, and run again.",
            )

    def fetch(self) -> None:
        """Headers, and dependencies that were removed since, come from the archive, whose lists may be stale."""
        if not self._requests or self._apt("--download-only").ok:
            return
        run_when_unlocked(self._host, ["apt-get", "update", "-qq"], REFRESH_TIMEOUT)
        if not (fetched := self._apt("--download-only")).ok:
            raise codes.PACKAGE_INSTALL_FAILED.refusal(complaints(fetched), "Mend that, and run again.")

    def carry_out(self) -> None:
        if self._host.listdir("/var/lib/dpkg/updates"):  # dpkg was killed, and apt will not start before this.
            configure = ["dpkg", "--force-confdef", "--force-confold", "--configure", "--pending"]
            run_when_unlocked(self._host, configure, _HOUR, _ENVIRONMENT)
        if not self._requests:
            return
        self.check()
        if self._files:
            self.fetch()
        done = self._apt()
        if not done.ok:
            raise Refusal(recover(self._host, [], done.stderr, done.stdout))

    def _apt(self, *options: str) -> Completed:
        # --reinstall finishes a package that is half unpacked at the wanted version.
        argv = ["apt-get", *_OPTIONS, *options, "--reinstall", "install", "--", *self._requests]
        return run_when_unlocked(self._host, argv, timeout=_HOUR, env=_ENVIRONMENT)

    def _plain(self, name: str) -> str:
        """dpkg gives some native packages their architecture, and apt never does."""
        return name.removesuffix(self._native)


def known_packages(host: Host, *, driver: bool, toolkit: bool) -> list[str]:
    return [
        package.qualified_name
        for package in observe_packages(host)
        if (driver and is_driver_package(package.name)) or (toolkit and is_toolkit_package(package.name))
    ]


def mark(host: Host, **names_by_mark: Sequence[str]) -> None:
    for verb, names in names_by_mark.items():
        if names and not (marked := run_when_unlocked(host, ["apt-mark", verb, *names], 660)).ok:
            raise codes.PACKAGE_INSTALL_FAILED.refusal(f"`apt-mark {verb}` failed: {marked.output}", "Run again.")

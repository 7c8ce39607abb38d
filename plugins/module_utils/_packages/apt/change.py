"""The apt-get command that takes the node from where it is to where a transaction leads."""

from __future__ import annotations

from ..._common.codes import migration
from ..._common.codes import packages as codes
from ..._common.commands import run_when_unlocked
from ..._common.host import Completed, Host
from ..transaction import PackageFiles, Transaction
from .debs import file_of
from .preview import parse_simulation

# Ubuntu's needrestart would restart containerd and the kubelet unasked.
ENVIRONMENT = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
HOUR = 3600
_OPTIONS = (
    *("--yes", "--no-install-recommends", "--allow-downgrades", "--allow-change-held-packages"),
    *("-oDPkg::Lock::Timeout=600", "-oAPT::Get::AutomaticRemove=false"),
    *("-oDPkg::Options::=--force-confdef", "-oDPkg::Options::=--force-confold"),
)
# Names are read as the preview reads them, never as regular expressions.
_ADDING = ("--no-remove", "-oAPT::Cmd::Pattern-Only=true")
# --reinstall finishes a package that is half unpacked at the wanted version. Only root can read the kept files.
_REPLACING = ("--purge", "--reinstall", "-oAPT::Sandbox::User=root")
_FORMAT = r"${db:Status-Abbrev}\t${Package}\t${binary:Package}\t${Version}\n"


class AptChange:
    def __init__(self, host: Host, transaction: Transaction) -> None:
        self._host, self._mode = host, _REPLACING if transaction.replaces else _ADDING
        self._native = native_suffix(host)
        listing = host.run(["dpkg-query", "--show", f"--showformat={_FORMAT}"]).stdout
        rows = (line.split("\t") for line in listing.splitlines())
        self._known = {self._plain(row[2]): (row[0][1], row[3]) for row in rows if row[0][1] != "n"}
        kept = transaction.files or PackageFiles("", {})
        leaving = set(map(self._plain, transaction.remove or ())) - set(map(self._plain, kept.versions))
        self._doomed = sorted(self._known.keys() & leaving)
        self.files = [file_of(kept.directory, *each) for each in kept.versions.items() if not self._is_there(*each)]
        # apt would upgrade an installed package that is named without a version.
        named = [each for each in transaction.install if not self._is_there(*each.partition("=")[::2])]
        self.requests = [*self.files, *named, *(f"{name}-" for name in self._doomed)]

    def check(self) -> None:
        if lost := [file for file in self.files if not self._host.exists(file)]:
            raise migration.WAY_BACK_MISSING.refusal(f"{', '.join(lost)} is gone.", "Put that package there again.")
        simulation = parse_simulation(self.run("--simulate"))
        others = [each.name for each in simulation.changes if not each.new_version and each.name not in self._doomed]
        if simulation.error or others:
            raise codes.PURGE_UNSAFE.refusal(
                f"The packages are not changed: {simulation.error or 'apt would also remove ' + ', '.join(others)}.",
                "Resolve that with apt, and run again.",
            )

    def run(self, *options: str) -> Completed:
        argv = ["apt-get", *_OPTIONS, *self._mode, *options, "install", "--", *self.requests]
        return run_when_unlocked(self._host, argv, timeout=HOUR, env=ENVIRONMENT)

    def _is_there(self, name: str, version: str) -> bool:
        state, installed = self._known.get(self._plain(name), ("n", ""))
        return state == "i" and version in ("", installed)

    def _plain(self, name: str) -> str:
        return name.removesuffix(self._native)


def native_suffix(host: Host) -> str:
    """dpkg gives some native packages their architecture, and apt never does."""
    return f":{host.run(['dpkg', '--print-architecture']).stdout.strip()}"

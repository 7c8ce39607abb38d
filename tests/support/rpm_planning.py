"""An invented RPM machine, and invented repositories with the names and version formats of the real ones."""

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.managers import manager_of
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change, Preview, Simulation

from .machine import Machine
from .planning import Archive


class RpmMachine(Machine):
    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        self.rpms: list[str] = []

    def add_rpm(self, name: str, version: str, architecture: str = "x86_64", epoch: str = "(none)") -> None:
        self.rpms.append(f"{name} {epoch} {version} {architecture}\n")
        self.add_package(name, version)

    def run(self, argv, timeout=60, env=None) -> Completed:
        if argv[0] == "rpm" and "--all" in argv:
            return Completed(0, "".join(self.rpms))
        return super().run(argv, timeout, env)


class Repositories(Archive):
    """A request's version may lack its release."""

    def __init__(self, machine: RpmMachine) -> None:
        super().__init__(machine)
        self.streams: list[str] = []
        self.enabled_stream = ""

    def packages(self, transactions=(), versions_of=(), **sources) -> Preview:
        self.asked += 1
        return Preview(
            simulations=[self._resolve(*transaction) for transaction in transactions],
            versions={name: self.versions.get(name, []) for name in versions_of},
            streams=self.streams,
            enabled_stream=self.enabled_stream,
        )

    def _resolve(self, verb: str, *requests: str) -> Simulation:
        exact = []
        for name, __, version in (request.partition("=") for request in requests):
            builds = [build for build in self.versions.get(name, []) if build.partition("-")[0] == version]
            exact.append(f"{name}={builds[0]}" if builds else f"{name}={version}".rstrip("="))
        simulation = self._simulate(verb, *exact)
        changes = [*simulation.changes, *self._pulled_kernel(simulation.changes)]
        return Simulation(changes, simulation.error, manager_of(self.machine))

    def _pulled_kernel(self, changes: list[Change]) -> list[Change]:
        """EPEL's dkms requires some kernel-devel-matched, and the newest one requires its kernel."""
        names = [change.name for change in changes]
        offered = sorted(name for name in self.versions if "-devel-matched-" in name)
        chosen = any("-devel-matched-" in name for name in (*names, *self.machine.packages))
        if chosen or not offered or not any("dkms" in name for name in names):
            return []
        return [Change(offered[-1].replace("-devel-matched-", "-core-"), None, "1")]

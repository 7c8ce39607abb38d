"""An invented archive beside which NVIDIA's repository can be added."""

from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.signing import examine_key
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Preview
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.holders import Holders
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.preflight import Preflight
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import describe_member
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.candidate import describe_candidate, examine
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.migration import read_migration_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from .planning import Archive


class Sources(Archive):
    def __init__(self, machine) -> None:
        super().__init__(machine)
        self.nvidia = Archive(machine)
        self.urls: set[str] = set()

    def packages(self, *, nvidia_url=None, nvidia_only=False, nvidia_version=None, without=(), **question) -> Preview:
        self.asked += 1
        self.urls |= {nvidia_url} - {None}
        seen = Archive(self.machine)
        seen.listing = self.listing
        requests = {request for transaction in question.get("transactions", ()) for request in transaction}
        for source in ([] if nvidia_only and nvidia_url else [self]) + ([self.nvidia] if nvidia_url else []):
            seen.depends |= source.depends
            for name, versions in source.versions.items():
                # apt's order: the version that is asked for, the pinned one, the newest.
                ranked = [
                    (f"{name}={each}" in requests, each.startswith(f"{nvidia_version}-"), each)
                    for each in {*versions, *seen.versions.get(name, [])}
                ]
                seen.versions[name] = [each for *__, each in sorted(ranked, reverse=True)]
        installed = self.machine.packages
        self.machine.packages = {name: row for name, row in installed.items() if name not in without}
        try:
            return seen.packages(**question)
        finally:
            self.machine.packages = installed

    def signing_key(self, key, certificate):
        self.asked += 1
        return examine_key(self.machine, key, certificate)

    def install(self, *requests: str, status: str = "hi") -> None:
        for name, __, version in (request.partition("=") for request in requests):
            self.machine.add_package(name, version or "1", status)


class _SoundHost:
    def preflight(self, *_arguments):
        return Preflight([], [], True, False, Holders([], [], []))

    def check_reinstall(self, _arguments):
        pass


def candidate(archive: Archive, direction: str, **variables):
    builder = PlanBuilder(observe_node(archive.machine, 30, details=True), read_settings(variables), archive)
    member = describe_member(builder, *read_handoff_settings({})[:2])
    described = describe_candidate(builder, member, direction, selected=True)
    return examine(described, builder, direction, read_migration_settings(variables), _SoundHost(), "elsewhere")


def blocker(archive: Archive, direction: str, **variables) -> str:
    return "\n".join(map(str, candidate(archive, direction, **variables).blockers))

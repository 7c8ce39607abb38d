"""A config in a temporary folder, the module run on it in this process, and containerd as the judge."""

import json
import subprocess
import tomllib
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.effective import observe_config
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.steps import run_step
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._containerd.converge import Options, converge

from tests.integration.containerd import builds
from tests.unit.files.stand_in_module import StandInModule

FIXTURES = Path(__file__).parents[2] / "unit/containerd/fixtures"
V2 = 'plugins."io.containerd.grpc.v1.cri"'
V3 = 'plugins."io.containerd.cri.v1.runtime"'
BINARY = "/usr/bin/nvidia-container-runtime"


def fixture(name):
    return (FIXTURES / f"{name}.toml").read_text()


def runtime(name, table=V2, **options):
    header = f"{table}.containerd.runtimes.{name}"
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
    return f'[{header}]\nruntime_type = "io.containerd.runc.v2"\n[{header}.options]\n{lines}'


def cri_of(dump):
    return dump["plugins"].get("io.containerd.cri.v1.runtime") or dump["plugins"]["io.containerd.grpc.v1.cri"]


class Config:
    def __init__(self, directory, series):
        self.directory, self.series, self.containerd = directory, series, builds.containerd(series)
        self.path = directory / "config.toml"
        self.traffic = []
        self.before_step = lambda name: None

    def write(self, text, name="config.toml"):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))
        return path

    def snapshot(self, backups=False):
        files = (each for each in self.directory.rglob("*") if each.is_file())
        return {each: each.read_bytes() for each in files if backups or not each.name.endswith("~")}

    def run(self, check_mode=False, **options):
        options = {"path": str(self.path), "containerd": self.containerd, **options}
        return converge(self._execute, Options(**options), check_mode)

    def converge(self, **options):
        result = self.run(**options)
        assert not result.get("failed"), result["msg"]
        return result

    def refusal(self, **options):
        before = self.snapshot(backups=True)
        result = self.run(**options)
        assert result.get("failed")
        assert self.snapshot(backups=True) == before
        return result["msg"]

    def observe(self):
        return observe_config(Host(), self.containerd, str(self.path))

    def dump(self):
        """Read with tomllib, so that the code under test is not its own judge."""
        arguments = ["--config", self.path, "config", "dump"] if self.path.exists() else ["config", "default"]
        dump = tomllib.loads(
            subprocess.run([self.containerd, *arguments], check=True, capture_output=True).stdout.decode()
        )
        del dump["imports"]
        return dump

    def runtimes(self):
        return cri_of(self.dump())["containerd"]["runtimes"]

    def _execute(self, arguments):
        self.before_step(arguments["_step"]["name"])
        try:
            reply = run_step(StandInModule(arguments), Host())
        except Refusal as refusal:
            reply = {"failed": True, **refusal.as_result()}
        self.traffic += [json.dumps(each, ensure_ascii=False).encode() for each in (arguments, reply)]
        return json.loads(self.traffic[-1])


def assert_round_trip(config, *, systemd_cgroup, base_spec=""):
    """Adding changes nothing but the handler and CDI, a second run nothing at all, and removal restores the bytes."""
    original, before = config.snapshot(), config.dump()
    assert config.converge()["changed"]

    after = config.dump()
    handler = cri_of(after)["containerd"]["runtimes"].pop("nvidia")
    assert (handler["runtime_type"], handler["base_runtime_spec"]) == ("io.containerd.runc.v2", base_spec)
    assert handler["options"] == {"BinaryName": BINARY, "SystemdCgroup": systemd_cgroup}
    if config.series != "1.6":
        cri_of(before)["enable_cdi"] = True
    assert after == before

    assert not config.converge()["changed"]
    assert config.converge(state="absent")["changed"]
    assert config.snapshot() == original

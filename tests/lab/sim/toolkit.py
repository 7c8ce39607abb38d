"""What the container toolkit's programs share: its version, its settings, and its view of the driver."""

import json
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .formats import as_yaml
from .views import NVML

# The operator's copy of the toolkit keeps its settings and its version beside its programs.
PRIVATE_CONFIG = ".config/nvidia-container-runtime/config.toml"
_HOME = Path(sys.argv[0]).parent
_IS_PRIVATE = (_HOME / PRIVATE_CONFIG).exists()
CONFIG = _HOME / PRIVATE_CONFIG if _IS_PRIVATE else Path("/etc/nvidia-container-runtime/config.toml")
SPEC_DIRECTORIES = (Path("/etc/cdi"), Path("/var/run/cdi"))
_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")


class ToolkitError(Exception):
    pass


@dataclass
class Edits:
    """What a container needs in order to use GPUs."""

    # Device files by CDI device name: an index, a UUID, or "all".
    gpus: dict[str, list[str]]
    control_devices: list[str]
    # Host paths by their path in the container.
    mounts: dict[str, str]
    # The programs that runc runs as it creates the container.
    hooks: list[str] = field(default_factory=list)

    def devices(self, request: str) -> list[str]:
        names = [name.removeprefix("nvidia.com/gpu=") for name in request.split(",") if name != "none"]
        if unknown := [f"nvidia.com/gpu={name}" for name in names if name not in self.gpus]:
            raise ToolkitError(f"unresolvable CDI devices {', '.join(unknown)}")
        return sorted({*self.control_devices, *(path for name in names for path in self.gpus[name])})


def version() -> str:
    return ((_HOME if _IS_PRIVATE else Path("/usr/share/nvidia-container-toolkit")) / "version").read_text().strip()


def switches() -> dict[str, Any]:
    return tomllib.loads(CONFIG.read_text()) if CONFIG.exists() else {}


def settings(section: str) -> dict[str, Any]:
    return switches().get(section, {})


def discover(driver_root: str | None = None) -> Edits:
    """Ask the loaded driver, as NVML would."""
    root = Path(driver_root or settings("nvidia-container-cli").get("root", "/"))
    libraries = [path for name in _LIBRARIES for path in (root / "usr/lib").glob(f"*-linux-gnu/{name}")]
    nvml = [library.resolve() for library in libraries if library.name == "libnvidia-ml.so.1"]
    if not nvml:
        raise ToolkitError("failed to initialize NVML: ERROR_LIBRARY_NOT_FOUND")
    if not (NVML / "version").exists():
        raise ToolkitError("failed to initialize NVML: Driver Not Loaded")
    if not nvml[0].name.endswith(f".so.{(NVML / 'version').read_text().strip()}"):
        raise ToolkitError("failed to initialize NVML: Driver/library version mismatch")
    gpus: dict[str, list[str]] = {"all": []}
    for index, row in enumerate((NVML / "gpus").read_text().splitlines()):
        minor, __, __, uuid, __, state, __, instances = row.split("|")
        if state == "lost":
            raise ToolkitError(f"error getting device handle for index '{index}': Unknown Error")
        gpus[str(index)] = gpus[uuid] = [f"/dev/nvidia{minor}"]
        gpus |= {instance.partition("=")[2]: gpus[uuid] for instance in instances.split()}
        gpus["all"].append(f"/dev/nvidia{minor}")
    paths = [*(library.resolve() for library in libraries), root / "usr/bin/nvidia-smi"]
    controls = sorted(str(path) for path in Path("/dev").glob("nvidia*") if not path.name[-1].isdigit())
    mounts = {f"/{path.relative_to(root)}": str(path) for path in paths if path.exists()}
    return Edits(gpus, controls, mounts | {str(NVML): str(NVML)})


def hook_command(path: str) -> dict[str, Any]:
    """Return one of the hooks that upstream runs for each new container. Nobody looks whether its file exists."""
    program = Path(path).name
    return {"path": path, "args": [program, *(["hook"] if program == "nvidia-ctk" else []), "update-ldcache"]}


def load_modules() -> None:
    subprocess.run(["/usr/sbin/modprobe", "-qa", "nvidia", "nvidia-uvm"], capture_output=True, check=False)


def read_specs() -> Edits:
    """Read back what nvidia-ctk wrote, in either format. The later directory wins, as in CDI."""
    edits = Edits({}, [], {})
    for path in (path for directory in SPEC_DIRECTORIES for path in sorted(directory.glob("*"))):
        text = path.read_text() if path.suffix in (".yaml", ".json") else ""
        if text.startswith("{"):
            text = as_yaml(json.loads(text))
        devices, __, common = text.partition("\ncontainerEdits:")
        if "kind: nvidia.com/gpu\n" in devices:
            named = (block.split(maxsplit=1) for block in devices.split("- name: ")[1:])
            edits = Edits(
                {name.strip('"'): re.findall(r"- path: (/dev/\S+)", rest) for name, rest in named},
                re.findall(r"- path: (/dev/\S+)", common),
                {inside: outside for outside, inside in re.findall(r"hostPath: (\S+)\s+containerPath: (\S+)", common)},
                sorted(set(re.findall(r"hookName: createContainer\s+path: (\S+)", common))),
            )
    return edits

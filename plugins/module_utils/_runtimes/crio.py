"""CRI-O, which reads its main file and then every file under one directory, whatever its name."""

from __future__ import annotations

import re
from dataclasses import replace

from .._common.host import SYSTEM_PATH, Host
from .._common.redact import redact
from .._containerd.effective import ContainerdConfig
from .._containerd.syntax import strings, unquote
from .._containerd.tree import ConfigFile
from .._node.processes import command_line, flag
from .._node.systemd import observe_units, service_of_process
from .cri import CriStatus
from .crio_config import DEFAULT_RUNTIME, RUNTIMES, crio_settings, executable, runtime_tables
from .drop_ins import HANDLER, read_drop_ins
from .found import CRIO, Runtime

SOCKET = "/var/run/crio/crio.sock"
_SERVICE = "crio"
_CONFIG, _DIRECTORY = "/etc/crio/crio.conf", "/etc/crio/crio.conf.d"
# Sorts before the operator's 99-nvidia.conf.
_NAME = "99-gpufleet-nvidia.conf"
_TOOLKIT_CONFIG = "/etc/nvidia-container-runtime/config.toml"
LOW_LEVEL_KEY = ("nvidia-container-runtime", "runtimes")
# In the order in which the toolkit tries them.
_LOW_LEVEL = ("runc", "crun")
_PER_PROGRAM = ("runtime_root", "container_min_memory")
# These say which program runs, and so are not for the handler to inherit.
_OWN_KEYS = ("runtime_path", "runtime_type", "runtime_config_path", "platform_runtime_paths", "inherit_default_runtime")


def is_enabled(host: Host) -> bool:
    if not host.exists("/etc/crio"):
        return False
    unit = observe_units(host, [_SERVICE])[_SERVICE]
    return unit.running or unit.enabled


def observe_crio(host: Host, socket: str, cri: CriStatus) -> Runtime:
    argv = command_line(host, cri.pid) if cri.pid else observe_units(host, [_SERVICE])[_SERVICE].argv
    main = flag(argv, "--config", "-c") or _CONFIG
    directory = (flag(argv, "--config-dir", "-d") or _DIRECTORY).rstrip("/")
    files = [*_files_under(host, main), *_files_under(host, directory)]
    ours = f"{directory}/{_NAME}"
    found = read_drop_ins(files, ours, crio_settings, (*RUNTIMES, HANDLER), DEFAULT_RUNTIME)
    tables = runtime_tables([file for file in files if file.path != ours])
    ordinary = (
        tables[name]
        for name in (found.others.default_runtime, "crun", "runc")
        if name != HANDLER and name in tables and found.others.handlers[name].runtime_type == "oci"
    )
    model = next(ordinary, {})
    program, picked = unquote(model.get("runtime_path", "")), _toolkits_pick(host)
    # The toolkit's choice stays: Docker may share it, and running containers belong to it.
    differs = picked and program and picked.rpartition("/")[2] != program.rpartition("/")[2]
    left_out = (*_OWN_KEYS, *_PER_PROGRAM) if differs else _OWN_KEYS
    error = _parse_error(host, executable(host, cri.pid), main, directory)
    drop_ins = replace(
        found,
        rejected=[file.path for file in files if f"{file.path}: " in error],
        inherited={key: value for key, value in model.items() if key not in left_out},
        unfound_runtime=None if picked else program or None,
        other_runtime=picked if differs else None,
    )
    service = service_of_process(host, cri.pid) if cri.pid else _SERVICE
    config = ContainerdConfig("", None, error, False, crio_settings(files), [])
    return Runtime(CRIO, socket, cri, service, config_path=main, config=config, drop_ins=drop_ins)


def _parse_error(host: Host, binary: str, main: str, directory: str) -> str:
    """Every subcommand reads the config first, and this one does nothing more."""
    said = host.run([binary, f"--config={main if host.exists(main) else ''}", f"--config-dir={directory}", "version"])
    found = None if said.ok else re.search(r'(?m)unable to decode configuration .*?(?="?$)', said.stderr)
    return redact(found[0]) if found else ""


def _files_under(host: Host, path: str) -> list[ConfigFile]:
    text = host.read(path)
    if text is not None:
        return [ConfigFile(path, text)]
    return [file for name in host.listdir(path) for file in _files_under(host, f"{path}/{name}")]


def _toolkits_pick(host: Host) -> str | None:
    """CRI-O's own packages keep crun and runc in /usr/libexec/crio, off every PATH."""
    config = ConfigFile(_TOOLKIT_CONFIG, host.read(_TOOLKIT_CONFIG) or "")
    named = next((strings(each.value) for each in config.statements if each.path == LOW_LEVEL_KEY), _LOW_LEVEL)
    places = ([name] if "/" in name else [f"{directory}/{name}" for directory in SYSTEM_PATH] for name in named)
    return next((path for paths in places for path in paths if host.exists(path)), None)

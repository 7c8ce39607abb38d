"""Run `ansible-test sanity` on a copy of the checkout, which it wants under ansible_collections/."""

from __future__ import annotations

import ast
import configparser
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import ansible

ROOT = Path(__file__).resolve().parent.parent
# In place of the script that ansible-test would download from its own server, so that a package index is enough.
_GET_PIP = """\
import subprocess, sys
subprocess.check_call([sys.executable, "-m", "ensurepip", "--default-pip"])
wanted = [each for each in sys.argv[1:] if each not in ("--no-setuptools", "--no-wheel")]
subprocess.check_call([sys.executable, "-m", "pip", "install", *wanted])
"""


def _prepare_home(home: Path) -> None:
    """It keeps its virtual environments there, and drops pip's environment variables."""
    source = (Path(ansible.__file__).parents[1] / "ansible_test/_internal/python_requirements.py").read_text()
    for version in re.findall(r"pip='([\d.]+)'", source):
        script = home / f".ansible/test/cache/get_pip_{version.replace('.', '_')}.py"
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(_GET_PIP)
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    config = configparser.ConfigParser(interpolation=None)
    config["global"] = {
        name: ast.literal_eval(value) for name, value in re.findall(r"(?m)^(?:global|:env:)\.([\w-]+)=(.*)$", listed)
    }
    (home / ".pip").mkdir(mode=0o700, exist_ok=True)
    with (home / ".pip/pip.conf").open("w") as file:
        config.write(file)


def main() -> int:
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "gpufleet-nvidia/sanity")
    _prepare_home(home)
    names = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "ansible_collections/gpufleet/nvidia")
        for name in filter(lambda name: name and os.path.lexists(ROOT / name), os.fsdecode(names).split("\0")):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name, follow_symlinks=False)
        python = "{}.{}".format(*sys.version_info)
        command = ["ansible-test", "sanity", "--local", "--python", python, *sys.argv[1:]]
        return subprocess.call(command, cwd=copy, env={**os.environ, "HOME": str(home)})


if __name__ == "__main__":
    sys.exit(main())

"""The names that release 1.0.0 documented still exist."""

import json
import re
import subprocess
import sys
from pathlib import Path

import yaml
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.catalogue import catalogue
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import VARIABLES

ROOT = Path(__file__).parents[3]
RELEASED = yaml.safe_load((Path(__file__).parent / "fixtures/names-1.0.0.yml").read_text())
# Only what the changelog's upgrade steps name may be here.
REMOVED = {"codes/kernel_still_held", "codes/module_options_lost"}


def flat(names, prefix=""):
    """Such as `roles/audit` and `roles/audit/audit_fail_on`."""
    for name in names:
        yield f"{prefix}{name}"
        if isinstance(names, dict):
            yield from flat(names[name], f"{prefix}{name}/")


def options_of_roles():
    specs = {file.parts[-3]: yaml.safe_load(file.read_text()) for file in ROOT.glob("roles/*/meta/argument_specs.yml")}
    return {role: list(spec["argument_specs"]["main"]["options"]) for role, spec in specs.items()}


def options_of_modules():
    names = [f"gpufleet.nvidia.{name}" for name in RELEASED["modules"]]
    shown = subprocess.check_output(
        [Path(sys.executable).with_name("ansible-doc"), "--json", *names], stdin=subprocess.DEVNULL
    )
    return {each["doc"]["module"]: list(each["doc"].get("options") or ()) for each in json.loads(shown).values()}


def test_no_documented_name_is_gone():
    playbooks = {file.stem: file.read_text() for file in ROOT.glob("playbooks/*.yml")}
    today = {
        "playbooks": list(playbooks),
        "shared_variables": [*VARIABLES, *re.findall(r"\bgpufleet_hosts\b", playbooks["private_nodes"])],
        "roles": options_of_roles(),
        "modules": options_of_modules(),
        "codes": [code.name for code in catalogue()],
    }
    assert set(flat(RELEASED)) - set(flat(today)) == REMOVED


def test_the_upgrade_steps_name_what_was_removed():
    steps = "".join(re.findall(r"(?ms)^### Upgrade steps$(.*?)(?=^#|\Z)", (ROOT / "CHANGELOG.md").read_text()))
    assert [name for name in REMOVED if f"`{name.rpartition('/')[2]}`" not in steps] == []

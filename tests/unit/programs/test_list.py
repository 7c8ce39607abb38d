"""docs/platforms.md lists every program that the collection runs, and what its output is checked against."""

import re
from pathlib import Path

import pytest

from tests.support.outside_programs import in_python, in_shell, in_tasks, shell_functions

ROOT = Path(__file__).parents[3]
SECTION = (ROOT / "docs/platforms.md").read_text().partition("\n## Outside programs\n")[2].partition("\n## ")[0]
ROWS = [row.split(" | ") for row in re.findall(r"(?m)^\| (`.*) \|$", SECTION)]
INITRAMFS = "update-initramfs dracut"
# What a command that the source computes can be, by file and expression.
COMPUTED = {
    "scratch.py {tool}": "apt-get apt-cache",
    "scratch.py {argv}": "ubuntu-drivers",
    "kubectl.py {*self._argv}": "kubectl",
    "dump.py {binary}": "containerd",
    "crio_config.py {*argv}": "crio",
    "crio.py {binary}": "crio",
    "zypper.py {argv}": "zypper",
    "k0s.py {unit.argv[0] if unit else 'k0s'}": "k0s",
    "restart.py {*ctr}": "ctr k0s",
    "backend.py {*query}": "dpkg-query",
    "backend.py {argv}": "dpkg dkms",
    "change.py {argv}": "apt-get",
    "cdi_specs.py {argv}": "nvidia-ctk",
    "cdi_specs.py {creating}": "modprobe nvidia-ctk",
    "commands.py {argv}": "",
    "private_command.py {argv}": "",
    "packages.py {initramfs}": INITRAMFS,
    "removal.py {initramfs}": INITRAMFS,
    "reset.py {*smi}": "nvidia-smi",
    "boot_loader.py {*command}": "bootctl grub-reboot",
    "boot_loader.py {probe[0]}": "grub-probe",
    "boot_menu.py {editor}": "grub-editenv",
    "boot_loader.py {*edit}": "grub-editenv",
    "modules.py {*query}": "dpkg-query rpm",
    "toolkit.py {*words}": "systemd-sysupdate",
    "apply.yml {{ __host_driver_steps.initramfs }}": INITRAMFS,
    "apply.yml {{ __host_driver_steps.bridge }}": "modprobe",
}
# The probe's interpreter, and the way into the operator's driver.
WRAPPERS = {"bash", "chroot"}


def programs_run() -> set[str]:
    readers = {"plugins/**/*.py": in_python, "plugins/**/*.sh": in_shell, "roles/**/*.yml": in_tasks}
    readers["playbooks/*.yml"] = in_tasks
    found = set(WRAPPERS)
    for pattern, read in readers.items():
        for file in ROOT.glob(pattern):
            for word in read(file.read_text()):
                key = f"{file.name} {word}" if "{" in word else word
                found.update(COMPUTED[key].split() if key in COMPUTED else [key])
    return found - shell_functions((ROOT / "plugins/plugin_utils/_clients/shell/change.sh").read_text())


def test_the_list_has_exactly_the_programs_that_are_run():
    """Add a new program to the page. Add a new computed command to COMPUTED."""
    unparsed = SECTION.partition("Only the exit status")[2]
    listed = set(re.findall(r"`([\w-]+)`", " ".join([*(row[0] for row in ROWS), unparsed])))
    assert programs_run() == listed


def test_each_parsed_program_names_a_test_that_exists_or_says_that_there_is_no_real_output():
    for program, __, real, tests in ROWS:
        files = re.findall(r"`(\S+\.py)`", tests)
        assert files or real.startswith("None"), program
        assert [file for file in files if not (ROOT / "tests" / file).exists()] == []


def test_programs_are_started_in_one_place():
    starts = re.compile(r"(?m)^\s*(import|from) subprocess|\brun_command\(|\bos\.(system|popen|exec|spawn)")
    assert [file.name for file in ROOT.glob("plugins/**/*.py") if starts.search(file.read_text())] == ["host.py"]


@pytest.mark.parametrize(
    ("read", "source", "found"),
    [
        (in_python, 'self._host.run([*chroot, "/usr/bin/new", "-x"] + more, timeout=3)', "new"),
        (in_python, '_NEW = "new"\nhost.run_into(file, (_NEW,), 3)', "new"),
        (in_python, "host.run(whatever)", "{whatever}"),
        (in_python, 'operation("new", "x")', "new"),
        (in_tasks, "- block:\n  - ansible.builtin.command:\n      argv: [new]", "new"),
        (in_tasks, "- ansible.builtin.shell: new -x", "new"),
        (in_shell, 'f() { [[ -e $1 ]] || x=$(new -- "$1"); }', "new"),
        (in_shell, 'within() { :; }\nif within "$1" new; then echo; fi', "new"),
    ],
)
def test_a_new_program_is_noticed(read, source, found):
    assert read(source) == {found}

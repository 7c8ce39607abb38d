"""The files that retire deletes and puts back. All contents are invented, and so is the stored record."""

import json
import os
import random
import re
import stat
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.saved_files import read_files
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import additions
from ansible_collections.gpufleet.nvidia.plugins.module_utils._retire import ledger, removal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.secure_boot import KEY_SETTINGS

from tests.support.planning import CONFIG, with_handler

STORED = (Path(__file__).parent / "fixtures/origin-v1.json").read_text()
TOOLKIT = "nvidia-container-toolkit"


def add_handler(host, original="version = 2\n"):
    host.write(CONFIG, original)
    with host.editing(CONFIG):
        host.write(CONFIG, "version = 2\n[nvidia]\n")
    host.loaded = with_handler()


def scramble(host, path, dice):
    Path(host.path(path)).unlink(missing_ok=True)
    if (kind := dice.choice(["file", "file", "link", "none"])) == "link":
        host.link(path, f"nowhere-{dice.random()}")
    elif kind == "file":
        host.write(path, dice.randbytes(dice.randint(8, 20)))
        os.chmod(host.path(path), dice.choice([0o600, 0o640, 0o644]))


@pytest.mark.parametrize("seed", range(4))
def test_after_any_noted_changes_each_file_is_the_original_or_else_as_somebody_left_it(new_host, seed):
    dice, names = random.Random(seed), [CONFIG, f"{CONFIG}.1~", "/etc/default/rke2-agent"]
    for case in range(15):
        host = new_host(str(case))
        host.write(CONFIG)
        for name in names:
            scramble(host, name, dice)
        original, edited = read_files(map(host.path, names)), set()
        for __ in range(dice.randint(1, 6)):
            with host.editing(CONFIG):
                for name in dice.sample(names, dice.randint(0, 3)):
                    scramble(host, name, dice)
        for name in (name for name in names if dice.random() < 0.2):
            Path(host.path(name)).unlink(missing_ok=True)
            host.write(name, "somebody's")
            edited.add(host.path(name))
        wanted = {**original, **read_files(edited)}
        removal.restore_files(host.module, host)
        assert (read_files(original), host.traces().restorable) == (wanted, [])


def test_an_edit_between_two_of_ours_is_kept_and_only_the_handler_goes(host):
    add_handler(host)
    host.write(CONFIG, "version = 2\n[nvidia]\n[mine]\n")
    with host.editing(CONFIG):
        host.write(CONFIG, "version = 2\n[nvidia]\nmore\n[mine]\n")
    assert host.retire().steps["handler"]["path"] == host.path(CONFIG)
    assert "[mine]" in host.read(CONFIG)


def test_a_config_that_a_failed_restart_has_put_back_is_ours_again_at_the_next_try(host):
    for __ in range(2):
        add_handler(host)
    host.retire()
    assert host.read(CONFIG) == "version = 2\n"


def test_a_mode_that_somebody_has_tightened_stays(host):
    add_handler(host)
    os.chmod(host.path(CONFIG), 0o600)
    # As the removal of the handler leaves it.
    host.write(CONFIG, "version = 2\n\n")
    removal.restore_files(host.module, host)
    assert stat.S_IMODE(host.mode(CONFIG)) == 0o600


@pytest.mark.parametrize("has_joined", [True, False])
def test_cri_is_turned_off_again_only_where_no_kubelet_needs_it(host, has_joined):
    add_handler(host, 'disabled_plugins = ["cri"]\n')
    if has_joined:
        host.add_process(9, "/usr/bin/kubelet")
    planned = host.retire()
    found = ("disabled_plugins" not in host.read(CONFIG), "handler" in planned.steps, "CRI" in str(planned.warnings))
    assert found == (has_joined,) * 3


def test_a_run_that_ends_in_the_purge_leaves_no_handler_and_the_next_goes_on(host):
    host.operate("install", [TOOLKIT])
    add_handler(host)
    host.loaded = type(host.loaded)(host.loaded.handlers, "nvidia", True)
    host.write(paths.IN_MAINTENANCE, '{"version":1,"boot_id":"","gpus":[],"cut_off":[],"operation":"retire"}')
    with patch.object(host, "apply", side_effect=InterruptedError), pytest.raises(InterruptedError):
        host.retire()
    assert host.read(CONFIG) == "version = 2\n"
    host.retire()
    assert host.installed == {"bash"}


def test_the_toolkit_stays_under_a_default_runtime_that_somebody_else_has_set(host):
    host.operate("install", [TOOLKIT])
    host.loaded = type(with_handler())(with_handler().handlers, "nvidia", True)
    with pytest.raises(Refusal, match="no pod would start"):
        host.plan()


def test_every_file_with_our_name_that_the_code_writes_is_deleted(host):
    code = "".join(file.read_text() for file in (Path(__file__).parents[3] / "plugins").rglob("*.py"))
    named = {each.replace("{}", "x") for each in re.findall(r'"(/(?:etc|var/log)/[^"*]*gpufleet[^"*]*\.\w+)"', code)}
    sources = (additions.NON_FREE_FILE, additions.NVIDIA_FILE, additions.TOOLKIT_FILE, additions.NVIDIA_PREFERENCES)
    repositories = (f"/etc/{each}/gpufleet-nvidia-driver.repo" for each in ("yum.repos.d", "zypp/repos.d"))
    ours = {
        *named,
        *sources,
        *repositories,
        KEY_SETTINGS,
        f"{additions.NVIDIA_KEY}.asc",
        f"{additions.TOOLKIT_KEY}.gpg",
    }
    for path in ours:
        host.write(path)
    assert (paths.CDI_UNIT in named, set(host.traces().own_files)) == (True, ours)


def test_other_peoples_files_with_our_name_stay(host):
    theirs = ["/etc/systemd/system/gpufleet-audit.timer", f"{paths.CDI_UNIT}.d/mine.conf", "/var/log/gpufleet-runs.log"]
    for path in (*theirs, paths.CDI_UNIT):
        host.write(path)
    host.retire()
    assert list(filter(host.exists, [*theirs, paths.CDI_UNIT])) == theirs


def test_a_password_in_a_config_is_for_root_alone_and_stays_on_the_host(host):
    add_handler(host, 'password = "invented"\n')
    saved = json.loads(host.read(paths.ORIGIN))["files"][host.path(CONFIG)]["original"]["content"]
    sent = f"{host.traces()} {host.plan()}"
    assert (stat.S_IMODE(host.mode(paths.ORIGIN)), saved in sent, 'invented"' in sent) == (0o600, False, False)


def test_a_record_of_version_1_opens_whole(host):
    stored = json.loads(STORED)
    host.installed |= set(stored["packages"])
    host.write(paths.ORIGIN, STORED)
    # The change that was under way has brought this.
    host.installed.add(TOOLKIT)
    wanted = {**stored, "packages": sorted([*stored["packages"], TOOLKIT]), "pending": None}
    assert {"version": 1, **asdict(ledger.read_ledger(host.module, host))} == wanted


def test_a_newer_record_is_refused_before_any_change(host):
    host.write(paths.ORIGIN, STORED.replace('"version": 1', '"version": 2'))
    with pytest.raises(Refusal, match="format version 2"):
        host.operate("install", [TOOLKIT])
    assert host.installed == {"bash"}

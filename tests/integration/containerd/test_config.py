"""Edits of invented configs, judged by `containerd config dump`."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.effective import handler_is_current

from tests.integration.containerd.harness import BINARY, V2, V3, Config, assert_round_trip, cri_of, fixture, runtime


def on(*series):
    return pytest.mark.parametrize("config", series, indirect=True)


def write_importing(config, text):
    config.write(f'version = 2\nimports = ["{config.directory}/conf.d/*"]\n{text}')


def default_of(config):
    return cri_of(config.dump())["containerd"]["default_runtime_name"]


@pytest.mark.parametrize(
    ("name", "systemd"),
    [("stock", False), ("no-plugins", False), ("dotted", True), ("inline", True), ("crun-default", True)],
)
def test_round_trip(config, name, systemd):
    config.write(fixture(name))
    assert_round_trip(config, systemd_cgroup=systemd)


@on("1.6", "1.7")
def test_version_1(config):
    config.write(fixture("version-1"))
    assert_round_trip(config, systemd_cgroup=True)


@on("2.1")
@pytest.mark.parametrize(("text", "systemd"), [(fixture("version-3"), True), ("version = 1\n", False)], ids=["3", "1"])
def test_the_file_keeps_its_own_version(config, text, systemd):
    config.write(text)
    assert_round_trip(config, systemd_cgroup=systemd)


def test_a_missing_file_gets_runc_beside_the_handler(config):
    assert_round_trip(config, systemd_cgroup=False)


def test_the_handler_follows_runc_in_any_key_case_and_no_password_travels(config):
    config.write(fixture("tuned"))
    assert_round_trip(config, systemd_cgroup=True, base_spec="/etc/containerd/base.json")
    result = config.converge()
    assert 'password = "********"' in result["diff"][0]["after"]
    assert "s3cret" not in f"{result}{config.traffic}{config.observe()}"


@on("1.6", "1.7")
def test_runc_comes_back_where_another_tool_dropped_it(config):
    config.write(fixture("stock") + runtime("nvidia", BinaryName=BINARY))
    assert not handler_is_current(config.observe().settings, "nvidia", BINARY, None)
    config.converge()
    assert config.runtimes()["runc"]["runtime_type"] == "io.containerd.runc.v2"
    assert handler_is_current(config.observe().settings, "nvidia", BINARY, None)


@on("1.7", "2.1")
def test_pods_keep_their_cgroup_driver_when_the_only_runtime_goes(config):
    default = f"version = 2\n[{V2}.containerd]\ndefault_runtime_name = 'nvidia'\n"
    config.write(default + runtime("nvidia", BinaryName=BINARY, SystemdCgroup=True))
    config.converge(state="absent")
    assert (default_of(config), list(config.runtimes())) == ("runc", ["runc"])
    assert config.runtimes()["runc"]["options"]["SystemdCgroup"]


@on("1.7", "2.1")
def test_an_existing_handler_is_mended_and_keeps_its_other_settings(config):
    handler = runtime("nvidia", binaryName="/old", NoPivotRoot=True)
    config.write("version = 2\n" + runtime("runc", SystemdCgroup=True) + handler)
    config.converge()
    assert config.runtimes()["nvidia"]["options"] == {"binaryName": BINARY, "NoPivotRoot": True, "SystemdCgroup": True}


@on("1.7", "2.1")
@pytest.mark.parametrize(("name", "former"), [("stock", "runc"), ("dotted", "runc"), ("crun-default", "crun")])
def test_the_default_moves_only_when_asked_and_moves_back(config, name, former):
    config.write(fixture(name))
    for desired, expected in ((True, "nvidia"), (None, "nvidia"), (False, former), (True, "nvidia")):
        config.converge(set_as_default=desired)
        assert default_of(config) == expected
    config.converge(state="absent")
    assert config.path.read_text() == fixture(name)


@on("1.7")
def test_what_two_handlers_share_stays_until_the_last_goes(config):
    config.write(fixture("stock"))
    config.converge()
    config.converge(name="nvidia-cdi", binary=f"{BINARY}.cdi")
    config.converge(state="absent")
    assert handler_is_current(config.observe().settings, "nvidia-cdi", f"{BINARY}.cdi", None)
    config.converge(name="nvidia-cdi", state="absent")
    assert config.path.read_text() == fixture("stock")


@on("1.7")
def test_removal_keeps_a_runc_that_someone_has_since_configured(config):
    config.converge()
    config.write(config.path.read_text().replace("SystemdCgroup = false", "SystemdCgroup = true"))
    config.converge(state="absent")
    assert config.runtimes()["runc"]["options"]["SystemdCgroup"]


def test_the_handler_goes_where_an_import_cannot_replace_it(config):
    write_importing(config, runtime("runc", SystemdCgroup=True))
    drop_in = config.write(f"version = 2\n[{V2}.registry]\nconfig_path = '/certs'\n", "conf.d/.registry")
    merges = config.series == "2.1"
    assert_round_trip(config, systemd_cgroup=merges)
    result = config.converge()
    assert result["files"] == [str(config.path if merges else drop_in)]
    assert [each["code"] for each in result["findings"]] == ([] if merges else ["containerd_table_replaced"])
    assert list(drop_in.parent.iterdir()) == [drop_in], "a backup here would be imported"


def test_nested_relative_imports_are_followed(config):
    config.write('version = 2\nimports = ["a/one.toml", "two.toml"]\n')
    config.write('imports = [\n  "../three.toml",\n  "../two.toml",\n]\nversion = 2\n', "a/one.toml")
    config.write("version = 2\n" + runtime("runc", SystemdCgroup=False), "two.toml")
    config.write("version = 2\n" + runtime("runc", SystemdCgroup=True), "three.toml")
    assert_round_trip(config, systemd_cgroup=True)


@on("2.1")
def test_a_handler_in_several_files_leaves_all_or_none(config, monkeypatch):
    write_importing(config, runtime("nvidia", BinaryName="/one"))
    drop_in = config.write("version = 2\n" + runtime("nvidia", BinaryName="/two"), "conf.d/99-nvidia.toml")
    replace = os.replace

    def fail_on_drop_in(source, target):
        if target == str(drop_in):
            raise OSError(30, "Read-only file system")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr("os.replace", fail_on_drop_in)
        assert "file_unwritable" in config.refusal(state="absent", backup=False)
    assert len(config.converge(state="absent")["files"]) == 2
    assert list(config.runtimes()) == ["runc"]


@on("2.1")
def test_a_drop_in_that_nothing_imports_is_reported_and_not_counted(config):
    write_importing(config, "")
    orphan = config.write("version = 2\n" + runtime("nvidia", BinaryName=BINARY), "config.d/99-nvidia.toml")
    assert config.observe().orphaned_drop_ins == [str(orphan)]
    result = config.converge()
    assert (result["changed"], result["findings"][0]["code"]) == (True, "drop_in_orphaned")


@pytest.mark.parametrize(
    "text",
    [
        'disabled_plugins = ["cri"]\n',
        'version = 2\ndisabled_plugins = ["cri"]\n',
        "version = 2\ndisabled_plugins = [\n  'io.containerd.grpc.v1.cri',\n]\n" + runtime("nvidia", BinaryName=BINARY),
    ],
    ids=["short", "short-in-version-2", "long"],
)
def test_a_disabled_cri_is_refused_or_enabled_on_request(config, text):
    config.write(text)
    assert (config.observe().cri_disabled, config.observe().settings) == (True, None)
    assert config.refusal().startswith(f"[cri_disabled] {config.path}, line ")
    config.converge(enable_cri=True)
    assert (config.dump()["disabled_plugins"], sorted(config.runtimes())) == ([], ["nvidia", "runc"])


@on("1.7")
def test_other_plugins_stay_disabled_and_removal_enables_nothing(config):
    config.write('disabled_plugins = ["zfs", "cri"] # lean\n')
    assert not config.converge(state="absent")["changed"]
    config.converge(enable_cri=True)
    assert config.path.read_text().startswith('disabled_plugins = ["zfs"] # lean\n')
    assert "nvidia" in config.runtimes()


@on("1.7", "2.1")
def test_a_file_saved_on_windows_behind_a_symlink(config):
    # Only 1.x puts up with a comment that is not UTF-8.
    text = ("# café\n" if config.series == "2.1" else "# caf\udce9\n") + fixture("dotted").rstrip()
    config.path.symlink_to(config.write(text.replace("\n", "\r\n"), "elsewhere/real.toml"))
    config.path.chmod(0o600)
    assert_round_trip(config, systemd_cgroup=True)
    assert (config.path.is_symlink(), config.path.stat().st_mode & 0o777) == (True, 0o600)


def test_a_byte_order_mark_goes_only_where_containerd_rejects_it(config):
    config.write("\ufeff" + fixture("stock"))
    config.converge()
    assert "nvidia" in config.runtimes()
    assert config.path.read_text().startswith("\ufeff") == (config.series != "2.1")


@on("1.7")
def test_check_mode_tries_the_edit_and_predicts_it(config):
    config.write(fixture("stock"))
    before, steps = config.snapshot(), []
    config.before_step = steps.append
    predicted = config.converge(check_mode=True)
    assert (steps, config.snapshot(backups=True)) == (["inspect", "try"], before)
    assert {**config.converge(), "backups": {}} == predicted


def test_tables_that_containerd_ignores_are_refused(config):
    ignored = ["version = 2\n" + runtime("runc", V3)] if config.series != "2.1" else [fixture("version-1")]
    for text in (*ignored, "\n" + runtime("runc")):
        config.write(text)
        assert config.refusal().startswith(f"[containerd_tables_ignored] {config.path}, line 2:")


@on("2.1")
def test_an_import_of_another_version_is_refused(config):
    write_importing(config, runtime("runc", SystemdCgroup=True))
    config.write("version = 3\n", "conf.d/new.toml")
    assert "containerd_tables_ignored" in config.refusal()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('version = 2\n[a]\npassword = "s3cret\n', "containerd_config_invalid] PATH, line 3:"),
        ("[debug]\n\n[debug]\n", "PATH, line 3: debug is already defined on line 1"),
        (f"version = 2\n[{V2}.registry.configs.a]\nauth = 's3cret'\n", "containerd cannot load PATH"),
        ('\nimports = ["gone.toml"]\n', "PATH, line 2: the import"),
        ('imports = ["*.toml"]\n', "containerd_import_loop] PATH, line 1:"),
        ("# all one comment\rversion = 2\r", "PATH, line 1: a carriage return"),
        ("version = 5\n", "containerd_config_version"),
        ("#" * 2**20 + "\n", "file_too_large"),
        (
            "version = 2\n" + runtime("nvidia", BinaryName="/opt/x/toolkit/nvidia-container-runtime"),
            "owned_by_operator",
        ),
    ],
    ids=["quote", "repeat", "type", "import", "loop", "cr", "version", "size", "operator"],
)
def test_refusals_name_their_cause(config, text, expected):
    config.write(text)
    message = config.refusal()
    assert expected.replace("PATH", str(config.path)) in message
    assert "s3cret" not in f"{message}{config.traffic}{config.observe()}"


@on("1.7")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data/agent/etc/containerd/config.toml", "version = 2\n"),
        ("config-v3.toml.tmpl", "version = 3\n"),
        ("copy.toml", "\n# File generated by k3s. DO NOT EDIT.\nversion = 2\n"),
        ("template", '{{ template "base" . }}\n'),
    ],
)
def test_generated_files_and_templates_are_refused_without_any_containerd(config, name, text):
    message = config.refusal(path=str(config.write(text, name)), containerd=str(config.directory / "missing"))
    assert "containerd_config_generated" in message


@on("1.7")
def test_nothing_is_written_without_a_containerd(config):
    assert "containerd_not_found" in config.refusal(containerd=str(config.directory / "missing"))


@on("1.7")
def test_a_default_that_deprecated_settings_forbid_is_refused(config):
    config.write(f"version = 2\n[{V2}.containerd.default_runtime]\nruntime_type = 'io.containerd.runc.v2'\n")
    assert "containerd_edit_unsafe" in config.refusal(set_as_default=True)


@on("2.1")
def test_an_edit_that_would_wake_an_ignored_snapshotter_is_refused(config):
    text = f"version = 2\n[{V2}.containerd]\nsnapshotter = 'native'\n"
    config.write(text)
    assert "images.snapshotter. containerd 2 ignores" in config.refusal()
    config.write(text + runtime("runc"))
    assert_round_trip(config, systemd_cgroup=False)


@on("1.7")
def test_another_writer_is_not_overwritten(config):
    config.write(fixture("stock"))
    config.before_step = lambda name: name == "write" and config.write("# theirs\n")
    assert "file_changed_meanwhile" in config.run()["msg"]
    assert config.path.read_text() == "# theirs\n"


@on("1.7")
@pytest.mark.parametrize("moment", ["try", "write"])
def test_an_edit_that_another_run_overtakes_is_made_on_top_of_it(config, moment):
    config.write(fixture("stock"))
    other = Config(config.directory, config.series)
    config.before_step = lambda name: name == moment and other.converge(name="second")
    config.converge()
    assert {"nvidia", "second"} < set(config.runtimes())


@on("1.7")
def test_edits_that_reach_their_write_together_all_land(config):
    config.write(fixture("stock"))
    names = ["one", "two", "three"]
    together = threading.Barrier(len(names), timeout=60)

    def edit(name):
        run, waits = Config(config.directory, config.series), [together.wait]
        run.before_step = lambda step: step == "write" and waits and waits.pop()()
        run.converge(name=name)

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(edit, names))
    assert set(config.runtimes()) == {"runc", *names}


@on("1.7")
def test_a_kill_before_the_rename_would_leave_nothing_that_is_imported(config, monkeypatch):
    config.write(f"version = 2\nimports = ['{config.directory}/parts/*']\n")
    config.write("version = 2\n" + runtime("runc"), "parts/cri.toml")
    builders, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda source, target: (builders.append(source), replace(source, target)))
    assert config.converge()["files"] == [f"{config.directory}/parts/cri.toml"]
    assert set(map(os.path.dirname, builders)) == {str(config.directory)}


@on("1.7")
def test_a_secret_without_quotes_is_refused_for_that(config):
    config.write(f'version = 2\n[{V2}.registry.configs."registry.example".auth]\npassword=hunter2\n')
    message = config.refusal()
    assert "line 3: the value of password needs straight quotes" in message
    assert "<" not in message
    assert "hunter2" not in message

"""The editor alone. tests/integration/containerd holds it against containerd."""

import tomllib

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.dump import CRI_V1, CRI_V2, CRI_V3, Dump
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.options import Options
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.settings import (
    RUNC_SHIM,
    CriSettings,
    Handler,
    handler_is_current,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.tree import ConfigFile
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._containerd import checks, converge
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._containerd.document import Document
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._containerd.edit import Intent, edit, wanted_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._containerd.layout import Layout
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

CRI = f'plugins."{CRI_V2}"'
RUNC = f'[{CRI}.containerd.runtimes.runc]\nruntime_type = "{RUNC_SHIM}"'
SECTIONS = [
    f"[{CRI}] # the plugin\n\tenable_cdi=false# off",
    f"[{CRI}.containerd]\n  default_runtime_name = 'runc'  \n  # the default",
    f"[{CRI}.containerd.runtimes.runc.options]\nsystemdCgroup = true",
    f"[ {CRI} . containerd . runtimes . 'nvidia-x' ]\nruntime_type = 'other'",
    f'[debug]\nlevel = """\n[{CRI}.containerd.runtimes.nvidia]\n"""',
    "[[extra]]\nlist = [\n  1, # one\n]",
    "# runtimes.nvidia goes here",
    "",
]


def apply(text, **given_options):
    """Edit as for containerd 1.7, where the effective settings are little more than the file."""
    options, document = Options(**given_options), Document(ConfigFile("/config.toml", text))
    defaults = {"enable_cdi": "false", "containerd.default_runtime_name": "'runc'"}
    dump = Dump("version = 2\n" + "".join(f"{CRI}.{key} = {value}\n" for key, value in defaults.items()))
    dump.values.update(Dump(text.removeprefix("\ufeff")).values)
    wanted = wanted_settings(dump.settings, options, Layout([document], 2))
    if wanted != dump.settings:
        edit([document], dump, dump.settings, wanted, options.name)
    return document.text


@seeded
@given(
    st.lists(st.sampled_from(SECTIONS), unique=True).flatmap(lambda chosen: st.permutations([RUNC, *chosen])),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["", "\n"]),
    st.sampled_from([None, True, False]),
)
def test_adding_is_idempotent_keeps_the_rest_and_can_be_undone(sections, newline, bom, ending, set_as_default):
    original = bom + ("\n".join(["version = 2", *sections]) + ending).replace("\n", newline)
    added = apply(original, set_as_default=set_as_default)

    expected = tomllib.loads(original.removeprefix(bom))
    cri = expected["plugins"][CRI_V2]
    cri["enable_cdi"] = True
    cri["containerd"]["runtimes"]["nvidia"] = {
        "runtime_type": RUNC_SHIM,
        "options": {"BinaryName": Options.binary, "SystemdCgroup": "systemdCgroup" in original},
    }
    if set_as_default:
        cri["containerd"]["default_runtime_name"] = "nvidia"
    assert tomllib.loads(added.removeprefix(bom)) == expected
    assert "\n" not in added.replace(newline, "")
    assert apply(added, set_as_default=set_as_default) == added
    assert apply(added, state="absent") == original


HANDLERS = st.builds(
    Handler,
    st.sampled_from(["", Options.binary]),
    st.sampled_from([RUNC_SHIM, RUNC_SHIM, "", "io.containerd.kata.v2"]),
    st.booleans(),
    st.sampled_from(["", "/base.json"]),
)
NAMES = st.sampled_from(["runc", "nvidia", "other"])


@settings(seeded, max_examples=500)
@given(
    st.builds(CriSettings, st.dictionaries(NAMES, HANDLERS), NAMES, st.sampled_from([None, False, True])),
    st.sampled_from([None, True, False]),
)
def test_handler_is_current_exactly_when_the_module_wants_no_change(before, set_as_default):
    options, layout = Options(set_as_default=set_as_default), Layout([Document(ConfigFile("/config.toml", ""))], 2)
    after = wanted_settings(before, options, layout)
    assert handler_is_current(before, options.name, options.binary, set_as_default) == (after == before)
    assert handler_is_current(after, options.name, options.binary, set_as_default)
    assert wanted_settings(after, options, layout) == after


@pytest.mark.parametrize(
    ("schema", "versions", "keys"),
    [
        (2, [None], [CRI_V1]),
        (2, [None, 2], [CRI_V2, CRI_V2]),
        (3, [None], [CRI_V3]),
        (3, [2, None], [CRI_V2, CRI_V1]),
        (3, [2, 3], [CRI_V3, CRI_V3]),
        (4, [None], [CRI_V1]),
        (4, [2], [CRI_V2]),
        (4, [4, 2, 3], [CRI_V3, CRI_V2, CRI_V3]),
    ],
)
def test_the_table_follows_the_version_of_the_files(schema, versions, keys):
    documents = [Document(ConfigFile("/file", f"version = {each}" if each else "")) for each in versions]
    assert [source.cri[1] for source in Layout(documents, schema).sources] == keys


@pytest.mark.parametrize(("version", "release"), [(3, "1.6.20"), (4, "2.2.7"), (5, "9.0.0")])
def test_a_version_too_new_is_refused(version, release):
    checks.check_versions([ConfigFile("/config.toml", "version = 4")], "2.3.0")
    with pytest.raises(Refusal, match=rf"containerd_config_version.*/config.toml, line 2: config version {version}"):
        checks.check_versions([ConfigFile("/config.toml", f"\nversion = {version}")], release)


def test_a_trial_that_changes_anything_else_is_refused():
    before, after = (Dump(f"version = 2\n[{CRI}]\nsandbox_image = '{each}'") for each in ("ours", "default"))
    with pytest.raises(Refusal, match=r"other settings changed too: .*sandbox_image"):
        checks.check_trial("/config.toml", before, after, "", Intent(CriSettings({}, "runc", None), []))


@pytest.mark.parametrize("options", [{"name": "runc"}, {"name": "My GPU"}, {"name": ""}, {"binary": "a\nb"}])
def test_bad_options_are_refused_before_the_node_is_asked(options):
    assert converge.converge(pytest.fail, Options(**options), False)["findings"][0]["code"] == "handler_invalid"


def test_a_missing_tomlkit_gets_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr(converge, "HAS_TOMLKIT", False)
    assert "-m pip install 'tomlkit" in converge.converge(pytest.fail, Options(), False)["msg"]

"""The project's own parsers, against a library that writes their format and against noise. All input is invented.

Environment files, list calls and edits of TOML have such tests beside their others.
"""

import json
import tomllib
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import pytest
import tomlkit
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.room import thousandths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import grpc
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.os_release import os_release
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.records import read_record
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.syntax import scalar, statements, strings
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.smi import parse_smi
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.cdi import observe_specs
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.sources import (
    SOURCE_PARTS,
    read_entries,
    render,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.database import Rpm, version_order
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.locks import VersionLocks, ZypperLocks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.scalars import top_level_value
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.text import to_yaml
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
WORDS = st.text("abz019", min_size=1, max_size=4)
AWKWARD = st.text("a1 \t\n\"'\\#=:[]{},.é", max_size=8)
# How editors save a file.
SAVED = st.sampled_from([str, lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n"), str.rstrip])


class Files(Host):
    def __init__(self, root, files) -> None:
        super().__init__(str(root))
        for old in filter(lambda path: path.is_file(), root.rglob("*")):
            old.unlink()
        for path, text in files.items():
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / path[1:]).write_bytes(text.encode())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("node")


def leaves(table, path=()):
    for key, value in table.items():
        yield from leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


TOML_VALUES = AWKWARD | st.booleans() | st.lists(AWKWARD, max_size=2)
TABLES = st.recursive(TOML_VALUES, lambda inner: st.dictionaries(AWKWARD, inner, max_size=3), max_leaves=6)


@seeded
@given(st.dictionaries(AWKWARD, TABLES, max_size=3), st.sampled_from(["\n", "\r\n", " # ] ' \"\n"]))
def test_toml_is_read_as_tomllib_reads_it(document, ending):
    text = tomlkit.dumps(document).replace("\n", ending)
    keys = [each for each in statements(text) if each.kind == "key"]
    found = {each.path: (strings if each.value.startswith("[") else scalar)(each.value) for each in keys}
    assert found == dict(leaves(tomllib.loads(text)))


@seeded
@given(
    st.text("a1 /.-:#'\"\\é", max_size=8).map("/{}".format),
    st.sampled_from([{}, {"default_style": '"'}, {"default_style": "'"}, {"explicit_start": True}, None]),
    st.sampled_from(["\n", "\r\n", "  # data-dir: /comment\n"]),
)
def test_a_top_level_value_is_read_as_yaml_wrote_it(path, style, ending):
    document = {"a": {"data-dir": "/nested"}, "data-dir": path, "data-dirs": "/other"}
    text = json.dumps(document) if style is None else yaml.safe_dump(document, **style).replace("\n", ending)
    assert top_level_value(text, "data-dir") == path


@seeded
@given(st.lists(st.tuples(WORDS, WORDS, st.lists(WORDS, max_size=2), st.booleans()), max_size=3), SAVED)
def test_both_formats_of_apt_sources_give_the_same_entries(root, sources, save):
    lines = "".join(
        f"# deb http://off.example x\ndeb {'[ arch=amd64,arm64 ]' * limited} http://{host}/ {suite} {' '.join(parts)}\n"
        for host, suite, parts, limited in sources
    )
    entries = read_entries(Files(root, {"/etc/apt/sources.list": save(lines)}))
    again = read_entries(Files(root, {f"{SOURCE_PARTS}/a.sources": save("\n".join(map(render, entries)))}))
    meant = [
        (True, f"http://{host}/", suite, tuple(parts), {"architectures": "amd64 arm64"} if limited else {})
        for host, suite, parts, limited in sources
    ]
    assert [each[2:] for each in entries] == [each[2:] for each in again] == meant


@seeded
@given(st.dictionaries(st.sampled_from(["ID", "ID_LIKE", "VERSION_ID"]), WORDS), st.sampled_from(["", "'", '"']), SAVED)
def test_os_release_is_read_however_it_is_quoted_and_saved(root, fields, quote, save):
    text = "".join(f"{name}={quote}{value}{quote} \n#{name}=other\n" for name, value in fields.items())
    assert os_release(Files(root, {"/etc/os-release": save(text)})) == fields


@seeded
@given(st.sets(st.integers(0, 15)), st.sets(WORDS), st.sampled_from([json.dumps, yaml.safe_dump, to_yaml]), SAVED)
def test_a_cdi_spec_is_the_same_in_yaml_and_in_json(root, gpus, libraries, dump, save):
    devices = [{"name": str(gpu), "containerEdits": {"deviceNodes": [{"path": f"/dev/nvidia{gpu}"}]}} for gpu in gpus]
    mounts = [{"hostPath": f"/lib/{name}.so", "containerPath": "/elsewhere"} for name in libraries]
    text = dump({"kind": "nvidia.com/gpu", "devices": devices, "containerEdits": {"mounts": mounts}})
    (spec,) = observe_specs(Files(root, {"/etc/cdi/nvidia.yaml": save(text)}))
    paths = [*(f"/dev/nvidia{gpu}" for gpu in gpus), *(each["hostPath"] for each in mounts)]
    assert (spec.gpus, spec.missing_paths) == (len(gpus), sorted(paths))


@seeded
@given(st.sampled_from([VersionLocks, ZypperLocks]), st.lists(WORDS, min_size=2, max_size=4, unique=True), SAVED)
def test_a_lock_comes_and_goes_without_touching_the_others(root, kind, names, save):
    def after(text):
        return kind(Files(root, {kind(Host(str(root))).path: save(text)}))

    ours, *theirs = (Rpm(f"lib-{name}", "3", "580.95.05-1.el9", "x86_64") for name in names)
    held = after(after(after("").holding(theirs)).holding([ours]))
    freed = after(held.without([ours.base_name]))
    assert (held.holds(ours), freed.holds(ours), all(map(freed.holds, theirs))) == (True, False, True)


@seeded
@given(*[st.lists(st.integers(0, 200), min_size=1, max_size=3)] * 2)
def test_rpm_versions_compare_by_number_and_after_their_candidates(first, second):
    one, other = (".".join(f"{part:02}" for part in parts) for parts in (first, second))
    assert (version_order(one) < version_order(other)) == (first < second)
    assert version_order(f"{one}~rc1") < version_order(one)


@seeded
@given(
    st.integers(0, 4096),
    st.sampled_from([("", 1), ("m", Fraction(1, 1000)), ("k", 1000), ("e3", 1000), ("Mi", 1 << 20), ("Gi", 1 << 30)]),
)
def test_a_quantity_is_counted_exactly(number, unit):
    assert thousandths({"memory": f"{number}{unit[0]}"})["memory"] == number * unit[1] * 1000


@seeded
@given(st.lists(st.integers(0, 255), unique=True), st.lists(AWKWARD, max_size=2), st.randoms(use_true_random=False))
def test_nvidia_smis_gpus_are_found_among_its_complaints(buses, noise, random):
    lines = [*(f"00000000:{bus:02X}:00.0, 580.95.05, NVIDIA A, B" for bus in buses), *noise]
    random.shuffle(lines)
    listed = parse_smi(replace(Completed(0), stdout="\n".join(lines))).gpus
    assert {(gpu.address, gpu.name) for gpu in listed} == {(f"0000:{bus:02x}:00.0", "NVIDIA A, B") for bus in buses}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@seeded
@given(st.lists(st.tuples(st.sampled_from([1, 300]), st.binary(max_size=200) | st.integers(0, 2**64 - 1))), st.binary())
def test_protobuf_fields_are_found_and_noise_is_a_protocol_error(fields, noise):
    message = b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )
    meant = [value for number, value in fields if number == 300 and isinstance(value, bytes)]
    assert grpc.fields(message, 300) == meant
    with suppress(grpc.ProtocolError):
        assert grpc.fields(message + noise, 300)[: len(meant)] == meant


@seeded
@given(st.text("ay1 \t\n\r\"'#:-é\x85\u2028\ufeff\U0001f600\x7f", max_size=8))
def test_text_written_as_yaml_reads_back(text):
    assert yaml.safe_load(to_yaml({text: [text]}).encode()) == {text: [text]}


@seeded
@given(st.lists(st.sampled_from([*'{}[]:,1"', '"version"', "null"]), max_size=8).map("".join), st.booleans())
def test_noise_is_no_record_and_holds_no_value(text, is_deep):
    text = "[" * 100_000 * is_deep + text
    with pytest.raises(Refusal, match=r"record_unreadable. the place"):
        read_record(text, 1, ["step"], "the place")
    assert top_level_value(text, "data-dir") is None

import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.mig import (
    Layout,
    is_defined,
    manager_config,
    resolve_layout,
    supports_mig,
)

H100, A30, T4, RTX_PRO = "2330", "20b7", "1eb8", "2bb5"


@pytest.mark.parametrize(
    ("device", "profiles"),
    [
        (A30, {"1g.6gb": 2, "2g.12gb": 1}),
        ("20b0", {"1g.5gb": 2, "2g.10gb": 1, "3g.20gb": 1}),
        (H100, {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}),
        ("2321", {"1g.12gb": 2, "2g.24gb": 1, "3g.47gb": 1}),
        ("2342", {"1g.12gb": 2, "2g.24gb": 1, "3g.48gb": 1}),
        ("2335", {"1g.18gb": 2, "2g.35gb": 1, "3g.71gb": 1}),
        ("2348", {"1g.18gb": 2, "2g.36gb": 1, "3g.72gb": 1}),
        ("2901", {"1g.23gb": 2, "2g.45gb": 1, "3g.90gb": 1}),
        ("2941", {"1g.23gb": 2, "2g.47gb": 1, "3g.93gb": 1}),
        ("3182", {"1g.34gb": 2, "2g.67gb": 1, "3g.135gb": 1}),
        ("31c2", {"1g.35gb": 2, "2g.70gb": 1, "3g.139gb": 1}),
        (RTX_PRO, {"1g.24gb": 2, "2g.48gb": 1}),
    ],
)
def test_all_balanced_is_upstreams(device, profiles):
    assert resolve_layout(device, None, "all-balanced") == Layout("all-balanced", profiles, True)


@pytest.mark.parametrize(
    ("device", "name", "profiles"),
    [
        (H100, "all-1g.10gb", {"1g.10gb": 7}),
        ("20b0", "all-1g.10gb", {"1g.10gb": 4}),
        (H100, "all-1g.10gb.me", {"1g.10gb+me": 1}),
        (RTX_PRO, "all-1g.24gb-me", {"1g.24gb-me": 4}),
        (T4, "all-disabled", {}),
    ],
)
def test_built_in_names_depend_on_the_card(device, name, profiles):
    assert resolve_layout(device, None, name) == Layout(name, profiles, True)


def test_a_mapping_is_named_after_its_content():
    layout = resolve_layout(H100, 81559, {"3g.40gb": "1", "1g.10gb+me": 1})
    assert layout == Layout("custom-1x1g.10gb.me-1x3g.40gb", {"1g.10gb+me": 1, "3g.40gb": 1}, False)


def test_a_long_name_is_still_a_label_value():
    layout = resolve_layout(RTX_PRO, None, {"1g.24gb+gfx": 1, "1g.24gb+me.all": 1, "1g.24gb-me": 1, "1g.24gb": 1})
    assert re.fullmatch(r"[a-z0-9][\w.-]{0,61}[a-z0-9]", layout.name)


def test_memory_tells_apart_cards_with_one_id():
    assert resolve_layout("2bb3", 48935, "all-1g.24gb").built_in
    assert resolve_layout("2bb3", 73415, "all-1g.36gb") == Layout("custom-2x1g.36gb", {"1g.36gb": 2}, False)


@pytest.mark.parametrize(
    "layout", [{"4g.40gb": 1, "3g.40gb": 1}, {"2g.20gb": 3, "1g.10gb": 1}, {"3g.40gb": 1, "1g.10gb": 4}]
)
def test_full_cards_fit(layout):
    assert resolve_layout(H100, None, layout).profiles == layout


@pytest.mark.parametrize(
    ("device", "layout", "said"),
    [
        (T4, "all-balanced", "mig_card_unsupported"),
        (H100, "mixed", "is a MIG strategy"),
        (H100, "all-1g.5gb", "all-1g.10gb"),
        (H100, {"1g.5gb": 1}, "7 x 1g.10gb"),
        (H100, {"1g.10gb": 10**9}, "do not fit"),
        (H100, {"3g.40gb": 2, "1g.10gb": 1}, "do not fit"),
        (H100, {"4g.40gb": 1, "2g.20gb": 2}, "do not fit"),
        (A30, {"1g.6gb+me": 1, "2g.12gb+me": 1}, "do not fit"),
        (H100, {"1g.10gb": 0}, "whole number"),
        (H100, {"1g.10gb": True}, "whole number"),
        (H100, {}, "all-disabled"),
    ],
)
def test_impossible_layouts_are_refused(device, layout, said):
    with pytest.raises(Refusal, match=said):
        resolve_layout(device, None, layout)


def test_device_ids_in_any_spelling():
    assert all(map(supports_mig, ["20B0", "0x20b0", "10de:20b0"]))
    assert not supports_mig(T4)


def test_the_managers_config_agrees_with_every_built_in_name_and_each_fits():
    for name, entries in manager_config({})["mig-configs"].items():
        for entry in entries:
            for device in entry.get("device-filter", ()):
                assert resolve_layout(device[:6], None, name).profiles == entry["mig-devices"]
                assert resolve_layout(device[:6], None, entry["mig-devices"])


def test_the_managers_config_holds_only_the_given_cards():
    config = manager_config({"custom-2x1g.10gb": {"1g.10gb": 2}}, ["2330", T4])
    filters = {
        each for entries in config["mig-configs"].values() for e in entries for each in e.get("device-filter", ())
    }
    assert filters == {"0x233010DE"}
    assert [is_defined(config, "all-balanced", card) for card in ("2330", "20f1")] == [True, False]
    assert is_defined(config, "custom-2x1g.10gb", "2330")

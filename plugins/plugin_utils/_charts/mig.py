"""The MIG geometry of each card, and the layouts that it allows.

The sizes and built-in names are those of the operator's default MIG config (assets/state-mig-manager).
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.value_tree import get

DISABLED, BALANCED = "all-disabled", "all-balanced"
_LABEL_LENGTH = 63


@dataclass(frozen=True)
class Layout:
    # The value of label nvidia.com/mig.config.
    name: str
    # How many instances of each profile every GPU gets.
    profiles: dict[str, int]
    built_in: bool


@dataclass(frozen=True)
class _Shape:
    compute: int
    # The memory slices that an instance takes, and those at which it may start.
    size: int
    starts: tuple[int, ...]
    variants: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Geometry:
    # Smallest first; the last is the whole card.
    shapes: tuple[_Shape, ...]
    # The counts of all-balanced, shape by shape.
    balanced: tuple[int, ...] = ()


_SEVEN = _Geometry(
    (
        _Shape(1, 1, (0, 1, 2, 3, 4, 5, 6), ("+me",)),
        _Shape(1, 2, (0, 2, 4, 6)),
        _Shape(2, 2, (0, 2, 4)),
        _Shape(3, 4, (0, 4)),
        _Shape(4, 4, (0,)),
        _Shape(7, 8, (0,)),
    ),
    balanced=(2, 0, 1, 1),
)
_FOUR = _Geometry((_Shape(1, 1, (0, 1, 2, 3), ("+me",)), _Shape(2, 2, (0, 2), ("+me",)), _Shape(4, 4, (0,))), (2, 1))
_FOUR_WITH_GRAPHICS = _Geometry(
    (
        _Shape(1, 1, (0, 1, 2, 3), ("+me", "+gfx", "+me.all", "-me")),
        _Shape(2, 2, (0, 2), ("+gfx", "+me.all", "-me")),
        _Shape(4, 4, (0,), ("+gfx",)),
    ),
    balanced=(2, 1),
)
_TWO = _Geometry((_Shape(1, 1, (0, 1)), _Shape(2, 2, (0,))))

# PCI device IDs, geometry, and the memory sizes in GB that are sold under those IDs, the usual one first.
_MODELS = (
    ("20b7", _FOUR, (24,)),  # A30
    ("20b0 20b1 20bd 20f1 20f6", _SEVEN, (40,)),  # A100, A800
    ("20b3", _SEVEN, (64,)),  # A100
    ("20b2 20b5 20f3 20f5 2322 2324 2330 2331", _SEVEN, (80,)),  # A100, A800, H100, H800
    ("2321 2339 233a", _SEVEN, (94,)),  # H100, H100 NVL, H800 NVL
    ("20b6 2329 233d 2342", _SEVEN, (96,)),  # PG506, H20, H100, GH200
    ("232c 2335 233b", _SEVEN, (141,)),  # H20-3e, H200
    ("2348", _SEVEN, (144,)),  # GH200
    ("2901", _SEVEN, (180,)),  # B200
    ("2941", _SEVEN, (186, 189)),  # GB200
    ("3182", _SEVEN, (269,)),  # B300
    ("31c2", _SEVEN, (278,)),  # GB300
    ("2bb1 2bb4 2bb5", _FOUR_WITH_GRAPHICS, (96,)),  # RTX PRO 6000 Blackwell
    ("2bb3", _TWO, (48, 72)),  # RTX PRO 5000 Blackwell
)
_BY_DEVICE = {device: (geometry, sizes) for devices, geometry, sizes in _MODELS for device in devices.split()}


class _Card:
    def __init__(self, geometry: _Geometry, gigabytes: int) -> None:
        self.whole = geometry.shapes[-1]
        # The driver names a profile after its share of the memory, rounded half up.
        names = [
            f"{shape.compute}g.{int(gigabytes * shape.size / self.whole.size + 0.5)}gb" for shape in geometry.shapes
        ]
        self.shapes = {
            name + variant: shape for name, shape in zip(names, geometry.shapes) for variant in ("", *shape.variants)
        }
        self.most = {name: 1 if "+me" in name else len(shape.starts) for name, shape in self.shapes.items()}
        self.layouts = {f"all-{label_form(name)}": {name: count} for name, count in self.most.items()}
        if geometry.balanced:
            self.layouts[BALANCED] = {name: count for name, count in zip(names, geometry.balanced) if count}

    def fits(self, profiles: Mapping[str, int]) -> bool:
        if any(count > self.most[name] for name, count in profiles.items()):
            return False
        # Only one instance can have the media extensions.
        if sum(count for name, count in profiles.items() if "+me" in name) > 1:
            return False
        shapes = [self.shapes[name] for name, count in profiles.items() for __ in range(count)]
        if sum(shape.compute for shape in shapes) > self.whole.compute:
            return False
        return _can_place(sorted(shapes, key=lambda shape: -shape.size), frozenset())


def _can_place(shapes: list[_Shape], taken: frozenset[int]) -> bool:
    if not shapes:
        return True
    spans = (frozenset(range(start, start + shapes[0].size)) for start in shapes[0].starts)
    return any(not span & taken and _can_place(shapes[1:], taken | span) for span in spans)


def label_form(profile: str) -> str:
    """A profile as labels and resource names spell it: they cannot hold a plus."""
    return profile.replace("+", ".")


def supports_mig(device_id: str) -> bool:
    return _device(device_id) in _BY_DEVICE


def resolve_layout(device_id: str, memory_mib: int | None, layout: str | Mapping[str, int]) -> Layout:
    """What `layout` means on this card. `memory_mib` tells apart the cards that share a device ID."""
    device = _device(device_id)
    if layout == DISABLED:
        return Layout(DISABLED, {}, built_in=True)
    if device not in _BY_DEVICE:
        raise codes.MIG_CARD_UNSUPPORTED.refusal(
            f"Card 10de:{device} is not known to support MIG, so it cannot be partitioned.",
            "Set layouts only for A30, A100, Hopper and Blackwell data-centre cards and the RTX PRO 5000 and 6000. "
            "Time-slicing shares any card.",
        )
    geometry, sizes = _BY_DEVICE[device]
    gigabytes = min(sizes, key=lambda size: abs(size * 1024 - memory_mib)) if memory_mib else sizes[0]
    card, title = _Card(geometry, gigabytes), f"10de:{device} ({gigabytes} GB)"
    if isinstance(layout, Mapping):
        return _custom(_checked(card, title, layout))
    name = label_form(str(layout))
    if name not in card.layouts:
        hint = " That is a MIG strategy." if name in ("single", "mixed") else ""
        raise codes.MIG_LAYOUT_IMPOSSIBLE.refusal(
            f"Card {title} has no MIG layout {str(layout)!r}.{hint}",
            f"Use one of {', '.join([DISABLED, *card.layouts])}, or a mapping of profile to count.",
        )
    # MIG configs tell cards apart by device ID alone, so the built-in names describe only the usual size.
    return Layout(name, card.layouts[name], built_in=True) if gigabytes == sizes[0] else _custom(card.layouts[name])


def layout_named(name: str) -> Layout | None:
    """The layout with counts that this label stands for. None for any other label, and for a shortened one."""
    parts = re.findall(r"-(\d+)x(\d+g\.\d+gb)(.*?)(?=-\d+x|$)", name)
    layout = _custom({profile + re.sub(r"^\.", "+", variant): int(count) for count, profile, variant in parts})
    return layout if parts and layout.name == name else None


def manager_config(custom: Mapping[str, Mapping[str, int]], cards: Collection[str] | None = None) -> dict[str, Any]:
    """The MIG manager's config. It replaces the manager's own, so it repeats the built-in names of these cards."""
    configs: dict[str, list[dict[str, Any]]] = {
        DISABLED: [{"devices": "all", "mig-enabled": False}],
        "all-enabled": [_partitioned({})],
    }
    for devices, geometry, sizes in _MODELS:
        if only := [_filter(device) for device in devices.split() if cards is None or device in cards]:
            for name, profiles in _Card(geometry, sizes[0]).layouts.items():
                configs.setdefault(name, []).append({"device-filter": only, **_partitioned(profiles)})
    configs.update({name: [_partitioned(profiles)] for name, profiles in custom.items()})
    return {"version": "v1", "mig-configs": configs}


def is_defined(config: Mapping[str, Any] | None, name: str, device_id: str) -> bool:
    """Whether a manager with this config knows the layout for the card."""
    layouts = get(config, "mig-configs")
    entries = layouts.get(name) if isinstance(layouts, dict) else None
    filters = [get(entry, "device-filter") for entry in entries] if isinstance(entries, list) else []
    return any(not each or _filter(device_id).lower() in str(each).lower() for each in filters)


def _filter(device_id: str) -> str:
    return f"0x{_device(device_id).upper()}10DE"


def _partitioned(profiles: Mapping[str, int]) -> dict[str, Any]:
    return {"devices": "all", "mig-enabled": True, "mig-devices": dict(profiles)}


def _checked(card: _Card, title: str, layout: Mapping[str, int]) -> dict[str, int]:
    spellings = {label_form(name): name for name in card.shapes}
    possible = ", ".join(f"{count} x {name}" for name, count in card.most.items())
    remedy = f"The card has {card.whole.compute} compute slices, and holds at most one of: {possible}; or a mix."
    profiles: dict[str, int] = {}
    for typed, count in layout.items():
        name = spellings.get(label_form(str(typed)))
        if name is None:
            raise codes.MIG_LAYOUT_IMPOSSIBLE.refusal(f"Card {title} has no MIG profile {str(typed)!r}.", remedy)
        if not str(count).isdecimal() or int(count) < 1:
            raise codes.MIG_LAYOUT_IMPOSSIBLE.refusal(f"The count of {name} is not a whole number above 0.", remedy)
        profiles[name] = profiles.get(name, 0) + int(count)
    if not profiles:
        raise codes.MIG_LAYOUT_IMPOSSIBLE.refusal("The MIG layout is empty.", f"Use {DISABLED} to switch MIG off.")
    if not card.fits(profiles):
        asked = " and ".join(f"{count} x {name}" for name, count in profiles.items())
        raise codes.MIG_LAYOUT_IMPOSSIBLE.refusal(f"{asked} do not fit on card {title}.", remedy)
    return profiles


def _custom(profiles: Mapping[str, int]) -> Layout:
    ordered = dict(sorted(profiles.items()))
    name = "-".join(["custom", *(f"{count}x{label_form(profile)}" for profile, count in ordered.items())])
    if len(name) > _LABEL_LENGTH:
        name = f"custom-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return Layout(name, ordered, built_in=False)


def _device(device_id: str) -> str:
    return device_id.lower().removeprefix("10de:").removeprefix("0x")

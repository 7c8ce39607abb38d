"""MIG: each node's layout, and the strategy that they need together."""

from __future__ import annotations

import re
from dataclasses import replace

from ...module_utils._cluster.marks import DEPLOY
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.findings import Refusal
from ...module_utils._common.value_tree import get
from .._charts.cards import device_named
from .._charts.mig import BALANCED, Layout, layout_named, resolve_layout, supports_mig
from .._charts.wanted import DEVICE_PLUGIN, OPERATOR, Wanted
from .._settings.handoff import StackSettings
from .member import Placed, hosts_of

CONFIG = "nvidia.com/mig.config"
STATE = "nvidia.com/mig.config.state"
PRODUCT = "nvidia.com/gpu.product"
KEEP = "keep"
DISABLED = "all-disabled"
MANAGER = "nvidia-mig-manager"
_RESOURCE = "nvidia.com/mig-"


def is_hand_made(placed: Placed) -> bool:
    """The operator labels a node all-disabled unasked, and that undoes partitions whenever its MIG manager starts."""
    details, unpartitioned = placed.member.details, placed.node.labels.get(CONFIG, DISABLED) == DISABLED
    return details is not None and details.uses_mig and unpartitioned and not placed.member.left_out_of_service


def resolve_layouts(fleet: list[Placed], desired: StackSettings, allocator: str) -> dict[str, Layout]:
    """By host."""
    has_manager = (desired.stack, allocator) == (OPERATOR, DEVICE_PLUGIN)
    requesting = [
        placed for placed in fleet if placed.member.mig_layout not in (None, KEEP) and placed.member.runs_containers
    ]
    if requesting and not has_manager:
        raise node_codes.SETTING_INVALID.refusal(
            f"{hosts_of(requesting)} has a MIG layout, but only the operator with its device plugin partitions cards.",
            "Use that stack, or partition the cards yourself and unset operator_handoff_mig_layout.",
        )
    at_risk = [placed for placed in fleet if is_hand_made(placed) and placed.member.mig_layout is None]
    if at_risk and has_manager:
        raise codes.MIG_UNMANAGED.refusal(
            f"{hosts_of(at_risk)} has hand-made MIG partitions, which the operator's MIG manager would undo.",
            "Set operator_handoff_mig_layout for it: keep, the layout to have, or all-disabled.",
        )
    return {placed.host: _layout_of(placed) for placed in requesting}


def _layout_of(placed: Placed) -> Layout:
    member = placed.member
    memory = member.details.gpus[0].memory_mib if member.details and member.details.gpus else None
    try:
        layouts = [resolve_layout(device, memory, member.mig_layout) for device in member.device_ids]
    except Refusal as refusal:
        raise Refusal(*(replace(each, message=f"{placed.host}: {each.message}") for each in refusal.findings)) from None
    if any(layout != layouts[0] for layout in layouts):
        raise node_codes.SETTING_INVALID.refusal(
            f"{placed.host} has unlike cards, on which that MIG layout differs.",
            "Give profiles with counts that fit all.",
        )
    return layouts[0]


def profiles_by_host(fleet: list[Placed], layouts: dict[str, Layout]) -> dict[str, set[str]]:
    """What each node will have, whether from its layout or as it is."""
    return {
        placed.host: set(layouts[placed.host].profiles)
        if placed.host in layouts
        else set(placed.member.details.mig_instances if placed.member.details else ())
        for placed in fleet
    }


def layouts_to_keep(unread: list[KubeNode], desired: StackSettings, allocator: str) -> list[Layout]:
    """Those with counts that Nodes outside the run are labelled with."""
    if (desired.stack, allocator) != (OPERATOR, DEVICE_PLUGIN) or _has_own_config(desired):
        return []
    layouts = []
    for node in unread:
        name = managed_layout(node)
        if layout := layout_named(name):
            layouts.append(layout)
        elif not name.startswith("all-"):
            raise codes.MIG_UNMANAGED.refusal(
                f"Node {node.name}, which this run has not read, is partitioned as {name}. "
                "The new values would no longer define that.",
                "Run on all GPU hosts at once.",
            )
    return layouts


def profiles_by_node(unread: list[KubeNode]) -> dict[str, set[str]]:
    """As far as labels and resources tell. The strategy and the sharing configs must go on serving them."""
    profiles = {}
    for node in unread:
        offered = (name.removesuffix(".shared") for name, count in node.allocatable.items() if count)
        names = {name.removeprefix(_RESOURCE) for name in offered if name.startswith(_RESOURCE)}
        label = managed_layout(node)
        if layout := layout_named(label):
            names = set(layout.profiles)
        elif re.match(r"all-\d", label):
            names = {label.removeprefix("all-")}
        elif label == BALANCED and not names and (card := card_of(node)) and supports_mig(card):
            names = set(resolve_layout(card, None, label).profiles)
        profiles[f"Node {node.name}"] = names
    return profiles


def card_of(node: KubeNode) -> str | None:
    """Its device ID, as far as GPU Feature Discovery's label tells."""
    return device_named(node.labels.get(PRODUCT, ""))


def lacks_card(node: KubeNode) -> bool:
    """Whether it has a layout that differs from card to card, and does not say which card it has."""
    layout = managed_layout(node)
    return layout != DISABLED and layout_named(layout) is None and card_of(node) is None


def cards_in_use(fleet: list[Placed], unread: list[KubeNode]) -> tuple[str, ...] | None:
    """None where a Node outside the run may need any."""
    if any(map(lacks_card, unread)):
        return None
    read = (device for placed in fleet for device in placed.member.device_ids)
    return tuple(sorted({*read, *filter(None, map(card_of, unread))}))


def labelled_layouts(fleet: list[Placed], layouts: dict[str, Layout], unread: list[KubeNode]) -> dict[str, str]:
    """Those that the MIG manager will look up, each with one of its Nodes."""
    staying = [placed.node for placed in fleet if placed.host not in layouts and placed.member.mig_layout != KEEP]
    return {
        **{
            node.labels[CONFIG]: node.name
            for node in (*unread, *staying)
            if CONFIG in node.labels and node.labels.get(f"{DEPLOY}mig-manager") != "false"
        },
        **{layouts[placed.host].name: placed.node.name for placed in fleet if placed.host in layouts},
    }


def _has_own_config(desired: StackSettings) -> bool:
    return any(get(desired.values, f"migManager.config.{key}") for key in ("name", "data"))


def managed_layout(node: KubeNode) -> str:
    return DISABLED if node.labels.get(f"{DEPLOY}mig-manager") == "false" else node.labels.get(CONFIG, DISABLED)


def partly_partitioned(fleet: list[Placed], layouts: dict[str, Layout]) -> list[str]:
    modes = {
        placed.host: placed.member.details.gpus
        for placed in fleet
        if placed.member.details and placed.host not in layouts
    }
    return [host for host, gpus in modes.items() if len({gpu.mig_mode for gpu in gpus}) > 1]


def refuse_orphaned_layouts(fleet: list[Placed], wanted: Wanted, desired: StackSettings) -> None:
    """A label whose layout left the config makes the manager fail, and the next reboot then loses the instances."""
    if wanted.stack != OPERATOR or _has_own_config(desired):
        return
    for placed in fleet:
        name = placed.node.labels.get(CONFIG, DISABLED)
        if placed.member.mig_layout is None and not name.startswith("all-") and name not in wanted.mig_layouts:
            raise codes.MIG_UNMANAGED.refusal(
                f"{placed.host} is partitioned as {name}, which the new values would no longer define.",
                "Set operator_handoff_mig_layout for it: that layout, another one, or keep.",
            )


def choose_strategy(
    profiles: dict[str, set[str]], uneven: list[str], cluster: Cluster, desired: StackSettings
) -> str | None:
    """The strategy names the resources that workloads ask for, so one in use is not changed unasked."""
    installed = cluster.policy.mig_strategy if cluster.policy else None
    several = [host for host, names in profiles.items() if len(names) > 1 or host in uneven]
    in_use = any(node.labels.get(CONFIG, DISABLED) != DISABLED for node in cluster.nodes)
    in_values = get(desired.values, "mig.strategy" if desired.stack == OPERATOR else "migStrategy")
    if not desired.mig_strategy and (in_values == "mixed" or (in_values == "single" and not several)):
        return str(in_values) if several or any(profiles.values()) else None
    if several and (desired.mig_strategy or (installed if in_use else None)) == "single":
        raise node_codes.SETTING_INVALID.refusal(
            f"The MIG strategy is single, but {', '.join(several)} has several profiles, or whole cards beside them.",
            "Set operator_handoff_mig_strategy=mixed, which renames the MIG resources, or give each node one profile.",
        )
    if desired.mig_strategy or several or installed == "mixed":
        return desired.mig_strategy or "mixed"
    return "single" if any(profiles.values()) else None

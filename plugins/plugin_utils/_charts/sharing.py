"""The device plugin's configs for time-slicing and MPS, which the operator and the standalone chart both take."""

from __future__ import annotations

from typing import Any

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.redact import redact
from ...module_utils._common.value_tree import Values, get
from .builder import ValuesBuilder
from .config_maps import check_plugin_configs_exist
from .mig import label_form
from .plugin_configs import config_paths, parse_config, plugin_configs
from .text import to_yaml
from .wanted import Sharing, Wanted

UNSHARED = "unshared"
_SECTIONS = {"time_slicing": "timeSlicing", "mps": "mps"}


def derive_sharing(builder: ValuesBuilder) -> None:
    """A default config of the user's stays the default, and ours repeat all of it but its sharing."""
    section, configs_path = config_paths(builder.wanted.stack)
    own = plugin_configs(builder.wanted.stack, builder.user)
    base = {"version": "v1", **{key: item for key, item in own.parsed(own.default).items() if key != "sharing"}}
    builder.set(f"{configs_path}.{UNSHARED}", to_yaml(base))
    if not own.named_default and isinstance(given := get(builder.user, section), dict):
        given.pop("default", None)  # An empty one names none, and must not replace the one below.
    if own.default in own.texts:
        builder.set(f"{section}.default", own.default)
    else:
        builder.fix(f"{section}.default", UNSHARED, "a node that is not labelled for sharing must share nothing")
    for sharing in builder.wanted.sharing:
        if sharing.kind in _SECTIONS:
            config = to_yaml({**base, "sharing": _sharing(sharing, builder.wanted)})
            builder.fix(f"{configs_path}.{sharing.name}", config, "nodes are labelled with that config")
        else:
            builder.refuse(
                codes.SHARING_UNSUPPORTED, f"{sharing.kind!r} is no way to share a GPU.", "Use time_slicing or mps."
            )


def check_sharing(builder: ValuesBuilder, values: Values, mig_strategy: Any) -> None:
    """Check every config, users' own too. `mig_strategy` is the one in the plugin's environment, if any."""
    check_plugin_configs_exist(builder, values)
    for name, text in plugin_configs(builder.wanted.stack, values).texts.items():
        title = f"Device plugin config {redact(name)}"
        config = parse_config(text)
        if config is None:
            builder.refuse(
                codes.VALUES_INVALID, f"{title} is not a YAML mapping inside a text.", "Write it as a `|` block."
            )
            continue
        if mig_strategy and get(config, "flags.migStrategy", mig_strategy) != mig_strategy:
            (builder.refuse if builder.wanted.mig_profiles else builder.warn)(
                codes.VALUES_KEY_IGNORED,
                f"{title} sets flags.migStrategy, which the release's own MIG strategy outranks.",
                "Remove it, and set one strategy for the cluster.",
            )
        if get(config, "sharing.mps") and (
            mig_strategy == "mixed" or builder.wanted.mig_strategy not in (None, "none")
        ):
            builder.refuse(
                codes.SHARING_UNSUPPORTED,
                f"{title} uses MPS, which the device plugin does not support together with MIG.",
                "Use time-slicing, which can share MIG instances too.",
            )
        for section in _SECTIONS.values():
            _check_resources(builder, title, get(config, f"sharing.{section}.resources"))


def _sharing(sharing: Sharing, wanted: Wanted) -> Values:
    names = ["nvidia.com/gpu"]
    if wanted.mig_strategy == "mixed":
        names += sorted({f"nvidia.com/mig-{label_form(profile)}" for profile in wanted.mig_profiles})
    resources = [{"name": name, "replicas": sharing.replicas} for name in names]
    return {_SECTIONS[sharing.kind]: {"resources": resources}}


def _check_resources(builder: ValuesBuilder, title: str, resources: Any) -> None:
    for resource in resources if isinstance(resources, list) else ():
        replicas = get(resource, "replicas")
        if not isinstance(replicas, int) or replicas < 2:
            builder.refuse(
                codes.SHARING_UNSUPPORTED,
                f"{title} asks for fewer than 2 replicas, and the plugin would not start.",
                "Ask for 2 or more, or for no sharing.",
            )
        if get(resource, "rename") or get(resource, "devices", "all") != "all":
            builder.refuse(
                codes.VALUES_KEY_IGNORED,
                f"{title} sets `rename` or `devices` on a resource, which the plugin ignores.",
                "Use renameByDefault, and choose by node instead of by device.",
            )


def derive_gfd(builder: ValuesBuilder) -> None:
    """The MIG manager and the MPS daemon go only to nodes that GFD has labelled."""
    wanted = builder.wanted
    own = plugin_configs(wanted.stack, builder.user)
    uses_mps = any(each.kind == "mps" for each in wanted.sharing) or any(
        get(own.parsed(name), "sharing.mps") for name in own.texts
    )
    is_needed = wanted.mig_profiles or wanted.mig_layouts or uses_mps
    if wanted.containers and (is_needed or not wanted.gfd):
        builder.switch("gfd.enabled", wanted.gfd, "GFD")
    else:
        builder.set("gfd.enabled", wanted.gfd)

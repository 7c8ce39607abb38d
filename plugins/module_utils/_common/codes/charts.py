"""Findings about Helm charts and their values."""

from __future__ import annotations

from ..findings import Code

CHART_VERSION_UNSUPPORTED = Code("chart_version_unsupported", "error", "The chart version is not a supported one.")
CHART_VERSION_UNLISTED = Code(
    "chart_version_unlisted", "warning", "The chart is newer than the tested ones, and is used all the same."
)
IMAGES_LEFT_OUT = Code(
    "images_left_out", "warning", "The list of images lacks those whose tags only an untested chart has."
)
CHART_UPGRADE_UNSAFE = Code("chart_upgrade_unsafe", "error", "The installed release cannot move there in one step.")
CHART_UPGRADE_UNTESTED = Code("chart_upgrade_untested", "warning", "A downgrade, or a release of unknown version.")
CHART_FEATURE_MISSING = Code("chart_feature_missing", "error", "This stack or chart version cannot do what is asked.")
CHART_SOURCE_UNUSABLE = Code("chart_source_unusable", "error", "Flux or Argo CD could not fetch the chart from there.")
VALUES_INVALID = Code("values_invalid", "error", "A chart value has the wrong type or form.")
VALUES_KEY_UNKNOWN = Code("values_key_unknown", "error", "This chart version has no such key.")
VALUES_KEY_IGNORED = Code(
    "values_key_ignored", "warning", "A setting has no effect. An error if pods would get other GPUs than it asks for."
)
VALUES_OVERRIDDEN = Code("values_overridden", "warning", "A variable or a value gives way to another.")
VALUES_NOT_APPLIED = Code("values_not_applied", "warning", "A migration leaves some of your values to handoff.")
VALUES_CONFIG_MISSING = Code(
    "values_config_missing", "error", "The values or a Node's label name a ConfigMap or a config that would not exist."
)
VALUES_COMPONENT_DOUBLED = Code(
    "values_component_doubled", "error", "The values add a second driver, toolkit, NFD, GFD or allocator."
)
VALUES_COMPONENT_NEEDED = Code("values_component_needed", "error", "The values switch off what nodes depend on.")
VALUES_CONFLICT = Code("values_conflict", "error", "The values contradict what was derived from the nodes.")
VALUES_VALIDATOR_PINNED = Code(
    "values_validator_pinned", "error", "The validator's image is pinned apart from the operator's."
)
VALUES_TOOLKIT_PATH = Code(
    "values_toolkit_path", "error", "The operator's toolkit is aimed at a template, or not at the live runtime."
)
VALUES_DRIVER_VERSION = Code("values_driver_version", "error", "The operator's driver has no usable image.")
VALUES_HOLD_SECRET = Code("values_hold_secret", "error", "A password, token or Secret would be written to a file.")
SHARING_UNSUPPORTED = Code("sharing_unsupported", "error", "The device plugin would reject the sharing config.")
MIG_CARD_UNSUPPORTED = Code("mig_card_unsupported", "error", "The card is not known to support MIG.")
MIG_LAYOUT_IMPOSSIBLE = Code("mig_layout_impossible", "error", "The card or the MIG strategy does not allow a layout.")
OBJECTS_LEFT_OUT = Code("objects_left_out", "warning", "The files for Flux or Argo CD do not bring `objects.yaml`.")
ALERTS_WITHOUT_DATA = Code("alerts_without_data", "warning", "Alerts are on, but the release has no exporter.")

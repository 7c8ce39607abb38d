"""Where the kernel loads only signed modules, DKMS needs a key that is already enrolled."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes import signing as codes
from ...module_utils._driver.signing import DKMS_SETTINGS, ENROLLED, SigningKey
from .builder import PlanBuilder
from .driver_guard import HEADER
from .systems import packaging_of

KEY_SETTINGS = f"{DKMS_SETTINGS}.d/gpufleet.conf"


def builds_module(packages: Iterable[str]) -> bool:
    return any("nvidia" in name and "dkms" in name and "no-dkms" not in name for name in packages)


def wanted_key(builder: PlanBuilder) -> SigningKey | None:
    """The key that the variables name, else DKMS's own. None where the kernel takes unsigned modules."""
    desired, present, system = builder.settings.host_driver, builder.node.driver.dkms_key, builder.node.system
    if bool(desired.signing_key) != bool(desired.signing_certificate):
        raise node_codes.SETTING_INVALID.refusal(
            "Only one of host_driver_signing_key and host_driver_signing_certificate is set.",
            "Set both variables, or neither.",
        )
    if present is None or not (desired.signing_key and desired.signing_certificate):
        return present
    if (desired.signing_key, desired.signing_certificate, ENROLLED) == (
        present.key,
        present.certificate,
        present.state,
    ):
        return present
    given = builder.client.signing_key(desired.signing_key, desired.signing_certificate)
    if given != present and (system.os_id, system.os_version) == ("ubuntu", "22.04") and desired.source != "nvidia":
        raise codes.SIGNING_KEY_INVALID.refusal(
            "The DKMS of Ubuntu 22.04 cannot be given another key.",
            f"Copy the pair to {present.key} and {present.certificate}, and unset the variables.",
        )
    return given


def key_file(builder: PlanBuilder, key: SigningKey | None) -> dict[str, str | None]:
    """DKMS changes keys only to one that is enrolled."""
    if key is None or key == builder.node.driver.dkms_key or key.state != ENROLLED:
        return {}
    return {KEY_SETTINGS: f'{HEADER}mok_signing_key="{key.key}"\nmok_certificate="{key.certificate}"\n'}


def require_signed(builder: PlanBuilder, key: SigningKey | None, packages: Collection[str]) -> None:
    """For a driver that is still to be chosen, so that the distribution's signed modules may serve instead."""
    if _lacks_key(key, packages):
        require_enrolled(key, packages, packaging_of(builder.node).signed_modules(builder))


def require_enrolled(key: SigningKey | None, packages: Collection[str], without_key: str = "") -> None:
    """For a driver of these packages whose module has yet to be made. `without_key` is a remedy that needs none."""
    if key is None or not _lacks_key(key, packages):
        return
    first = f"{without_key} To use DKMS instead, enrol its key. " if without_key else ""
    raise codes.SIGNING_KEY_UNENROLLED.refusal(
        "The kernel loads only signed modules, as under Secure Boot. This driver is built by DKMS, "
        f"whose key {key.certificate} is {key.state}.",
        f"{first}{key.enrolment_steps} Or run gpufleet.nvidia.site with an enrolled pair in host_driver_signing_key "
        "and host_driver_signing_certificate.",
    )


def _lacks_key(key: SigningKey | None, packages: Collection[str]) -> bool:
    return key is not None and key.state != ENROLLED and builds_module(packages)

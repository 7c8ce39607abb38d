"""Images: a private registry, pull secrets and digests for all of them, and the list of those in use."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.redact import redact
from ...module_utils._common.value_tree import Values, get, put
from .builder import ValuesBuilder
from .catalogue import is_listed
from .defaults import NFD_KEY, NFD_REPOSITORY, STANDALONE_REPOSITORY, nfd_tag
from .driver import os_tag, os_tags, uses_objects
from .wanted import OPERATOR

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_REGISTRY = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*/?")
# The operator adds the node's OS to these tags, unless they hold a digest.
_PER_OS = ("driver", "gds", "gdrcopy", "vgpuManager")
# Users build this image, so the chart has only its name.
_USER_BUILT = {"vgpuManager": "vgpu-manager:"}
# Init containers, which use the pull secrets of their pod.
_INIT_CONTAINERS = ("driver.manager", "vfioManager.driverManager", "vgpuManager.driverManager")


def derive_images(builder: ValuesBuilder) -> None:
    registry, secrets = builder.wanted.registry, builder.wanted.pull_secrets
    if registry and not _REGISTRY.fullmatch(registry):
        builder.refuse(
            codes.VALUES_INVALID,
            "The private registry is not a host with an optional port and path.",
            "Write it as registry.example.com:5000/mirror, with no scheme. Credentials go into a pull secret.",
        )
        registry = None
    for section, reference in builder.images.items():
        if registry:
            builder.ask(f"{section}.repository", _moved(reference.rpartition("/")[0], registry), "registry")
        if secrets and section not in _INIT_CONTAINERS:
            builder.ask(f"{section}.imagePullSecrets", secrets, "pull_secrets")
    for prefix, (repository, __) in _plain_charts(builder).items():
        if registry:
            builder.ask(f"{prefix}image.repository", _moved(repository, registry), "registry")
        if secrets:
            builder.ask(f"{prefix}imagePullSecrets", [{"name": name} for name in secrets], "pull_secrets")


def pin_digests(builder: ValuesBuilder, values: Values) -> None:
    """Pin the merged values, so that a tag of the user's does not silently drop a pin.

    Pins are written tag@digest: several templates put a colon before whatever they are given.
    """
    digests = builder.wanted.digests
    _check_digests(builder, values)
    tags = {f"{prefix}image.tag": (_name(image), tag) for prefix, (image, tag) in _plain_charts(builder).items()}
    for section, reference in builder.images.items():
        name, __, tag = _name(reference).partition(":")
        if section not in _PER_OS:
            tags[f"{section}.version"] = (name, tag)
        elif section != "driver" and name in digests:
            put(values, f"{section}.version", str(digests[name]))
    for path, (name, default) in tags.items():
        tag = str(get(values, path) or default)
        if name in digests and "sha256:" not in tag:
            put(values, path, f"{tag}@{digests[name]}")
    if not uses_objects(builder):
        for tag in os_tags(builder):
            if _driver_digest(builder, tag):
                put(values, "driver.version", driver_version(builder, values, tag))


def section_image(builder: ValuesBuilder, values: Values, section: str) -> dict[str, str]:
    """The repository, image and version that a section of the operator's values ends up with."""
    path, __, tag = builder.images.get(section, _USER_BUILT.get(section, "")).rpartition(":")
    repository, __, image = path.rpartition("/")
    defaults = {"repository": repository, "image": image, "version": tag}
    return {key: str(get(values, f"{section}.{key}") or default) for key, default in defaults.items()}


def driver_version(builder: ValuesBuilder, values: Values, tag: str) -> str:
    """The driver's `version` for the OS with this tag."""
    version = section_image(builder, values, "driver")["version"]
    return version if "sha256:" in version else _driver_digest(builder, tag) or version


def list_images(builder: ValuesBuilder, values: Values) -> list[tuple[str, str]]:
    images, unknown = set(), unknown_tags(builder, values)
    for prefix, (upstream, default) in _plain_charts(builder).items():
        if not prefix or get(values, "nfd.enabled"):
            pulled = get(values, f"{prefix}image.repository", upstream)
            origin = pulled if get(builder.user, f"{prefix}image.repository") else upstream
            tag = get(values, f"{prefix}image.tag") or default
            images.add((f"{origin}:{tag}", f"{pulled}:{tag}"))
    if builder.wanted.stack == OPERATOR:
        for section in set(_deployed(builder, values)) - set(unknown):
            images.update(_section_references(builder, values, section))
    return sorted(images)


def unknown_tags(builder: ValuesBuilder, values: Values) -> list[str]:
    """The sections whose tag is up to a chart that the tables lack, and has not been found out."""
    if builder.wanted.stack != OPERATOR or is_listed(OPERATOR, builder.chart_version):
        return []
    # An NVIDIADriver of ours spells out its tags.
    ours = ("driver", "driver.manager", "gds", "gdrcopy") if uses_objects(builder) else ()
    return [
        section
        for section in _deployed(builder, values)
        if section in builder.images
        and section not in (*ours, *builder.wanted.chart_images)
        and not (get(values, f"{section}.version") or builder.images[section].endswith(f":{builder.chart_version}"))
    ]


def _plain_charts(builder: ValuesBuilder) -> dict[str, tuple[str, str]]:
    """The charts and subcharts with one `image`: the prefix of their values, and their repository and tag."""
    stack, charts = builder.wanted.stack, {}
    if stack in STANDALONE_REPOSITORY:
        charts[""] = (STANDALONE_REPOSITORY[stack], f"v{builder.chart_version}")
    if stack in NFD_KEY:
        charts[f"{NFD_KEY[stack]}."] = (NFD_REPOSITORY, nfd_tag(stack, builder.version))
    return charts


def _name(reference: str) -> str:
    return reference.rpartition("/")[2]


def _moved(repository: str, registry: str) -> str:
    return f"{registry.rstrip('/')}/{repository.partition('/')[2]}"


def _driver_digest(builder: ValuesBuilder, tag: str) -> str:
    digests = builder.wanted.digests
    return str(digests.get(f"driver-{tag}") or digests.get("driver") or "")


def _check_digests(builder: ValuesBuilder, values: Values) -> None:
    sections, systems = builder.images, os_tags(builder)
    per_os = {_name(sections[section]).partition(":")[0] for section in _PER_OS if section in sections}
    references = [*sections.values(), *(repository for repository, __ in _plain_charts(builder).values())]
    drivers = {f"driver-{tag}" for tag in systems}
    names = {_name(reference).partition(":")[0] for reference in references} | drivers
    for name, digest in builder.wanted.digests.items():
        if name not in names:
            problem = f"{builder.title} has no image {redact(name)}.", f"Pin any of {', '.join(sorted(names))}."
        elif not _DIGEST.fullmatch(str(digest)):
            problem = f"The digest of {name} is malformed.", "Write sha256: and 64 hexadecimal digits."
        elif name in per_os and len(systems) > 1:
            problem = (
                f"{name} has an image for each OS.",
                f"Only the driver can be pinned: {', '.join(sorted(drivers))}.",
            )
        elif name in {"driver", *drivers} and get(values, "driver.usePrecompiled"):
            problem = "A precompiled driver has an image for each kernel, and takes no digest.", "Remove the pin."
        else:
            continue
        builder.refuse(codes.VALUES_INVALID, *problem)


def _deployed(builder: ValuesBuilder, values: Values) -> Iterator[str]:
    """The sections whose pods the operator runs (controllers/state_manager.go)."""

    def enabled(**defaults: bool) -> list[str]:
        return [section for section, default in defaults.items() if get(values, f"{section}.enabled", default)]

    yield from ("operator", "validator", *enabled(dcgm=False, dcgmExporter=True))
    if enabled(driver=True):
        yield from ("driver", "driver.manager", *enabled(gds=False, gdrcopy=False))
    if builder.gpu_cluster:
        yield "draDriver"
        return
    yield from enabled(toolkit=True, devicePlugin=True, gfd=True, migManager=True, nodeStatusExporter=False)
    if get(values, "platform.openshift"):
        yield "operator.initContainer"
    if not enabled(sandboxWorkloads=False):
        return
    for section in enabled(vfioManager=True, vgpuManager=False):
        yield from (section, f"{section}.driverManager")
    yield from enabled(vgpuDeviceManager=True, kataManager=False)
    if get(values, "sandboxWorkloads.mode") == "kata":
        yield from enabled(kataSandboxDevicePlugin=True, ccManager=True)
    else:
        yield from enabled(sandboxDevicePlugin=True)
        if builder.version < (26, 3):
            yield from enabled(ccManager=False)


def _section_references(builder: ValuesBuilder, values: Values, section: str) -> Iterator[tuple[str, str]]:
    image = section_image(builder, values, section)
    # Some sections have no image until users name one.
    if not all(image.values()):
        return
    # An image that users name themselves has no known origin.
    is_users = get(builder.user, f"{section}.repository") or get(builder.user, f"{section}.image")
    origin = image if is_users else section_image(builder, {}, section)
    for tag in _tags(builder, values, section, image["version"]):
        suffix = f"@{tag}" if tag.startswith("sha256:") else f":{tag}"
        yield f"{origin['repository']}/{origin['image']}{suffix}", f"{image['repository']}/{image['image']}{suffix}"


def _tags(builder: ValuesBuilder, values: Values, section: str, version: str) -> Iterator[str]:
    driver = builder.wanted.driver
    if section not in _PER_OS or driver is None:
        yield version
    elif section == "driver" and get(values, "driver.usePrecompiled"):
        for kernel, name, release in driver.kernels:
            yield f"{version}-{kernel}-{os_tag((name, release), builder.version)}"
    else:
        for tag in os_tags(builder):
            chosen = driver_version(builder, values, tag) if section == "driver" else version
            yield chosen if "sha256:" in chosen else f"{chosen}-{tag}"

"""Whether the host gets its system's packages another way than a container image of that system would."""

from __future__ import annotations

import os
import re

from .._common.host import Host
from .._packages.apt.sources import location, read_entries
from .._packages.rpm.repositories import enabled_in

_PUBLIC = re.compile(
    r"(?:[\w-]+\.)*(?:(?:archive|security|ports)\.ubuntu\.com|debian\.org"
    r"|rockylinux\.org|almalinux\.org|centos\.org|redhat\.com|oracle\.com|opensuse\.org|suse\.com)(?:[:/]|$)"
)
_PROXY_SETTINGS = {
    "/etc/dnf/dnf.conf": r"(?m)^proxy\s*=[ \t]*[^_\s]",
    "/etc/sysconfig/proxy": r'(?m)^PROXY_ENABLED="?yes',
}
_APT_PROXY = re.compile(r'(?im)^Acquire::https?::Proxy\S* "(?!DIRECT"|false"|")')


def package_detour(host: Host) -> str | None:
    """In words, and without its address, which may hold a password."""
    if (
        any(os.environ.get(name) for name in ("http_proxy", "https_proxy"))
        or _APT_PROXY.search(host.run(["apt-config", "dump"]).stdout)
        or any(re.search(pattern, host.read(file) or "") for file, pattern in _PROXY_SETTINGS.items())
    ):
        return "a proxy"
    addresses = [entry.uri for entry in read_entries(host)]
    for file in host.glob("/etc/apt/mirrors/*"):
        addresses += (host.read(file) or "").split()
    for file in (*host.glob("/etc/yum.repos.d/*.repo"), *host.glob("/etc/zypp/repos.d/*.repo")):
        sections = enabled_in(host, file).values()
        addresses += [each.get(key, "") for each in sections for key in ("baseurl", "mirrorlist", "metalink")]
    return None if any(_PUBLIC.match(location(address)) for address in addresses) else "a mirror"

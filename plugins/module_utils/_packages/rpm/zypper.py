"""zypper, through its XML output."""

from __future__ import annotations

import http.client
import os
import re
import tempfile
import urllib.request
from collections.abc import Collection, Sequence
from pathlib import Path
from xml.etree import ElementTree

from ..._common.host import Completed
from ..._common.redact import redact
from ..managers import ZYPPER
from ..preview import Change, Simulation
from .database import Rpm, installed_rpms, parse_rpms, split_request
from .locks import ZypperLocks
from .tool import HOUR, Tool

_AUTOMATIC = "/var/lib/zypp/AutoInstalled"
_INSTALL = ("install", "--no-recommends", "--oldpackage", "--auto-agree-with-licenses")
_VERBS = {
    "install": (*_INSTALL, "--no-force-resolution"),
    "update": (*_INSTALL, "--no-force-resolution"),
    # The toolkit's files have no signature of their own. Its repository's was checked when they were fetched.
    "replace": (*_INSTALL, "--force-resolution", "--allow-vendor-change", "--allow-unsigned-rpm"),
    "remove": ("remove", "--no-clean-deps"),
}
# These say that a reboot or a restart is due, or that somebody's dead repository was skipped.
_NOTICES = (102, 103, 106)


class Zypper(Tool):
    name = ZYPPER
    repository_directory = "/etc/zypp/repos.d"
    state = ("/etc/zypp", "/etc/products.d", "/etc/os-release")
    cache = "/var/cache/zypp"

    def refresh(self) -> str:
        refreshed = self._zypper("refresh")
        return "" if refreshed.ok else self.complaints(refreshed)

    def fault_of(self, repositories: Sequence[str]) -> str:
        refreshed = self._zypper("refresh", "--force", *repositories)
        return "" if refreshed.ok else self.complaints(refreshed)

    def trust(self, key_url: str) -> str:
        """--gpg-auto-import-keys would trust whichever key the repository itself presents."""
        try:
            with self._opener(key_url).open(key_url, timeout=60) as response, tempfile.NamedTemporaryFile() as key:
                key.write(response.read())
                key.flush()
                imported = self._host.run(["rpm", f"--root={self._root}", "--import", key.name], timeout=660)
        except (OSError, http.client.HTTPException) as error:
            return redact(f"{key_url}: {error}")
        return "" if imported.ok else f"{key_url}: {imported.output}"

    def available(self, names: Sequence[str]) -> list[Rpm]:
        found = self._zypper("--no-refresh", "search", "--details", "--match-exact", "--type=package", *names)
        rows = (each.attrib for each in _document(found).iter("solvable"))
        offered = (row for row in rows if row["repository"] != "(System Packages)")
        return parse_rpms("".join(f"{row['name']} 0 {_version(row['edition'])} {row['arch']}\n" for row in offered))

    def simulate(self, verb: str, requests: Sequence[str]) -> Simulation:
        answer = self._zypper("--no-refresh", *_VERBS[verb], "--dry-run", "--", *self._spelled(requests))
        return Simulation(parse_summary(answer), "", ZYPPER) if answer.ok else self._failure(answer)

    def tells_security(self) -> bool:
        listed = _document(self._zypper("--no-refresh", "list-patches", "--all", "--category=security"))
        return next(listed.iter("update"), None) is not None

    def simulate_update(self, kept: Sequence[str], *, security_only: bool) -> Simulation:
        locks = Path(self._root + ZypperLocks.path)
        before = locks.read_text() if locks.exists() else ""
        locks.write_text(
            before + "".join(f"\n\ntype: package\nmatch_type: glob\nsolvable_name: {each}\n" for each in kept)
        )
        # A patch that needs a locked package is skipped with these options.
        command = ("patch", "--category=security", "--with-interactive", "--skip-not-applicable-patches")
        options = ("--no-recommends", "--auto-agree-with-licenses", "--dry-run")
        answer = self._zypper("--no-refresh", *(command if security_only else ["update"]), *options)
        locks.write_text(before)
        return Simulation(parse_summary(answer), "", ZYPPER) if answer.ok else self._failure(answer)

    def carry_out(self, verb: str, requests: Sequence[str]) -> Completed:
        if verb == "install":
            self.refresh()
        return self._zypper("--no-refresh", *_VERBS[verb], "--", *self._spelled(requests))

    def prefetch(self, requests: Sequence[str]) -> Completed:
        self.refresh()
        return self._zypper("--no-refresh", *_VERBS["install"], "--download-only", "--", *self._spelled(requests))

    def download(self, requests: Sequence[str], directory: str) -> Completed:
        install = (*_INSTALL, "--force-resolution", "--download-only", "--", *self._spelled(requests))
        return self._zypper("--no-refresh", f"--pkg-cache-dir={directory}", *install)

    def automatic(self) -> Collection[str]:
        return (self._host.read(_AUTOMATIC) or "").splitlines()

    def mark_automatic(self, names: Sequence[str]) -> Completed:
        """zypper has no command for it."""
        known = self.automatic()
        with open(self._host.path(_AUTOMATIC), "a") as file:
            file.writelines(f"{name}\n" for name in names if name not in known)
        return Completed(0)

    def complaints(self, completed: Completed) -> str:
        document = _document(completed)
        errors = [each.text or "" for each in document.iter("message") if each.get("type") == "error"]
        problems = [each.findtext("description", "") for each in document.iter("prompt")]
        text = " ".join(dict.fromkeys((*errors, *problems))).strip() or completed.output[-1000:]
        return redact(" ".join(text.split()))[:2000]

    def _spelled(self, requests: Sequence[str]) -> list[str]:
        """zypper would keep a module's old version beside the new one, as it does with kernels."""
        modules = {name: version for name, __, version in map(split_request, requests) if "-kmp-" in name and version}
        installed = installed_rpms(self._host, list(modules), self._root) if modules else []
        old = [
            f"-{rpm.name}={rpm.version}"
            for rpm in installed
            if not f"{rpm.version}-".startswith(f"{modules[rpm.name]}-")
        ]
        return [*map(spell, requests), *old]

    def _failure(self, answer: Completed) -> Simulation:
        return Simulation([], self.complaints(answer) or f"zypper exited with {answer.rc}", ZYPPER)

    def _zypper(self, *arguments: str) -> Completed:
        root = [] if self._root == "/" else [f"--root={self._root}"]
        argv = ["zypper", "--non-interactive", "--xmlout", *root, *arguments]
        done = self._host.run(argv, timeout=HOUR, env={"ZYPP_LOCK_TIMEOUT": "600"})
        return Completed(0, done.stdout, done.stderr) if done.rc in _NOTICES else done

    def _opener(self, url: str) -> urllib.request.OpenerDirector:
        """With the system's proxy, which zypper uses too, or else the environment's."""
        lines = re.findall(r"""(?m)^(\w+)=["']?([^"'\n]*)""", self._host.read("/etc/sysconfig/proxy") or "")
        system = dict(lines)
        if system.get("PROXY_ENABLED") != "yes":
            return urllib.request.build_opener()
        host = urllib.request.Request(url).host.partition(":")[0]
        exempt = (name.lstrip(".") for name in system.get("NO_PROXY", "").replace(",", " ").split())
        direct = any(f".{host}".endswith(f".{name}") for name in exempt)
        proxies = {scheme: system.get(f"{scheme.upper()}_PROXY") for scheme in ("http", "https") if not direct}
        chosen = {scheme: proxy for scheme, proxy in proxies.items() if proxy}
        return urllib.request.build_opener(urllib.request.ProxyHandler(chosen))


def spell(request: str) -> str:
    if os.path.isabs(request):
        return request
    name, __, version = split_request(request)
    return f"{name}={version}" if version else name


def parse_summary(completed: Completed) -> list[Change]:
    old: dict[str, str] = {}
    new: dict[str, str] = {}
    for group in _document(completed).iterfind("install-summary/*"):
        for row in (each.attrib for each in group.iterfind("solvable[@type='package']")):
            (old if group.tag == "to-remove" else new)[row["name"]] = _version(row["edition"])
            if "edition-old" in row:
                old[row["name"]] = _version(row["edition-old"])
    return [Change(name, old.get(name), new.get(name)) for name in {**new, **old}]


def _version(edition: str) -> str:
    return edition.rpartition(":")[2]


def _document(completed: Completed) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(completed.stdout)
    except ElementTree.ParseError:
        return ElementTree.Element("stream")

"""A private copy of apt's sources and lists, in which new sources are tried without changing the node."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from ..._common.codes import packages as codes
from ..._common.host import Completed, Host
from ..._common.redact import redact
from . import additions
from .sources import SOURCE_PARTS, Entry, location, read_entries

REFRESH_TIMEOUT = 900
_CONFIG = """\
Dir::Etc::SourceParts "{0}/sources";
Dir::Etc::PreferencesParts "{0}/preferences";
Dir::State::Lists "{0}/lists";
Dir::Cache "{0}/cache";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "srcpkgcache.bin";
Acquire::Languages "none";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def complaints(completed: Completed) -> str:
    """apt's errors and the dependencies that it could not meet."""
    lines = [line.strip() for line in completed.output.splitlines()]
    telling = [line for line in lines if line.startswith(("E:", "W:", "Err:")) or "Depends:" in line]
    return redact(" ".join(dict.fromkeys(telling or lines[-5:])))[:2000]


class ScratchApt:
    def __init__(self, host: Host, directory: str) -> None:
        self._host, self._directory = host, Path(directory)
        self._config = self._directory / "apt.conf"
        # What the node's real configuration would have to gain, by path.
        self.additions: dict[str, bytes] = {}
        self.refresh_complaints = ""
        # dpkg's status by package, where it is pretended.
        self._status: list[tuple[str, str]] = []
        # Where NVIDIA's driver repository is, if it was asked for.
        self.nvidia_location: str | None = None
        # apt downloads as user _apt, who must be able to get in.
        self._directory.chmod(0o755)
        for name in ("sources", "preferences", "lists/partial", "cache/archives/partial"):
            (self._directory / name).mkdir(parents=True)
        (self._directory / "lists").chmod(0o755)
        for file in (*host.glob(f"{SOURCE_PARTS}/*"), *host.glob(f"{additions.PREFERENCE_PARTS}/*")):
            self._copy_of(file).symlink_to(file)
        for index in host.glob("/var/lib/apt/lists/*_*"):
            shutil.copy2(index, self._directory / "lists")
        self._config.write_text(_CONFIG.format(directory))

    @property
    def config(self) -> str:
        return str(self._config)

    def apt(self, tool: str, *arguments: str) -> Completed:
        # -c is read last, so it also beats the hooks in apt.conf.d.
        return self._host.run([tool, "-c", self.config, *arguments], timeout=REFRESH_TIMEOUT)

    def run(self, *argv: str) -> Completed:
        """Run a program that reads apt's state through its library."""
        return self._host.run(argv, timeout=300, env={"APT_CONFIG": self.config})

    def with_real_paths(self, text: str) -> str:
        for copy, real in (("sources", SOURCE_PARTS), ("preferences", additions.PREFERENCE_PARTS)):
            text = text.replace(f"{self._directory}/{copy}/", f"{real}/")
        return text.replace(f"{self._directory}/lists/", "/var/lib/apt/lists/")

    def pretend(self, absent: Collection[str], unheld: Collection[str]) -> None:
        self._status = [
            (name, stanza.replace("\nStatus: hold ", "\nStatus: install ") if name in unheld else stanza)
            for name, stanza in self._stanzas()
            if name not in absent
        ]
        self._use_status(self._status)

    @contextlib.contextmanager
    def holding(self, patterns: Collection[str]) -> Iterator[None]:
        def held(name: str, stanza: str) -> str:
            is_kept = any(fnmatchcase(name, pattern) for pattern in patterns)
            return stanza.replace("\nStatus: install ", "\nStatus: hold ") if is_kept else stanza

        self._use_status([(name, held(name, stanza)) for name, stanza in self._stanzas()])
        yield
        self._use_status(self._stanzas())

    def _stanzas(self) -> list[tuple[str, str]]:
        stanzas = (self._host.read("/var/lib/dpkg/status") or "").split("\n\n")
        return self._status or [(each.partition("\n")[0].removeprefix("Package: "), each) for each in stanzas]

    def _use_status(self, stanzas: list[tuple[str, str]]) -> None:
        (self._directory / "status").write_text("\n\n".join(stanza for __, stanza in stanzas))
        # apt tells by size and whole seconds whether its cache is of this file.
        (self._directory / "cache/pkgcache.bin").unlink(missing_ok=True)
        self._config.write_text(f'{self._config.read_text()}Dir::State::status "{self._directory}/status";\n')

    def prefer_release(self, version: str) -> None:
        # The first pin that matches a version counts.
        (self._directory / "preferences/00-0-release").write_text(additions.release_pin(version))

    def prepare(
        self,
        *,
        non_free: bool = False,
        toolkit_url: str | None = None,
        toolkit_key_url: str | None = None,
        nvidia_url: str | None = None,
        nvidia_key_url: str | None = None,
        nvidia_last_resort: bool = False,
    ) -> None:
        entries = read_entries(self._host)
        additions.refuse_conflicts(entries)
        if toolkit_url and additions.declared_elsewhere(entries, toolkit_url):
            self._retire(additions.TOOLKIT_FILE)
        elif toolkit_url:
            key = self._download(toolkit_key_url or f"{toolkit_url.rstrip('/')}/gpgkey", "container_toolkit")
            self._add_signed(additions.TOOLKIT_FILE, additions.TOOLKIT_KEY, key, toolkit_url, additions.toolkit_source)
        if nvidia_url:
            self._add_nvidia(entries, nvidia_url, nvidia_key_url)
        if nvidia_last_resort and self._has_text(additions.NVIDIA_FILE):
            self._add_source(additions.NVIDIA_PREFERENCES, additions.LAST_RESORT, additions.LAST_RESORT)
        elif nvidia_url:
            self._retire(additions.NVIDIA_PREFERENCES)
        archives = self._refresh()
        debian = {(place, suite) for origin, place, suite in archives if origin == "Debian"}
        if non_free and (text := additions.non_free_source(entries, debian)):
            self._add_source(additions.NON_FREE_FILE, text, text)
            self._refresh()
        for url, role in ((toolkit_url, "container_toolkit"), (self.nvidia_location, "host_driver")):
            if url and not any(place.startswith(location(url)) for __, place, __ in archives):
                raise codes.APT_REFRESH_FAILED.refusal(
                    f"The repository at {url} cannot be used: {self.refresh_complaints}",
                    f"Check {role}_repository_url, its key, and apt's proxy. The node's sources are unchanged.",
                )

    def _refresh(self) -> set[tuple[str, ...]]:
        """Origin, location and suite of each archive that has an index. apt exits 0 on many failures."""
        refreshed = self.apt("apt-get", "update", "-qq")
        self.refresh_complaints = self.with_real_paths(complaints(refreshed))
        targets = self.apt("apt-get", "indextargets", "--format", "$(ORIGIN)\t$(REPO_URI)\t$(RELEASE)")
        if not targets.ok:
            raise codes.APT_REFRESH_FAILED.refusal(
                f"apt cannot read its sources: {self.with_real_paths(complaints(targets))}",
                "Fix them until `apt-get update` passes.",
            )
        rows = (line.split("\t") for line in targets.stdout.splitlines())
        return {(origin, location(uri), suite) for origin, uri, suite in rows}

    def _add_nvidia(self, entries: list[Entry], url: str, key_url: str | None) -> None:
        directory = additions.nvidia_directory(url, self._host.run(["dpkg", "--print-architecture"]).stdout.strip())
        theirs = additions.nvidia_declared_elsewhere(entries, directory)
        self.nvidia_location = theirs or directory
        if theirs:
            self._retire(additions.NVIDIA_FILE)
        else:
            key = self._download(key_url or additions.nvidia_key_url(directory), "host_driver")
            self._add_signed(additions.NVIDIA_FILE, additions.NVIDIA_KEY, key, directory, additions.nvidia_source)

    def _has_text(self, path: str) -> bool:
        return bool(self.additions.get(path, self._host.read(path)))

    def _add_signed(self, file: str, key_stem: str, key: bytes, url: str, source: Callable[[str, str], str]) -> None:
        ending = ".asc" if b"-----BEGIN PGP" in key else ".gpg"
        key = key.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n") if ending == ".asc" else key
        trial_key = self._directory / f"{os.path.basename(key_stem)}{ending}"
        trial_key.write_bytes(key)
        trial_key.chmod(0o644)
        self.additions[key_stem + ending] = key
        self._add_source(file, real=source(url, key_stem + ending), trial=source(url, str(trial_key)))
        # An index left by an earlier source must not vouch for this key.
        listed_as = location(url).replace("_", "%5f").replace("~", "%7e").replace("/", "_")
        for stale in (self._directory / "lists").glob(f"*{listed_as}_*"):
            stale.unlink()

    def _download(self, url: str, role: str) -> bytes:
        """Through apt's own transport, so that its proxy and auth.conf apply."""
        target = self._directory / f"download-{role}"
        source = f"copy:{url.removeprefix('file://')}" if url.startswith(("/", "file://")) else url
        fetched = self._host.run(
            ["/usr/lib/apt/apt-helper", "-o", "APT::Sandbox::User=root", "download-file", source, str(target)],
            timeout=180,
        )
        if not fetched.ok:
            raise codes.APT_REFRESH_FAILED.refusal(
                f"The repository key {url} cannot be fetched: {complaints(fetched)}",
                f"Check {role}_repository_url or {role}_repository_key_url, and apt's proxy.",
            )
        return target.read_bytes()

    def _add_source(self, path: str, real: str, trial: str) -> None:
        self.additions[path] = real.encode()
        file = self._copy_of(path)
        file.unlink(missing_ok=True)
        file.touch(mode=0o600)
        file.write_text(trial)

    def _copy_of(self, path: str) -> Path:
        parts = "preferences" if path.startswith(additions.PREFERENCE_PARTS) else "sources"
        return self._directory / parts / os.path.basename(path)

    def _retire(self, path: str) -> None:
        """Empty an earlier file of ours, such as one that the user's own entry has made a duplicate."""
        if self._host.exists(path):
            self._add_source(path, "", "")

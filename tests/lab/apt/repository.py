"""Lay packages out as signed apt repositories."""

import contextlib
import email.utils
import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from ..commands import run
from ..layout import ARCHITECTURE
from ..trees import Tree


class Publishable(Protocol):
    name: str
    version: str
    component: str

    def control(self) -> str: ...
    def deb(self) -> bytes: ...


class SigningKey:
    def __init__(self, home: Path) -> None:
        self._home = home

    def create(self) -> None:
        self._home.mkdir(0o700, parents=True)
        with self._gpg() as (gpg, home):
            run(
                *gpg, "--passphrase=", "--quick-generate-key", f"Test lab {self._home.name}", "ed25519", "sign", "never"
            )
            run(*gpg, "--output", home / "public.gpg", "--export")
            run(*gpg, "--output", home / "public.asc", "--armor", "--export")
            shutil.copytree(home, self._home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("S.*"))

    def public(self, suffix: str) -> bytes:
        """Return the public key: armoured for "asc", binary for "gpg"."""
        return (self._home / f"public.{suffix}").read_bytes()

    def sign(self, text: str) -> str:
        with self._gpg() as (gpg, __):
            return run(*gpg, "--digest-algo=SHA256", "--clearsign", stdin=text).stdout

    @contextlib.contextmanager
    def _gpg(self) -> Iterator[tuple[tuple[str, ...], Path]]:
        # The agent's socket needs a short path, and the agent must not outlive the call.
        with tempfile.TemporaryDirectory(dir="/run") as home:
            shutil.copytree(self._home, home, dirs_exist_ok=True)
            try:
                yield ("gpg", "--batch", "--homedir", home), Path(home)
            finally:
                run("gpgconf", "--homedir", home, "--kill", "gpg-agent")


def suite(packages: Sequence[Publishable], release: dict[str, str], key: SigningKey) -> Tree:
    """Return a repository with dists/ and pool/, as a distribution has."""
    pool: Tree = {}
    indexes = {}
    for component in release["Components"].split():
        members = [package for package in packages if package.component == component]
        indexes[f"{component}/binary-{ARCHITECTURE}/Packages"] = _index(members, f"pool/{component}", pool)
    metadata = {**indexes, "InRelease": key.sign(_release(release, indexes))}
    return pool | {f"dists/{release['Codename']}/{name}": text for name, text in metadata.items()}


def flat(packages: Sequence[Publishable], release: dict[str, str], key: SigningKey) -> Tree:
    """Return a repository that is a single directory, as NVIDIA's are."""
    pool: Tree = {}
    indexes = {"Packages": _index(packages, ".", pool)}
    return pool | indexes | {"InRelease": key.sign(_release(release, indexes))}


def _index(packages: Sequence[Publishable], directory: str, pool: Tree) -> str:
    stanzas = []
    for package in packages:
        filename = f"{directory}/{package.name}_{package.version.rpartition(':')[2]}_{ARCHITECTURE}.deb"
        pool[filename] = deb = package.deb()
        checksum = hashlib.sha256(deb).hexdigest()
        stanzas.append(f"{package.control()}Filename: {filename}\nSize: {len(deb)}\nSHA256: {checksum}\n\n")
    return "".join(stanzas)


def _release(fields: dict[str, str], indexes: dict[str, str]) -> str:
    fields = {**fields, "Date": email.utils.formatdate(usegmt=True), "Architectures": ARCHITECTURE}
    lines = [*(f"{name}: {value}" for name, value in fields.items()), "SHA256:"]
    for name, text in indexes.items():
        lines.append(f" {hashlib.sha256(text.encode()).hexdigest()} {len(text.encode())} {name}")
    return "\n".join(lines) + "\n"

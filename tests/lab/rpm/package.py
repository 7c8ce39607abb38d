"""An RPM package. The root image's own rpmbuild builds it, once."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import images, processes
from ..commands import run
from ..layout import FILES
from ..trees import Link, Tree, tar

_PREAMBLE = """\
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w1.gzdio
%global source_date_epoch_from_changelog 0
Name: lab
Version: 1
Release: 1
Summary: stand-ins for the test lab, with invented contents
License: none
%description
"""


@dataclass
class Rpm:
    name: str
    # [epoch:]version-release
    edition: str
    requires: list[str] = field(default_factory=list)
    provides: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    files: Tree = field(default_factory=dict)
    # Shell text by section, such as post.
    scripts: dict[str, str] = field(default_factory=dict)

    @property
    def file(self) -> str:
        return f"{self.name}-{self.edition.rpartition(':')[2]}.{platform.machine()}.rpm"

    @property
    def artifact(self) -> str:
        """As a module's metadata names it."""
        return f"{self.name}-{'' if ':' in self.edition else '0:'}{self.edition}.{platform.machine()}"

    def spec(self) -> str:
        epoch, __, rest = self.edition.rpartition(":")
        version, release = rest.split("-")
        tags = {"Epoch": epoch, "Version": version, "Release": release, "Summary": "a stand-in", "AutoReqProv": "no"}
        tags |= {name.title(): ", ".join(getattr(self, name)) for name in ("requires", "provides", "conflicts")}
        paths = [
            f"{'%config(noreplace) ' if path.startswith('/etc/') and not isinstance(content, Link) else ''}{path}"
            for path, content in self.files.items()
        ]
        # A source tree goes with its package.
        paths += sorted({f"%dir {Path(path).parent}" for path in self.files if path.startswith("/usr/src/")})
        sections = {
            "package": "\n".join(f"{name}: {value}" for name, value in tags.items() if value),
            "description": "",
            "files": "\n".join(paths),
            **self.scripts,
        }
        body = "".join(f"%{section} -n {self.name}\n{text}\n" for section, text in sections.items())
        return f"{_PREAMBLE}%install\ntar -xf %{{tree}} -C %{{buildroot}}\n{body}"


def in_image(directory: Path, script: str) -> None:
    run(*processes.ISOLATED, "--net", "sh", FILES / "host/in-image", images.root(with_rpm=True), directory, script)


def build(packages: Sequence[Rpm]) -> Path:
    """Return a directory that has their files, unsigned."""
    recipes = {package.file: (package.spec(), tar(package.files)) for package in packages}

    def fill(directory: Path) -> None:
        for name, (spec, tree) in recipes.items():
            (directory / f"{name}.spec").write_text(spec)
            (directory / f"{name}.tar").write_bytes(tree)
        build_one = 'rpmbuild -bb --nodeps --quiet -D "tree /mnt/${spec%.spec}.tar" "$spec"'
        in_image(directory, f"for spec in *.spec; do {build_one}; done; rm *.spec *.tar; mv ~/rpmbuild/RPMS/*/* .")

    return images.cached("rpms", [repr(recipe) for recipe in recipes.values()], fill)

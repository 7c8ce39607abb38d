import errno
import os
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import edit_lock
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.files import (
    MAX_SIZE,
    encode,
    read_exactly,
    write_file,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Host

from tests.unit.files.stand_in_module import StandInModule


def test_a_new_file_gets_its_parents_and_mode(tmp_path):
    path = tmp_path / "a/b/new.conf"
    assert write_file(StandInModule(), str(path), b"text", mode=0o600) is None
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"text", 0o600)


def test_a_symlink_stays_and_its_target_keeps_owner_and_mode(tmp_path):
    target, link = tmp_path / "real.toml", tmp_path / "link.toml"
    target.write_bytes(b"old")
    target.chmod(0o640)
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(target, *owner)
    link.symlink_to(target.name)

    backup = Path(write_file(StandInModule(), str(link), b"new"))

    assert link.is_symlink()
    assert (target.read_bytes(), backup.read_bytes()) == (b"new", b"old")
    for stat in (target.stat(), backup.stat()):
        assert (stat.st_uid, stat.st_gid, stat.st_mode & 0o777) == (*owner, 0o640)
    assert sorted(tmp_path.glob("*.toml")) == [link, target]


def test_the_selinux_context_is_set_before_the_file_appears(tmp_path):
    path, labelled = tmp_path / "config", []

    class Enforcing(StandInModule):
        def selinux_enabled(self):
            return True

        def selinux_context(self, __):
            return "kept"

        def selinux_default_context(self, __):
            return "default"

        def set_context_if_different(self, file, context, __):
            labelled.append((context, file == str(path)))

    write_file(Enforcing(), str(path), b"one")
    write_file(Enforcing(), str(path), b"two", backup=False)
    assert labelled == [("default", False), ("kept", False)]


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def fail(__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "config"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(Refusal, match=r"file_unwritable.*No space left"):
        write_file(StandInModule(), str(path), b"new", backup=False)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"config": b"old"}


def test_reading_keeps_every_byte(tmp_path):
    content = b"\xef\xbb\xbfa\r\n# caf\xe9\rb"
    (tmp_path / "file").write_bytes(content)
    assert encode(read_exactly(Host(str(tmp_path)), "/file")) == content
    assert read_exactly(Host(str(tmp_path)), "/missing") is None


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda path: path.write_bytes(b"#" * (MAX_SIZE + 1)), "file_too_large"),
        (lambda path: path.write_text("a = 1", encoding="utf-16"), "line 1: a NUL byte"),
        (Path.mkdir, "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.symlink_to(path.name), "symbolic links"),
    ],
)
def test_what_is_no_config_is_refused(tmp_path, make, expected):
    make(tmp_path / "file")
    with pytest.raises(Refusal, match=expected):
        read_exactly(Host(), str(tmp_path / "file"))


@pytest.fixture
def renames(monkeypatch):
    """What a kill would leave behind is the source of a rename."""
    sources, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda source, target: (sources.append(Path(source)), replace(source, target)))
    return sources


def test_a_drop_in_directory_never_holds_a_draft_or_a_backup(tmp_path, renames):
    path = tmp_path / "crio.conf.d/99-nvidia.conf"
    write_file(StandInModule(), str(path), b"old")
    backup = Path(write_file(StandInModule(), str(path), b"new"))
    assert {each.parent for each in (*renames, backup)} == {tmp_path}
    assert (path.read_bytes(), backup.read_bytes()) == (b"new", b"old")


def test_a_drop_in_directory_that_is_a_mount_is_still_written(tmp_path, monkeypatch):
    def replace_within_a_mount(source, target):
        if Path(source).parent != Path(target).parent:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        os.rename(source, target)

    monkeypatch.setattr(os, "replace", replace_within_a_mount)
    path = tmp_path / "conf.d/nvidia.toml"
    write_file(StandInModule(), str(path), b"new")
    assert {each: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()} == {path: b"new"}


def test_a_lock_that_is_never_freed_is_a_refusal_also_through_a_link(tmp_path, monkeypatch):
    monkeypatch.setattr(edit_lock, "_WAIT_SECONDS", 0)
    path, link = tmp_path / "etc/config", tmp_path / "link"
    link.symlink_to(path)
    with (
        edit_lock.editing([str(path)]),
        pytest.raises(Refusal, match=f"file_locked.*{path.parent}"),
        edit_lock.editing([str(link)]),
    ):
        pass

"""All files here are invented, after the units that RKE2 ships."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.env_file import parse_env
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.rke2_env import (
    Environment,
    ServicePath,
    service_path,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.rke2_path_edit import converge, edited_text
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.files.stand_in_module import StandInModule

SYSTEM = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
DEFAULT, SYSCONFIG = "/etc/default/rke2-server", "/etc/sysconfig/rke2-server"
UNITS = "/usr/local/lib/systemd/system"
PACKAGED = f"{UNITS}/rke2-server.env"
UNIT = "[Service]\n" + "".join(
    f"EnvironmentFile=-{each}\n" for each in ("/etc/default/%N", "/etc/sysconfig/%N", f"{UNITS}/%N.env")
)
PROXY = "HTTP_PROXY=http://me:s3cret@proxy.example:3128\nNO_PROXY=.svc\n"


class Node:
    def __init__(self, root):
        self.root, self.host = root, Host(str(root))

    def write(self, files):
        for path, text in files.items():
            (self.root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path[1:]).write_bytes(text.encode(errors="surrogateescape"))

    def read(self, path):
        return (self.root / path[1:]).read_bytes().decode(errors="surrogateescape")

    def start(self, service, path):
        cgroup = f"0::/system.slice/{service}.service\n"
        self.write({"/proc/7/comm": "rke2\n", "/proc/7/cgroup": cgroup, "/proc/7/environ": f"A=1\0PATH={path}\0"})

    def run(self, check_mode=False, **options):
        params = {"service": "rke2-server", "directories": ["/opt/gpu"], "state": "present", "backup": True, **options}
        return converge(StandInModule(params, check_mode), self.host)


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_a_named_service_works_before_rke2_is_installed(node):
    assert service_path(node.host, "rke2-agent") == ServicePath(
        SYSTEM.split(":"), False, False, "/etc/default/rke2-agent"
    )
    assert node.run(service="rke2-agent", directories=["/usr/bin"])["changed"]
    assert parse_env(node.read("/etc/default/rke2-agent")) == {"PATH": SYSTEM}
    assert service_path(node.host, "rke2-agent").explicit
    assert not node.run(service="rke2-agent", directories=["/usr/bin/"])["changed"]
    assert node.run(service="rke2-agent", directories=["/usr/bin"], state="absent")["changed"]
    assert not node.host.exists("/etc/default/rke2-agent")


def test_path_goes_into_the_file_that_wins_and_other_lines_stay(node):
    files = {DEFAULT: f"{PROXY}PATH=/loses\n", SYSCONFIG: f"PATH=/bin\nRKE2_SELINUX=true\n{PROXY}", PACKAGED: "A=1\n"}
    node.write({f"{UNITS}/rke2-server.service": UNIT, **files})
    result = node.run()
    assert (result["file"], result["path"]) == (SYSCONFIG, "/bin:/opt/gpu")
    assert {path: node.read(path) for path in files} == {
        **files,
        SYSCONFIG: f"PATH=/bin:/opt/gpu\nRKE2_SELINUX=true\n{PROXY}",
    }
    assert "s3cret" not in str(result)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("PATH=$PATH:/x\n", f"PATH={SYSTEM}:/x:/opt/gpu\n"),
        ('PATH="/opt/gpu:${PATH}"\r\n', f'PATH="/opt/gpu:{SYSTEM}"\r\n'),
        ("PATH=/a\nPATH=$PATH:/b", "PATH=/a\nPATH=/a:/b:/opt/gpu"),
        ("CUDA=/cuda\nPATH=$CUDA/bin:~/bin\n", "CUDA=/cuda\nPATH=/cuda/bin:/root/bin:/opt/gpu\n"),
        ("PATH=/bin:/opt/gpu # for $GPUS\n", "# for $GPUS\nPATH=/bin:/opt/gpu\n"),
        ("PATH='/bin' # why\n", "# why\nPATH='/bin:/opt/gpu'\n"),
        ("PATH=\n", f"PATH={SYSTEM}:/opt/gpu\n"),
        ("\ufeffPATH=/opt/gpu\n# caf\udce9\n", "PATH=/opt/gpu\n# caf\udce9\n"),
    ],
)
def test_what_systemd_would_misread_is_repaired(node, before, after):
    node.write({DEFAULT: before})
    assert service_path(node.host, "rke2-server").needs_repair
    node.run()
    assert node.read(DEFAULT) == after
    assert not service_path(node.host, "rke2-server").needs_repair
    assert not node.run()["changed"]


def test_a_packaged_file_is_edited_only_if_it_sets_path(node):
    node.write({PACKAGED: "HOME=/root\n"})
    assert node.run(check_mode=True)["file"] == DEFAULT
    assert not node.host.exists(DEFAULT)
    node.write({PACKAGED: "PATH=/bin\n"})
    result = node.run()
    assert (result["file"], result["findings"][0]["code"]) == (PACKAGED, "env_file_packaged")


def test_drop_ins_are_followed(node):
    drop_in = '[Service]\nEnvironment=A=1 "PATH=/my bin"\nEnvironmentFile=\nEnvironmentFile=/srv/%N\n'
    node.write({f"{UNITS}/rke2-server.service": UNIT, "/etc/systemd/system/rke2-server.service.d/a.conf": drop_in})
    node.write({DEFAULT: "PATH=/unread\n"})
    node.run()
    assert parse_env(node.read("/srv/rke2-server")) == {"PATH": "/my bin:/opt/gpu"}


def test_an_exported_path_is_reported_and_not_counted(node):
    node.write({DEFAULT: "export PATH=/opt/gpu\n"})
    result = node.run()
    assert (result["path"], result["findings"][0]["code"]) == (f"{SYSTEM}:/opt/gpu", "env_line_ignored")


def test_a_comment_after_another_value_is_reported_and_left(node):
    node.write({DEFAULT: "HTTP_PROXY=http://proxy # checked\nQUOTED='a # b'\n"})
    assert [each["code"] for each in node.run()["findings"]] == ["env_comment_in_value"]
    assert parse_env(node.read(DEFAULT))["HTTP_PROXY"] == "http://proxy # checked"


def test_the_service_is_the_one_running_or_enabled_or_installed(node):
    with pytest.raises(Refusal, match="Neither"):
        node.run(service=None)
    node.write({f"{UNITS}/rke2-server.service": UNIT})
    assert node.run(service=None)["service"] == "rke2-server"
    node.write({f"{UNITS}/rke2-agent.service": UNIT})
    with pytest.raises(Refusal, match="Both"):
        node.run(service=None)
    node.write({"/etc/systemd/system/multi-user.target.wants/rke2-agent.service": UNIT})
    assert node.run(service=None)["service"] == "rke2-agent"
    node.start("rke2-server", SYSTEM)
    assert node.run(service=None)["service"] == "rke2-server"
    (node.root / "proc/7/ns").mkdir()
    (node.root / "proc/7/ns/pid").symlink_to("pid:[of a container]")
    assert node.run(service=None)["service"] == "rke2-agent"


def test_a_restart_is_required_until_the_running_service_has_the_path(node):
    node.start("rke2-server", SYSTEM)
    assert not node.run(directories=["/usr/bin"])["restart_required"]
    assert [node.run()["restart_required"] for __ in range(2)] == [True, True]
    node.start("rke2-server", f"{SYSTEM}:/opt/gpu")
    assert not node.run()["restart_required"]


@pytest.mark.parametrize(
    ("files", "directory", "expected"),
    [
        ({DEFAULT: 'A=1\nB="open\nPATH=/bin\n'}, "/x", f"{DEFAULT}, line 2: a quote is never closed"),
        ({DEFAULT: "\nPATH=$UNKNOWN/bin\n"}, "/x", f"{DEFAULT}, line 2: PATH uses a variable"),
        ({f"{UNITS}/rke2-server.service": "[Service]\n"}, "/x", "env_file_not_read"),
        *(({DEFAULT: ""}, each, "path_directory_invalid") for each in ("bin", "", "/a:/b", "/$X", "/a\nB=1", "/a #b")),
    ],
)
def test_refusals_change_nothing(node, files, directory, expected):
    node.write(files)
    with pytest.raises(Refusal, match=expected):
        node.run(directories=[directory])
    assert {path: node.read(path) for path in files} == files


def test_observing_an_unreadable_file_asks_for_repair(node):
    node.write({DEFAULT: "P\0A\0"})
    assert service_path(node.host, "rke2-server").needs_repair


LINES = [
    *PROXY.splitlines(),
    *("", "# PATH=/commented", "; note", "RKE2_SELINUX=true", "A='two\nPATH=/quoted'", "B=ends\\", "MYPATH=/x"),
    *("PATH=/bin", ' PATH = "/sbin:/my bin" ', "PATH='/bin::/sbin/'", f"PATH={SYSTEM}"),
]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.none() | st.lists(st.sampled_from(LINES), max_size=6),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
    st.lists(st.sampled_from(["/opt/gpu", "/opt/it's here", '/a"b\\c', "/é"]), min_size=1, unique=True),
)
def test_adding_is_idempotent_keeps_the_rest_and_can_be_undone(lines, newline, terminated, directories):
    def edit(text, present):
        return edited_text(Environment("rke2-server", None, {DEFAULT: text}), directories, present=present)

    original = None if lines is None else newline.join(lines) + newline * terminated
    before = parse_env(original or "")
    added = edit(original, present=True)

    assert parse_env(added) == {**before, "PATH": ":".join([before.get("PATH", SYSTEM), *directories])}
    assert edit(added, present=True) == added
    removed = edit(added, present=False)
    assert parse_env(removed or "") == before
    # A directory with a quote in it changes how the value must be quoted.
    if not set("'\"") & set("".join(directories)):
        assert removed == original


@pytest.mark.parametrize("files", [{}, {DEFAULT: PROXY}])
def test_edits_at_once_all_land(node, files):
    node.write(files)
    directories = [f"/opt/{number}" for number in range(8)]
    with ThreadPoolExecutor(len(directories)) as pool:
        list(pool.map(lambda directory: node.run(directories=[directory]), directories))
    assert set(directories) < set(parse_env(node.read(DEFAULT))["PATH"].split(":"))

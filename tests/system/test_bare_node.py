"""From bare Debian: what a first run shows, refuses and leaves behind."""

import re
import shlex

import pytest

from tests.lab import LabError
from tests.lab.apt.archive import TOOLKIT_URL
from tests.lab.commands import run as run_command
from tests.support.fleet import RESTART, fingerprint, refused, run

ONE = "--limit=gpu1"
HAND_MADE_SOURCE = f"""
/usr/lib/apt/apt-helper download-file {TOOLKIT_URL}/gpgkey /usr/share/keyrings/nvidia.asc
echo 'deb [signed-by=/usr/share/keyrings/nvidia.asc] {TOOLKIT_URL}/stable/deb/$(ARCH) /' \
  > /etc/apt/sources.list.d/nvidia.list
"""


def test_check_mode_shows_the_plan_and_the_diff_and_changes_nothing(lab):
    node = lab.node("gpu1")
    before = fingerprint(node)
    outcome = run(lab, "site", ONE, "--check", "--diff", RESTART)
    assert fingerprint(node) == before
    assert outcome.changed > 0
    for shown in ("nvidia-open-kernel-dkms", "+blacklist nouveau", "+Components: contrib", "Then, when it has a slot:"):
        assert shown in outcome.text
    assert re.search(r'\+.*BinaryName = "/usr/bin/nvidia-container-runtime"', outcome.text)


def test_a_restart_waits_for_permission_and_the_printed_command_finishes_it(lab, bare):
    bare.run(HAND_MADE_SOURCE)
    daemon = bare.run("pidof containerd").stdout
    assert "[restart_pending]" in run(lab, "site", ONE).text
    assert bare.run("pidof containerd").stdout == daemon
    assert bare.run("grep -rl libnvidia-container /etc/apt").stdout == "/etc/apt/sources.list.d/nvidia.list\n"
    with pytest.raises(LabError, match='no runtime for "nvidia" is configured'):
        lab.run_gpu_pod(bare)

    again = run(lab, "site", ONE)
    assert again.changed == 0
    command = re.search(r"To finish, run: (.*)", again.text)[1]
    assert "pending" not in run_command(*shlex.split(command), env=lab.env).stderr
    assert "A100" in lab.run_gpu_pod(bare)


def test_missing_headers_are_refused_before_any_change(lab, bare):
    lab.archive.withdraw_headers()
    assert "linux-headers-" in refused(lab, bare, "driver_package_unavailable")


def test_a_repository_that_fails_its_signature_check_is_never_added(lab):
    other_key = "-econtainer_toolkit_repository_key_url=/usr/share/keyrings/debian-archive-keyring.gpg"
    assert "not signed" in refused(lab, lab.node("gpu1"), "apt_refresh_failed", other_key)


def test_a_disabled_cri_is_refused_before_the_driver_is_installed(lab, bare):
    bare.run("""echo 'disabled_plugins = ["cri"]' > /etc/containerd/config.toml""")
    refused(lab, bare, "cri_disabled", RESTART)


def test_an_unreachable_cluster_is_refused_before_any_change(lab):
    refused(lab, lab.node("gpu1"), "cluster_unreachable", RESTART, "-egpufleet_kube_context=elsewhere")


@pytest.mark.slow
def test_a_failed_build_gives_the_compilers_error_and_leaves_apt_usable(lab, bare):
    bare.break_dkms()
    outcome = run(lab, "site", ONE, rc=2)
    assert re.search(r"\[dkms_build_failed\] The module does not compile: \S+\.c:\d+:\d+: error:", outcome.text)
    assert bare.run("dpkg --audit; apt-get check -qq").stdout == ""


@pytest.mark.slow
def test_a_restart_that_fails_puts_the_old_config_back(lab, bare):
    config = bare.run("cat /etc/containerd/config.toml").stdout
    run(lab, "site", ONE)
    drop_in = '[Service]\nRestart=no\nExecStartPre=sh -c "! grep -q nvidia /etc/containerd/config.toml"\n'
    bare.run("install -D /dev/stdin /etc/systemd/system/containerd.service.d/x.conf", stdin=drop_in)
    bare.run("systemctl daemon-reload")
    assert re.search(r"\[runtime_restart_failed\].*the CRI works again", run(lab, "site", ONE, RESTART, rc=2).text)
    assert bare.run("cat /etc/containerd/config.toml").stdout == config
    assert re.search(r" cri .* ok", bare.run("ctr plugins ls").stdout)


@pytest.mark.slow
def test_a_cri_that_fails_under_an_active_unit_is_noticed(lab, bare):
    run(lab, "site", ONE)
    contradiction = '[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "/a"\nmirrors.a.endpoint = ["b"]\n'
    bare.run("cat >> /etc/containerd/config.toml", stdin=contradiction)
    assert re.search(r"containerd is active.*the CRI works again", run(lab, "site", ONE, RESTART, rc=2).text)
    assert "mirrors.a" in bare.run("cat /etc/containerd/config.toml.*").stdout


@pytest.mark.slow
def test_an_operator_node_loses_nouveau_and_gets_no_driver(lab, bare):
    bare.reset(nouveau=True)
    run(lab, "site", ONE, "-egpufleet_driver_owner=operator", "-egpufleet_allow_reboot=true")
    assert bare.run("ls /sys/module | grep -E 'nouveau|nvidia'; which nvidia-smi nvidia-ctk", check=False).stdout == ""

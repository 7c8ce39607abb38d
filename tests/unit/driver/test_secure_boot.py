import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import MIGRATION
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.signing import examine_key, observe_dkms_key
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.kernel import demands_signatures
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.record import Record, host_copy
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.secure_boot import KEY_SETTINGS

from tests.support.drivers import blocker
from tests.support.machine import A100, H100, KERNEL
from tests.support.planning import DRIVER, codes, plan, refusal, steps
from tests.support.transition import BASELINE

ENROLLED, UNENROLLED = "is already enrolled", "is not enrolled"
PAIR = {"host_driver_signing_key": "/root/fleet.key", "host_driver_signing_certificate": "/root/fleet.der"}


@pytest.fixture
def locked(debian):
    debian.machine.add_device(A100)
    debian.machine.secure_boot()
    debian.machine.answers["openssl"] = Completed(0, "one public key")
    return debian


@pytest.mark.parametrize(
    ("path", "content", "demands"),
    [
        ("/sys/kernel/security/lockdown", "none [integrity] confidentiality", True),
        ("/sys/kernel/security/lockdown", "[none] integrity confidentiality", False),
        ("/sys/firmware/efi/efivars/MokSBStateRT-605dab50-e046-4300-abb6-3dd810dd8b23", b"\x06\0\0\0\x01", False),
    ],
)
def test_the_kernels_word_outranks_the_firmwares(machine, path, content, demands):
    machine.secure_boot()
    machine.write(path, content)
    assert demands_signatures(machine) is demands


@pytest.mark.parametrize(
    ("verdict", "step"),
    [
        (None, "openssl req"),
        (UNENROLLED, "mokutil --import /var/lib/dkms/mok.pub"),
        ("is already in the enrollment request", "To finish, reboot"),
        ("is blocked in dbx", "mokutil --import"),
    ],
)
def test_dkms_without_an_enrolled_key_is_refused_with_the_steps(locked, verdict, step):
    if verdict:
        locked.machine.signing_key(verdict)
    message = refusal(plan(locked, DRIVER), "signing_key_unenrolled")
    assert (step in message, "Enroll MOK" in message) == (True, True)


def test_dkms_with_its_enrolled_key_goes_ahead(locked):
    locked.machine.signing_key(ENROLLED)
    assert "install" in steps(plan(locked, DRIVER))


def test_the_users_key_is_given_to_dkms_before_the_build_and_only_once(locked):
    locked.machine.signing_key(UNENROLLED, *PAIR.values())
    assert "--import /root/fleet.der" in refusal(plan(locked, DRIVER, **PAIR), "signing_key_unenrolled")
    locked.machine.signing_key(ENROLLED, *PAIR.values())
    planned = steps(plan(locked, DRIVER, **PAIR))
    written = {file["path"]: file["content"] for file in planned["files"]["write"]}
    assert list(planned)[:2] == ["files", "install"]
    locked.machine.write(KEY_SETTINGS, written[KEY_SETTINGS])
    assert observe_dkms_key(locked.machine, KERNEL).key == "/root/fleet.key"
    assert KEY_SETTINGS not in str(steps(plan(locked, DRIVER, **PAIR))["files"])


def test_half_a_pair_and_a_path_that_dkms_would_execute_are_refused(locked):
    refusal(plan(locked, DRIVER, host_driver_signing_key="/root/fleet.key"), "setting_invalid")
    with pytest.raises(Refusal, match="setting_invalid"):
        plan(locked, DRIVER, host_driver_signing_key="/root/$HOSTNAME.key")


def test_an_older_signed_branch_beats_a_newer_one_that_dkms_builds(ubuntu):
    ubuntu.machine.add_device(H100)
    del ubuntu.versions[f"linux-modules-nvidia-590-server-open-{ubuntu.machine.kernel}"]
    assert "nvidia-dkms-590-server-open" in steps(plan(ubuntu, DRIVER))["install"]["packages"]
    ubuntu.machine.secure_boot()
    signed = f"linux-modules-nvidia-580-server-open-{ubuntu.machine.kernel}"
    assert signed in steps(plan(ubuntu, DRIVER))["install"]["packages"]
    assert "shim-signed/mok/MOK.der" in refusal(plan(ubuntu, DRIVER, host_driver_branch=590), "signing_key_unenrolled")


def test_a_working_driver_stays_but_is_not_upgraded_to_one_that_would_not_load(served):
    served.machine.secure_boot()
    served.machine.install_module("580.82.07", signed_by="AA")
    assert plan(served, DRIVER).findings == []
    assert "[signing_key_unenrolled]" in blocker(served, "upgrade")
    served.machine.signing_key(ENROLLED)
    assert blocker(served, "upgrade") == ""


@pytest.mark.parametrize(("signed_by", "words"), [(None, "is unsigned"), ("BB", "is not enrolled")])
def test_a_module_that_the_kernel_would_reject_is_explained_now_and_for_the_next_boot(served, signed_by, words):
    machine, newer = served.machine, "6.12.100+deb13-amd64"
    machine.secure_boot()
    machine.signing_key(UNENROLLED)
    machine.install_module("580.82.07", signed_by="AA")
    machine.add_kernel(newer)
    machine.install_module("580.82.07", kernel=newer, name="dkms/nvidia.ko", signed_by=signed_by)
    planned = plan(served, DRIVER)
    assert (codes(planned), words in planned.findings[0].message) == (["next_boot_without_driver"], True)
    machine.write("/proc/sys/kernel/osrelease", newer)
    machine.remove("/proc/driver/nvidia/version")
    assert words in refusal(plan(served, DRIVER), "module_untrusted")


def test_a_rollback_does_not_return_to_a_module_that_the_kernel_would_reject(locked):
    record = Record("migrate", "save", BASELINE, None, "rollback", {}, {}, False, 1)
    locked.machine.write(MIGRATION, host_copy(record, "done"))
    assert "[signing_key_unenrolled]" in blocker(locked, "rollback")
    locked.machine.signing_key(ENROLLED)
    assert blocker(locked, "rollback") == ""


def test_without_mokutil_shims_list_is_read(machine):
    machine.write("/var/lib/dkms/mok.key")
    machine.write("/var/lib/dkms/mok.pub", b"\x30\x82\xff\r\x01")
    machine.write("/sys/firmware/efi/mok-variables/MokListRT", b"header\x30\x82\xfe\r\x01")
    assert observe_dkms_key(machine, KERNEL).state == "unenrolled"
    machine.write("/sys/firmware/efi/mok-variables/MokListRT", b"header\x30\x82\xff\r\x01")
    assert observe_dkms_key(machine, KERNEL).state == "enrolled"


def test_a_tokens_pin_stays_on_the_node(machine):
    machine.write("/etc/dkms/framework.conf", "mok_signing_key='pkcs11:id=%01;pin-value=hunter2'\n")
    assert "hunter2" not in repr(observe_dkms_key(machine, KERNEL))


def test_a_pair_is_checked_with_the_real_openssl(tmp_path):
    for name, form in (("ours", "DER"), ("other", "DER"), ("armoured", "PEM")):
        request = "openssl req -new -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-outform", form]
        subprocess.run([*request.split(), *files], cwd=tmp_path, check=True, capture_output=True)
    assert examine_key(Host(), f"{tmp_path}/ours.key", f"{tmp_path}/ours.crt").state == "unenrolled"
    for key, certificate, words in (
        ("ours.key", "other.crt", "is not the certificate of"),
        ("armoured.key", "armoured.crt", "DER form"),
        ("other.crt", "ours.crt", "not a private key"),
        ("gone.key", "ours.crt", "There is no"),
    ):
        with pytest.raises(Refusal, match=f"signing_key_invalid.*{words}"):
            examine_key(Host(), f"{tmp_path}/{key}", f"{tmp_path}/{certificate}")


def test_dkms_may_have_a_key_for_each_kernel(machine):
    machine.write(
        "/etc/dkms/framework.conf", 'mok_certificate="/keys/${kernelver}.der"\nmok_signing_key=/keys/$kernelver\n'
    )
    machine.signing_key(ENROLLED, f"/keys/{KERNEL}", f"/keys/{KERNEL}.der")
    assert observe_dkms_key(machine, KERNEL).state == "enrolled"

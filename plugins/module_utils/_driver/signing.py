"""The key with which DKMS signs, and whether the kernel trusts it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._common.codes import signing as codes
from .._common.host import NOT_FOUND, Host
from .._common.os_release import os_release

DKMS_SETTINGS = "/etc/dkms/framework.conf"
ENROLLED, PENDING, UNENROLLED, MISSING = "enrolled", "pending", "unenrolled", "missing"
# shim's copies of the enrolled keys. The second is cut short where the firmware has little room.
_ENROLLED_KEYS = (
    "/sys/firmware/efi/mok-variables/MokListRT",
    "/sys/firmware/efi/efivars/MokListRT-605dab50-e046-4300-abb6-3dd810dd8b23",
)
_LARGEST_KEY_LIST = 1 << 18


@dataclass(frozen=True)
class SigningKey:
    # Paths on the node. The key may also be a pkcs11: URI, whose PIN is left out.
    key: str
    certificate: str
    state: str

    @property
    def enrolment_steps(self) -> str:
        confirm = "reboot, and at the machine's console choose Enroll MOK and give that password"
        if self.state == PENDING:
            return f"Its enrolment is requested, with a password. To finish, {confirm}."
        enrol = f"`mokutil --import {self.certificate}`, choose a password, {confirm}."
        if self.state == UNENROLLED:
            return f"Run {enrol}"
        folder = self.key.rpartition("/")[0]
        return (
            f"Make a key with `mkdir -p {folder} && openssl req -new -x509 -newkey rsa:2048 -nodes -days 36500 "
            f"-subj /CN=DKMS/ -addext extendedKeyUsage=codeSigning -keyout {self.key} -outform DER "
            f"-out {self.certificate}`. Then run {enrol}"
        )


def observe_dkms_key(host: Host, kernel: str) -> SigningKey:
    texts = (host.read(file) or "" for file in (DKMS_SETTINGS, *host.glob(f"{DKMS_SETTINGS}.d/*.conf")))
    pattern = r"""(?m)^[ \t]*(mok_signing_key|mok_certificate)=(?:"([^"]*)"|'([^']*)'|(\S*))"""
    given = {name: "".join(spellings) for name, *spellings in re.findall(pattern, "\n".join(texts))}
    given = {name: re.sub(r"\$\{?kernelver\b\}?", kernel, path) for name, path in given.items()}
    if os_release(host).get("ID") == "ubuntu" and not given.get("mok_signing_key"):
        return _judge(host, "/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der")
    return _judge(
        host,
        given.get("mok_signing_key") or "/var/lib/dkms/mok.key",
        given.get("mok_certificate") or "/var/lib/dkms/mok.pub",
    )


def examine_key(host: Host, key: str, certificate: str) -> SigningKey:
    """For a pair that the user names. DKMS would overwrite an incomplete one, and sign with a mismatched one."""
    remedy = "Check host_driver_signing_key and host_driver_signing_certificate, which are paths on the node."
    if absent := [path for path in (key, certificate) if not host.exists(path)]:
        raise codes.SIGNING_KEY_INVALID.refusal(f"There is no {' and no '.join(absent)}.", remedy)
    certified = host.run(["openssl", "x509", "-inform", "DER", "-in", certificate, "-noout", "-pubkey"])
    if certified.rc == NOT_FOUND:
        raise codes.SIGNING_KEY_INVALID.refusal(
            "The key cannot be checked without openssl.", "Install the package openssl on the node."
        )
    if not certified.ok:
        raise codes.SIGNING_KEY_INVALID.refusal(
            f"{certificate} is not a certificate in DER form.", "Convert a PEM file with `openssl x509 -outform DER`."
        )
    public = host.run(["openssl", "pkey", "-in", key, "-passin", "pass:", "-pubout"])
    if not public.ok:
        raise codes.SIGNING_KEY_INVALID.refusal(f"{key} is not a private key without a passphrase.", remedy)
    if public.stdout != certified.stdout:
        raise codes.SIGNING_KEY_INVALID.refusal(f"{certificate} is not the certificate of {key}.", remedy)
    return _judge(host, key, certificate)


def _judge(host: Host, key: str, certificate: str) -> SigningKey:
    in_token = key.startswith("pkcs11:")
    complete = host.exists(certificate) and (in_token or host.exists(key))
    return SigningKey(
        "pkcs11:" if in_token else key, certificate, _enrolment(host, certificate) if complete else MISSING
    )


def _enrolment(host: Host, certificate: str) -> str:
    # Its exit status has changed meaning between releases.
    tested = host.run(["mokutil", "--test-key", certificate])
    if tested.rc == NOT_FOUND:
        content = _bytes_of(host, certificate)
        return ENROLLED if content and any(content in _bytes_of(host, keys) for keys in _ENROLLED_KEYS) else UNENROLLED
    if "in the enrollment request" in tested.output:
        return PENDING
    return ENROLLED if re.search("is already (enrolled|in db|in the built-in)", tested.output) else UNENROLLED


def _bytes_of(host: Host, path: str) -> bytes:
    try:
        return host.head(path, _LARGEST_KEY_LIST)
    except OSError:
        return b""

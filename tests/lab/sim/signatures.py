"""Module signatures, in the kernel's real format, and a kernel that demands them."""

import struct
import subprocess
import tempfile
from pathlib import Path

# The enrolled certificate, in DER form. While it exists, the kernel loads nothing of NVIDIA's without its signature.
ENROLLED = Path("/var/lib/lab/enrolled.der")
_MAGIC = b"~Module signature appended~\n"
_TRAILER = struct.Struct(">BBBBB3xI")
_PKCS7 = 2
_DKMS_KEY = """
for file in /etc/dkms/framework.conf /etc/dkms/framework.conf.d/*.conf; do [ ! -e "$file" ] || . "$file"; done
echo "${mok_signing_key:-/var/lib/dkms/mok.key}" "${mok_certificate:-/var/lib/dkms/mok.pub}"
"""


def sign_as_dkms(module: bytes) -> bytes:
    """Unlike the real one, this DKMS makes no key where it finds none."""
    key, certificate = subprocess.check_output(["sh", "-c", _DKMS_KEY], text=True).split()
    if not Path(key).exists():
        return module
    options = ("-sign", "-binary", "-noattr", "-nocerts", "-outform", "DER", "-signer", certificate, "-inkey", key)
    signature = subprocess.check_output(["openssl", "cms", *options], input=module)
    return module + signature + _TRAILER.pack(0, 0, _PKCS7, 0, 0, len(signature)) + _MAGIC


def is_accepted(module: bytes) -> bool:
    if not ENROLLED.exists():
        return True
    if not module.endswith(_MAGIC):
        return False
    end = len(module) - len(_MAGIC) - _TRAILER.size
    start = end - _TRAILER.unpack_from(module, end)[-1]
    with tempfile.NamedTemporaryFile(dir="/run") as content:
        Path(content.name).write_bytes(module[:start])
        options = ("-verify", "-binary", "-noverify", "-inform", "DER", "-content", content.name, "-certfile", ENROLLED)
        verified = subprocess.run(
            ["openssl", "cms", *options], input=module[start:end], capture_output=True, check=False
        )
    return verified.returncode == 0

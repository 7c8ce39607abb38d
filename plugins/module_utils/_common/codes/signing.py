"""Findings about kernels that load only signed modules."""

from __future__ import annotations

from ..findings import Code

SIGNING_KEY_UNENROLLED = Code("signing_key_unenrolled", "error", "DKMS has no key that the kernel trusts.")
SIGNING_KEY_INVALID = Code("signing_key_invalid", "error", "The given key and certificate cannot sign a module.")
MODULE_UNTRUSTED = Code("module_untrusted", "error", "The kernel would reject the installed module's signature.")

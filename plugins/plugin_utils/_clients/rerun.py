"""The command that repeats the present run on one node, or on all."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._common.redact import redact

_REPEATED_OPTIONS = {"remote_user": "--user", "private_key_file": "--private-key", "become_user": "--become-user"}
_REPEATED_LISTS = {"inventory": "-i", "vault_ids": "--vault-id", "vault_password_files": "--vault-password-file"}
_REPEATED_FLAGS = {
    "become": "--become",
    "ask_pass": "--ask-pass",
    "become_ask_pass": "--ask-become-pass",
    "ask_vault_pass": "--ask-vault-pass",
}
# Users' values may hold passwords, and the next run may meet a lock whose job is alive.
_NEVER_REPEATED = ("operator_handoff_values", "gpufleet_break_lock")


def rerun_command(
    options: Mapping[str, Any], extra_vars: Mapping[str, Any], names: Sequence[str], host: str | None, *permissions: str
) -> str:
    """Of inline extra variables only the collection's own `names` are repeated, because others may be passwords."""
    names = [name for name in names if name not in _NEVER_REPEATED]
    argv = ["ansible-playbook", *(options.get("args") or ["gpufleet.nvidia.site"])]
    argv += [
        word for name, option in _REPEATED_LISTS.items() for each in options.get(name) or () for word in (option, each)
    ]
    argv += [
        word for name, option in _REPEATED_OPTIONS.items() if options.get(name) for word in (option, options[name])
    ]
    argv += [flag for name, flag in _REPEATED_FLAGS.items() if options.get(name)]
    argv += [word for given in options.get("extra_vars") or () if given.startswith("@") for word in ("-e", given)]
    ours = {name: extra_vars[name] for name in names if name in extra_vars and name not in permissions}
    if ours:
        argv += ["-e", redact(json.dumps(ours, default=str))]
    limit = host or options.get("subset")
    argv += ["--limit", limit] if limit else []
    argv += [word for permission in permissions for word in ("-e", f"{permission}=true")]
    command = shlex.join(map(str, argv))
    inline = any(not given.startswith("@") for given in options.get("extra_vars") or ())
    omitted = (inline and any(name not in names for name in extra_vars)) or options.get("ssh_common_args")
    return f"{command}  # and your other options" if omitted else command

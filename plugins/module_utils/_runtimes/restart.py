"""Restart a runtime, and go back to its old files if it does not return."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._common.codes import toolkit as codes
from .._common.findings import Refusal
from .._common.host import Host
from .._common.redact import redact
from .._common.wait import pause
from .._node.systemd import observe_units
from .cri import CriStatus, query_cri
from .snapshot import discard_snapshot, read_snapshot, restore_snapshot

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

_POLL_SECONDS = 0.25
_CRASHES_BEFORE_GIVING_UP = 3
# k0s may take 30 s to begin watching its drop-ins, then waits 3 s for more changes and 5 s to respawn.
_RESPAWN_SECONDS = 45
_BUNDLED_CTR = {"/k0s/": ["k0s", "ctr"], "/microk8s/": ["/snap/microk8s/current/bin/ctr"]}


class Down(Exception):
    """The runtime did not come back."""


def restart_safely(
    module: AnsibleModule, host: Host, service: str, socket: str, handler: str, timeout: int
) -> dict[str, Any]:
    old_files = read_snapshot(host, query_cri(host, socket).pid)

    def go_back() -> CriStatus:
        restore_snapshot(module, host, old_files)
        return restart_service(host, service, socket, timeout)

    try:
        cri = restart_service(host, service, socket, timeout)
    except Down as down:
        restored = f"The old {', '.join(old_files)} is back, and the new one is kept as a backup; "
        raise restart_failed(down, service, restored if old_files else None, go_back) from None
    discard_snapshot()
    require_handler(cri, service, handler)
    return {"changed": True}


def restart_failed(down: Down, service: str, restored: str | None, go_back: Callable[[], CriStatus]) -> Refusal:
    """Go back, and say how that went. `restored` describes it, or is None where no file was changed."""
    outcome = "No file was changed for this restart, so the cause is an earlier edit."
    if restored:
        try:
            go_back()
            outcome = f"{restored}the CRI works again."
        except Down:
            outcome = f"{restored}the CRI is still down, so the cause is an earlier edit."
    return codes.RUNTIME_RESTART_FAILED.refusal(f"{down} {outcome}", f"Read `journalctl -u {service}`.")


def require_handler(cri: CriStatus, service: str, handler: str) -> None:
    if not (cri.settings and handler in cri.settings.handlers):
        raise codes.RUNTIME_HANDLER_MISSING.refusal(
            f"{service} restarted and works, but its CRI has no {handler} handler.",
            f"Read `journalctl -u {service}` for the config that it loaded and the runtimes that it found.",
        )


def await_respawn(host: Host, service: str, socket: str, old_pid: int | None, timeout: int) -> CriStatus:
    """Wait for k0s to replace its containerd, which leaves the unit and its kubelet as they are."""
    began, respawned = time.monotonic(), False
    while True:
        pause(_POLL_SECONDS)
        cri = query_cri(host, socket)
        is_new = cri.pid not in (None, old_pid)
        if is_new and cri.ready:
            return cri
        respawned = respawned or is_new
        overdue = time.monotonic() - began > (timeout if respawned else min(timeout, _RESPAWN_SECONDS))
        if overdue or (is_new and _cri_failed_to_load(host, socket)):
            what = "did not restart containerd" if cri.ready else f"restarted containerd, and {cri.error}"
            raise Down(f"{service} {what}.{_last_error(host, service)}")


def restart_service(host: Host, service: str, socket: str, timeout: int) -> CriStatus:
    """containerd stays `active` when its CRI plugin fails to load, so the unit's state alone proves nothing."""
    before = observe_units(host, [service])[service].invocation
    # A crash loop may have used up the unit's start limit.
    host.run(["systemctl", "reset-failed", service])
    # RKE2 and k3s have no start timeout, so the deadline is ours.
    queued = host.run(["systemctl", "restart", "--no-block", service])
    if not queued.ok:
        raise Down(f"{service} cannot be restarted: {queued.output}")
    deadline = time.monotonic() + timeout
    starts = set()
    while True:
        pause(_POLL_SECONDS)
        unit = observe_units(host, [service])[service]
        cri = query_cri(host, socket)
        starts |= {unit.invocation} - {before, ""}
        started = unit.invocation in starts and unit.active_state == "active"
        if started and cri.ready:
            return cri
        crashing = len(starts) > _CRASHES_BEFORE_GIVING_UP or (starts and unit.active_state == "failed")
        # Plugins load once, so there is no use in waiting for one that failed.
        if crashing or (started and _cri_failed_to_load(host, socket)) or time.monotonic() > deadline:
            raise Down(
                f"After the restart {service} is {unit.active_state}, and {cri.error or 'not up in time'}."
                + _last_error(host, service)
            )


def _cri_failed_to_load(host: Host, socket: str) -> bool:
    ctr = next((command for hint, command in _BUNDLED_CTR.items() if hint in socket), ["ctr"])
    plugins = host.run([*ctr, "--address", socket, "plugins", "ls"], timeout=10).stdout
    return re.search(r"(?m)^\S+\s+cri\s.*\serror\s*$", plugins) is not None


def _last_error(host: Host, service: str) -> str:
    journal = host.run(["journalctl", "--unit", service, "--lines=200", "--output=cat", "--no-pager"]).stdout
    signs = 'failed to (load plugin|resolve config)|level=fatal|(^|msg=")containerd: '
    errors = [line for line in journal.splitlines() if re.search(signs, line)]
    return redact(f" Its log says: {errors[-1][:500]}.") if errors else ""

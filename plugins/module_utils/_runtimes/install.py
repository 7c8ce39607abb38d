"""Write the handler's drop-in, see the runtime load it, and take it back if the CRI stays down."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._common.files import encode, read_exactly, remove_file, write_file
from .._common.host import Host
from .cri import CriStatus, query_cri
from .restart import Down, await_respawn, require_handler, restart_failed, restart_service

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


def install_drop_in(
    module: AnsibleModule, host: Host, path: str, text: str | None = None, restart: dict[str, Any] | None = None
) -> dict[str, Any]:
    """No `text` removes the file. It gets no backup, which CRI-O would load as well."""
    old = read_exactly(host, path)
    diff = {"before_header": path, "after_header": path, "before": old or "", "after": text or ""}
    result = {"changed": old != text or restart is not None, "diff": diff}
    if module.check_mode or not result["changed"]:
        return result

    def put(content: str | None) -> None:
        if content is not None:
            write_file(module, host.path(path), encode(content), backup=False)
        elif host.exists(path):
            remove_file(host.path(path))

    if restart is None:
        put(text)
        return result
    service, socket, timeout = restart["service"], restart["socket"], restart["timeout"]
    first_pid = query_cri(host, socket).pid

    def load(content: str | None) -> CriStatus:
        before = query_cri(host, socket)
        put(content)
        if not restart["by_itself"]:
            return restart_service(host, service, socket, timeout)
        if content != text and before.ready and before.pid == first_pid:  # It never took the new file up.
            return before
        return await_respawn(host, service, socket, before.pid, timeout)

    try:
        cri = load(text)
    except Down as down:
        restored = f"{path} is {'removed again' if old is None else 'as it was'}; " if old != text else None
        raise restart_failed(down, service, restored, lambda: load(old)) from None
    require_handler(cri, service, restart["handler"])
    return result

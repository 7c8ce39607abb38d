"""The K8S_AUTH_* variables of AWX's Kubernetes credential, which kubectl and helm do not read."""

from __future__ import annotations

import atexit
import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import BOOLEANS_FALSE

from .._common.temporary import needing_room

_WRITTEN: list[str] = []


@atexit.register
def forget() -> None:
    """For the controller's workers to call, which end without running exit handlers."""
    while _WRITTEN:
        os.unlink(_WRITTEN.pop())


def connection(kubeconfig: str | None, context: str | None) -> tuple[str | None, str | None]:
    """The kubeconfig and context to use. The collection's own variables come first."""
    if kubeconfig or context:
        return kubeconfig, context
    if not os.environ.get("K8S_AUTH_HOST"):
        return os.environ.get("K8S_AUTH_KUBECONFIG"), os.environ.get("K8S_AUTH_CONTEXT")
    # A file that only we can read keeps the token off the command line.
    descriptor, path = tempfile.mkstemp(suffix=".json")
    _WRITTEN.append(path)
    with needing_room("a kubeconfig"), os.fdopen(descriptor, "w") as file:
        json.dump(kubeconfig_of(os.environ), file)
    return path, None


def kubeconfig_of(environment: Mapping[str, str]) -> dict[str, Any]:
    def given(**names: str) -> dict[str, str]:
        return {key: value for key, name in names.items() if (value := environment.get(f"K8S_AUTH_{name}", "").strip())}

    host = environment["K8S_AUTH_HOST"].strip()
    unverified = environment.get("K8S_AUTH_VERIFY_SSL", "").strip().lower() in BOOLEANS_FALSE
    trust = {"insecure-skip-tls-verify": True} if unverified else given(**{"certificate-authority": "SSL_CA_CERT"})
    user = given(token="API_KEY", **{"client-certificate": "CERT_FILE", "client-key": "KEY_FILE"})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "given", "cluster": {"server": host if "://" in host else f"https://{host}", **trust}}],
        "users": [{"name": "given", "user": user}],
        "contexts": [{"name": "given", "context": {"cluster": "given", "user": "given"}}],
        "current-context": "given",
    }

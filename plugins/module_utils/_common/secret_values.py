"""Which of a chart's values look like secrets, and so must not be written for Git."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .redact import SECRET_NAME, credentials_in, queries_in
from .value_tree import walk

_SECRET_WORD = re.compile(rf"\w*{SECRET_NAME}|pass|pwd?|pat|creds?|pin|sas|bearer")
_ENCODING = re.compile(r"b64|base64|enc|encoded|hex|json|plain|raw|value|data|\d+")
# TOKEN_FILE is about a secret, and LABEL_KEY is another kind of key.
_ABOUT = re.compile(
    r"(?:file|path|dir|name|ref|url|uri|endpoint|host|port|type|mode|method|provider|ttl|timeout|seconds|expiry|"
    r"length|limit|enabled|header|user|username|id|namespace|audience|spec)s?"
)
_OTHER_KEY = re.compile(r"public|pub|gpg|label|annotation|taint|toleration|topology|selector|cache|sort|map")
# These hold the name or the checksum of a Secret, not its content.
_REFERS_TO_A_SECRET = re.compile(r"(?:pull|existing|from|tls)[_-]?secret$|\bchecksum/", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    r"""\bkind["']?: *["']?Secret\b|-----BEGIN [A-Z ]*PRIVATE KEY"""
    r"|hooks\.slack\.com/services/|^(?:Bearer|Basic) \S{12,}$"
    r"|\b(?:gh[pousr]_|github_pat_|glpat-|nvapi-|xox[abp]-)[\w-]{20}|\bhf_[A-Za-z]{30}|\bAKIA[A-Z0-9]{16}"
    r"|\beyJ[\w-]{10,1024}\.eyJ"
)
_VARIABLE_IN_TEXT = re.compile(r"""\bname["']?: *["']?([\w.-]{1,256})["']?,?\s+["']?value["']?: *["']?([^\s"']+)""")
_RANDOM = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=(?:\D*\d){2})[A-Za-z0-9+][A-Za-z0-9+/]{23,}={0,2}")
_PLACEHOLDER = r"\$\(\w+\)|\$\{\w+\}|\{\{.*\}\}"
# A switch, a file, or what Kubernetes, Flux or a template fills in.
_HARMLESS = re.compile(rf"|true|false|yes|no|on|off|none|0|1|(?:/[\w.-]+){{2,}}/?|(?:[^:]*:)?(?:{_PLACEHOLDER})")
_HARMLESS_PARAMETER = re.compile(
    r"(?:ref|rev|tag|branch|version|v|arch|repo|release|format|timeout|lang|view|tab|sslmode)=[\w./-]*"
    rf"|[\w-]+=(?:\d{{0,3}}|true|false|{_PLACEHOLDER})"
)


def find_secrets(values: Any) -> Iterator[str]:
    """The path of each, with the name of an `env` entry."""
    for path, value in walk(values):
        if is_secret(path if "/" in path else path.rpartition(".")[2], value):
            yield f"{path} ({value['name']})" if is_variable(value) else path


def is_secret(key: str, value: Any) -> bool:
    if is_variable(value):
        text = str(value["value"])
        return _is_credential(value["name"], value["value"], in_env=True) or bool(_RANDOM.fullmatch(text))
    if isinstance(value, dict):
        return value.get("kind") == "Secret"
    if isinstance(value, list):
        return any(
            str(option).startswith("--") and "=" not in option and _is_credential(option, argument)
            for option, argument in zip(value, value[1:])
            if not str(argument).startswith("-")
        )
    return (isinstance(value, str) and _holds_secret(value)) or _is_credential(key, value)


def is_variable(value: Any) -> bool:
    """An entry of an `env` list, or of a probe's headers."""
    return isinstance(value, dict) and isinstance(value.get("name"), str) and "value" in value


def _holds_secret(text: str) -> bool:
    parameters = (each for query in queries_in(text) for each in query.split("&"))
    return (
        bool(_SECRET_IN_TEXT.search(text))
        or not all(map(_HARMLESS.fullmatch, credentials_in(text)))
        or not all(map(_HARMLESS_PARAMETER.fullmatch, parameters))
        or any(_is_credential(name, value, in_env=True) for name, value in _VARIABLE_IN_TEXT.findall(text))
    )


def _is_credential(name: str, value: Any, *, in_env: bool = False) -> bool:
    if type(value) not in (str, int, float) or _HARMLESS.fullmatch(str(value).lower()):
        return False
    if _REFERS_TO_A_SECRET.search(name):
        return False
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", re.sub(r"\[\d+]$", "", name))
    words = [word for word in re.findall(r"[a-z0-9]+", spaced.lower()) if not _ENCODING.fullmatch(word)]
    if not words:
        return False
    if words[-1] == "key":  # A toleration's `key` is no secret, but LICENSE_KEY is.
        return not _OTHER_KEY.fullmatch(words[-2]) if len(words) > 1 else in_env
    if in_env and not _ABOUT.fullmatch(words[-1]):
        return any(map(_SECRET_WORD.fullmatch, words))
    return bool(_SECRET_WORD.fullmatch(words[-1]))

"""Read values as users type them. Each reader raises ValueError with what it would accept."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

import yaml
from ansible.module_utils.parsing import convert_bool

Reader = Callable[[Any], Any]


class Misspelt(ValueError):
    """From a reader of booleans, numbers or choices, to which nobody gives a password."""


def boolean(value: Any) -> bool:
    try:
        return bool(convert_bool.boolean(str(value)))
    except TypeError:
        raise Misspelt("true or false (also yes, no, on, off, 1, 0)") from None


def number(minimum: int) -> Reader:
    def read(value: Any) -> int:
        # Jinja's division always gives a fraction.
        digits = str(value).strip().removesuffix(".0")
        if not re.fullmatch("[0-9]{1,9}", digits) or int(digits) < minimum:
            raise Misspelt(f"a whole number of {minimum} or more, with at most nine digits")
        return int(digits)

    return read


def count_or_percentage(value: Any) -> str:
    text = str(value).strip().removesuffix(".0")
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}|(100|[1-9][0-9]?) ?%", text):
        raise Misspelt("a whole number of 1 or more, or a percentage from 1% to 100%")
    return text.replace(" ", "")


def one_of(*choices: str) -> Reader:
    """A hyphen and an underscore count as the same."""
    by_spelling = {choice.replace("-", "_"): choice for choice in choices}

    def read(value: Any) -> str:
        spelt = str(value).strip().lower().replace("-", "_")
        if spelt not in by_spelling:
            raise Misspelt(f"one of {', '.join(choices)}")
        return by_spelling[spelt]

    return read


def matching(pattern: str, description: str) -> Reader:
    def read(value: Any) -> str:
        is_text = isinstance(value, (str, int)) and not isinstance(value, bool) and "\0" not in str(value)
        if not is_text or not re.fullmatch(pattern, str(value).strip()):
            raise ValueError(description)
        return str(value).strip()

    return read


text = matching(".+", "one line of text")
# kubectl would get a file's content, as JSON or base64, on its command line, and quote it in its error.
file_path = matching(r'(?!.*[^/]{256})[^"\n]+', "the file's path, not its content")
_NO_CREDENTIALS = "without credentials, which belong in /etc/apt/auth.conf.d or in a .repo file on the node"
repository_url = matching(r"(https?|file)://[^\s@]+", f"an http, https or file URL {_NO_CREDENTIALS}")
key_location = matching(r"((https?|file):/)?/[^\s@]+", f"a path on the node, or a URL {_NO_CREDENTIALS}")
node_path = matching(r"/[\w./+-]+", "an absolute path on the node, of letters, digits and ./_+-")


def word(value: Any, description: str) -> str:
    """A scalar as it was typed before YAML gave it a type."""
    if not isinstance(value, (str, int, float)):
        raise ValueError(description)
    return str(value).lower() if isinstance(value, bool) else str(value)


def items(value: Any) -> list[Any]:
    """A list, one entry, or text: `-e name=a,b` and `-e 'name=["a", "b"]'` both give text."""
    if isinstance(value, (list, tuple)):
        return list(value)
    if not isinstance(value, str):
        return [value]
    return _written_list(value) if value.lstrip().startswith("[") else list(value.replace(",", " ").split())


def _written_list(value: str) -> list[Any]:
    try:
        found = yaml.load(str(value), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        found = None
    if not isinstance(found, list):
        raise ValueError("a list whose brackets and quotes are closed")
    return found


def command(value: Any) -> tuple[str, ...]:
    # `[ -e FILE ]` is a command too.
    if isinstance(value, str) and not re.match(r"""\s*\[\s*["'\]]""", value):
        return _shell_words(value)
    return tuple(word(each, "a command, as text or as a list of its words") for each in items(value))


def _shell_words(line: str) -> tuple[str, ...]:
    try:
        words = shlex.split(line)
    except ValueError:
        raise ValueError("a command whose quotes are closed") from None
    if re.search(r"[|&;<>]", re.sub(r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", line)):
        raise ValueError("""a single command, or sh -c "..." around it: no shell reads |, &, ;, < or >""")
    return tuple(words)


def toolkit_version(value: Any) -> str:
    return str(matching(r"v?\d+\.\d+\.\d[\w.~+-]*", "a full version, such as 1.20.0")(value)).removeprefix("v")


def registry(value: Any) -> str:
    read = matching(r"[\w.-]+(:\d+)?(/[\w.-]+)*/*", "a registry's host and path, with no scheme")
    return str(read(value)).rstrip("/")


def branch(value: Any) -> int:
    return int(matching("[0-9]{3}", "a branch of three digits; a full version goes in host_driver_version")(value))


driver_version = matching(r"\d{3}(\.\d+){1,2}", 'a full driver version in quotes, such as "580.95.05"')


def namespaced_names(value: Any) -> tuple[str, ...]:
    return tuple(map(matching(r"[a-z0-9-]+/[a-z0-9.-]+", "a list of names, each namespace/name"), items(value)))


def package_list(value: Any) -> tuple[str, ...]:
    # apt reads a final - or _ as an order to remove.
    read = matching(
        r"[a-z0-9][\w.+-]*[a-zA-Z0-9+](:\w+)?(=[\w.+~:-]*\w)?", "a list of packages, each name or name=version"
    )
    return tuple(map(read, items(value)))


def module_options(value: Any) -> tuple[tuple[str, str, str], ...]:
    """Module, parameter and value. As on the kernel's command line, `module.parameter` names another module."""
    description = (
        "a mapping of module parameters to values, such as {NVreg_EnableGpuFirmware: 0, nvidia_drm.modeset: 1}"
    )
    if not isinstance(value, Mapping):
        raise ValueError(description)
    options = []
    for key, setting in value.items():
        module, __, parameter = matching(r"(nvidia[\w-]*\.)?\w+", description)(key).rpartition(".")
        spelt = matching(r'[^"\\#\n\r]+', description)(int(setting) if isinstance(setting, bool) else setting)
        options.append((module or "nvidia", parameter, spelt))
    return tuple(sorted(options))

"""Find the programs that the collection runs, by reading its Python, its tasks and its shell scripts."""

import ast
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

_RUNNERS = ("run", "run_into", "must_run", "run_when_unlocked")
_WRAPPERS = ("capture", "within", "reply_with_output", "timeout", "env", "attempt")


def in_python(source: str) -> set[str]:
    """The program of each command. Where the source computes it, that expression in braces."""
    tree = ast.parse(source)
    constants = {ast.unparse(each.targets[0]): each.value for each in tree.body if isinstance(each, ast.Assign)}
    calls = (each for each in ast.walk(tree) if isinstance(each, ast.Call))
    return {_program(argv, constants) for call in calls if (argv := _command(call))}


def in_tasks(text: str) -> set[str]:
    commands = (task[key] for task in _mappings(yaml.safe_load(text)) for key in task if _runs_commands(key))
    words = (each.get("argv") or each["cmd"] if isinstance(each, dict) else each for each in commands)
    return {each[0] if isinstance(each, list) else _first_word(each) for each in words}


def in_shell(script: str) -> set[str]:
    """Words in a command's place that are neither bash's own nor the script's functions."""
    own = subprocess.run(["bash", "-c", "compgen -bk"], capture_output=True, text=True, check=False).stdout.split()
    code = re.sub(r"(?m)^\s*#.*|\\\n|'[^'\n]*'|\[\[.*?\]\]|\(\(.*?\)\)", " ", script)
    found = set()
    for command in re.split(r"[\n;|]|&&|[$<]\(|\{ |\b(?:then|else|do|if|while|until)\s", code):
        words = command.split()
        wrapped = False
        while words and (words[0] in _WRAPPERS or re.match(r'["$-]' if wrapped else r"!|\w+=[^(]*$", words[0])):
            wrapped = wrapped or words[0] in _WRAPPERS
            found |= {words.pop(0)} & set(_WRAPPERS)
        found |= set(re.findall(r"^[a-z][\w-]*(?=\)?\"?$)", words[0] if words else ""))
    return found - set(own) - shell_functions(script)


def shell_functions(script: str) -> set[str]:
    return set(re.findall(r"(?m)^(\w+)\(\)", script))


def _command(call: ast.Call) -> ast.expr | None:
    receiver, __, name = ast.unparse(call.func).rpartition(".")
    arguments = call.args[1:] if name in ("run_into", "must_run", "run_when_unlocked") else call.args
    if not arguments:
        return None
    on_a_host = (
        receiver.lower().endswith(("host", "host()")) or name in _RUNNERS[2:] or isinstance(arguments[0], ast.List)
    )
    takes_words = name == "operation" or (receiver.endswith("scratch") and name in ("run", "apt"))
    return arguments[0] if (name in _RUNNERS and on_a_host) or takes_words else None


def _program(argv: ast.expr, constants: dict[str, ast.expr]) -> str:
    if isinstance(argv, ast.BinOp):
        return _program(argv.left, constants)
    if isinstance(argv, ast.List | ast.Tuple):
        return _program(next(each for each in argv.elts if "chroot" not in ast.unparse(each)), constants)
    if isinstance(argv, ast.Constant):
        return Path(argv.value).name
    text = ast.unparse(argv)
    return _program(constants[text], constants) if text in constants else f"{{{text}}}"


def _runs_commands(key: object) -> bool:
    return (
        re.fullmatch(r"ansible\.builtin\.(command|shell|raw|script)|gpufleet\.nvidia\.private_command", str(key))
        is not None
    )


def _first_word(command: str) -> str:
    """Of a command line, or of a template that begins with a list."""
    listed = re.match(r"\{\{ \['([\w-]+)'", command)
    return listed[1] if listed else command if command.startswith("{{") else command.split()[0]


def _mappings(value: object) -> Iterator[dict]:
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _mappings(each)

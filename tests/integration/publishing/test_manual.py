"""The manual and the messages name only what exists, and in the reader's words."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.catalogue import catalogue
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.unknown import unknown_variables

from tests.lab.layout import CHECKOUT

PAGES = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("roles/*/README.md")]
CODES = {code.name for code in catalogue()}
PRIVATE_WORDS = (
    r"(?i)\b(fenc(e|es|ed|ing)|way back|sound|mend(s|ed|ing)?|pass(es|ed)? over|(its|their|in|a|one|'s) turns?)\b"
)
SPECS = {
    file.parts[-3]: yaml.safe_load(file.read_text())["argument_specs"]["main"]
    for file in CHECKOUT.glob("roles/*/meta/argument_specs.yml")
}


@pytest.fixture(scope="module")
def texts():
    """By place: each page, and each sentence in the code."""
    found = {str(page.relative_to(CHECKOUT)): page.read_text() for page in PAGES}
    for file in CHECKOUT.glob("plugins/*_utils/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
                found[f"{file.relative_to(CHECKOUT)}:{node.lineno}:{node.col_offset}"] = node.value
    return found


def test_no_private_word_is_used(texts):
    assert {place: hit[0] for place, text in texts.items() if (hit := re.search(PRIVATE_WORDS, text))} == {}


def test_every_variable_and_playbook_that_is_named_exists(texts):
    public = {
        file.stem for folder in ("playbooks", "roles", "plugins/modules") for file in CHECKOUT.glob(f"{folder}/*")
    }
    names = {name for text in texts.values() for name in re.findall(r"(?<![\w/])[a-z]+_[a-z_]*[a-z]\b(?!\.py)", text)}
    unknown = unknown_variables(names - public - CODES, is_audit=True)
    # The manual's example of a misspelt name.
    assert [each.message.split()[0] for each in unknown] == ["container_toolkit_verison"]
    assert {name for text in texts.values() for name in re.findall(r"gpufleet\.nvidia\.([a-z0-9_]+)", text)} <= public


def test_the_troubleshooting_page_names_real_codes():
    rows = re.findall(r"(?m)^\| (`.*?) \|", (CHECKOUT / "docs/troubleshooting.md").read_text())
    assert set() < set(re.findall(r"`([a-z]+_[a-z_]+)`", " ".join(rows))) <= CODES


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path


def test_the_walk_through_shows_its_files_whole():
    page, folder = (CHECKOUT / "docs/first-fleet.md").read_text(), CHECKOUT / "examples/first-fleet"
    files = {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("*.*")}
    shown = dict(re.findall(r"(?s)```(?:yaml|ini)\n# (\S+)\n(.*?)```", page))
    assert shown == {name: text.removeprefix("---\n") for name, text in files.items()}


def test_every_tarball_that_is_named_has_the_collections_version():
    version = yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"]
    files = [*PAGES, *CHECKOUT.glob("examples/*/*.yml")]
    assert {each for file in files for each in re.findall(r"nvidia-([\d.]+)\.tar", file.read_text())} == {version}
    assert re.search(r"(?m)^## (.*)", (CHECKOUT / "CHANGELOG.md").read_text())[1] == version


@pytest.mark.parametrize("role", sorted(SPECS))
def test_a_roles_example_uses_the_role_and_its_variables(role):
    (play,) = yaml.safe_load(SPECS[role]["examples"])
    holders = [play, *play.get("roles", ()), *play.get("tasks", ())]
    variables = {name: value for each in holders for name, value in each.get("vars", {}).items()}
    assert f"gpufleet.nvidia.{role}\n" in SPECS[role]["examples"]
    assert set() < variables.keys() <= {name for spec in SPECS.values() for name in spec["options"]}
    read_settings(variables)


def test_ansible_doc_shows_a_roles_example_and_the_shared_options():
    command = [Path(sys.executable).with_name("ansible-doc"), "--type=role", "gpufleet.nvidia.host_driver"]
    env = {"ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / ".cache/collections"), "LC_ALL": "C.UTF-8"}
    shown = subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL, text=True)
    assert ("role: gpufleet.nvidia.host_driver" in shown, "gpufleet_max_unavailable" in shown) == (True, True)

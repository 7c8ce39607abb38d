import tomllib
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.secrets import Concealed, for_display
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.syntax import statements, strings
from hypothesis import given, settings
from hypothesis import strategies as st

FIXTURES = Path(__file__).parent / "fixtures"
PIECES = [*"\"'\\[]{}=#., \t\n\r", "\udce9", '"""', "'''", "a", "password", "://u:p@", "<hidden-0>", "\\U99999999"]


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_survives_splitting_and_concealing(text):
    assert "".join(each.text for each in statements(text)) == text
    concealed = Concealed(text)
    assert concealed.reveal(concealed.text.encode().decode()) == text
    assert concealed.text.count("\n") == text.count("\n")


def test_strings_and_arrays_do_not_end_a_statement_early():
    text = 'a = """\n[not.a.table]\n"""\n[ b . "c.d" ] # x\ne.f = [ # ]\n "]", \'#\',\n] # y\n[[g]]\n[[g]]\nh = 1'
    keys = [each for each in statements(text) if each.kind == "key"]
    assert [(each.path, each.line) for each in keys] == [
        (("a",), 1),
        (("b", "c.d", "e", "f"), 5),
        (("g", "[1]", "h"), 10),
    ]
    assert (strings(keys[1].value), keys[1].tail) == (["]", "#"], " # y\n")


@pytest.mark.parametrize(
    "text",
    [
        (FIXTURES / "tuned.toml").read_text(),
        '\'password\' = \'s3cret\'\n"identitytoken" = "a\\"s3cret"',
        'password = """\ns3cret\\\n  s3cret"""',
        'x = {auth = {password = "s3cret"}, y = 1}',
        '[plugins.cri.registry.headers]\nX-JFrog-Art-Api = ["s3cret"] # was = "s3cret"\n# X-Old = "s3cret"',
        '[host."https://r.example".header]\n"x-custom" = \'s3cret\'',
        'registry.headers.X-Key = [\n  "s3cret",\n]',
        'registry = {headers = {"X-A" = ["}", "s3cret"], B = "s3cret"}, config_path = "/etc"}',
        '[stream_processors.a]\nenv = ["PIN=s3cret"]',
        'endpoint = ["https://r.example/v2?sig=s3cret"]',
        'Authorization = [\n  "Basic s3cret", # s3cret\n  "s3cret]",\n]',
        'env = ["EMPTY_TOKEN=", "API_TOKEN=s3cret", "x"]',
        '# password = "s3cret"\nmax_token = 5\nuse_auth = true',
    ],
)
def test_concealed_toml_has_no_secret_and_is_still_toml(text):
    concealed = Concealed(text).text
    assert "s3cret" not in concealed
    assert tomllib.loads(concealed).keys() == tomllib.loads(text).keys()


@pytest.mark.parametrize(
    "text",
    [
        'password = "s3cret',
        "password = s3cret",
        "password = \u201cs3cret\u201d",
        'password: "s3cret"',
        '[registry.headers]\rX-Key = "s3cret"\r',
        '[registry.configs."r.example".auth]\npasword "s3cret"',
        "\ufeff[registry.headers]\r\nX-Key = s3cret\r\n",
    ],
)
def test_a_mistyped_secret_is_concealed_too(text):
    assert "s3cret" not in for_display(Concealed(text).text)


def test_settings_beside_headers_stay_readable():
    text = 'a = {headers = {X = "s3cret"}, path = "/etc"}\n[b.headers]\nX = "s3cret"\n\n# Runtimes\n[c]\nd = "e"\n'
    assert for_display(Concealed(text).text) == text.replace("s3cret", "********")


def test_a_secret_quoted_in_an_error_is_scrubbed():
    assert Concealed('auth = "s3cret"').scrub("Can't convert s3cret(string)") == "Can't convert ********(string)"

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.env_file import parse_env, quote
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  A = b c  \r\n", {"A": "b c"}),
        ("A=1\nA=2", {"A": "2"}),
        ("# A=1\n; B=2\nnonsense\nC=\n", {"C": ""}),
        ("export A=1\n", {}),
        ("A=$B:${C} # why\n", {"A": "$B:${C} # why"}),
        ("A=one\\\ntwo\n", {"A": "onetwo"}),
        ('A=it\'s "so"\n', {"A": 'it\'s "so"'}),
        ("A='one\ntwo' \"three\" four\n", {"A": "one\ntwothreefour"}),
        ('A="\\$ \\n \\""\n', {"A": '$ \\n "'}),
        ("\ufeffA=1\n", {"A": "1"}),
    ],
)
def test_systemd_syntax(text, expected):
    assert parse_env(text) == expected


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("a/ \t\n\r\\'\"$`#=é"), st.sampled_from(["", "'", '"']))
def test_a_quoted_value_reads_back(value, like):
    assert parse_env(f"A={quote(value, like)}\nB=1\n") == {"A": value, "B": "1"}

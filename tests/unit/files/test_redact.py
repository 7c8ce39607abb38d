import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.redact import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("http://me:s3cret@proxy:3128/x", "http://********@proxy:3128/x"),
        ("http://me:s3/c@r#et@proxy", "http://********@proxy"),
        ("https://s3cret@git.example/repo", "https://********@git.example/repo"),
        ("HTTP_PROXY=me:s3cret@proxy:3128", "HTTP_PROXY=********@proxy:3128"),
        ('password = "s3 \\" cret" # why', 'password = "********" # why'),
        ("identitytoken='s3cret'", "identitytoken='********'"),
        ('password = """\ns3cret\n"""\nnext = 1', 'password = """********"""\nnext = 1'),
        ('password = "s3cret\nnext = 1', 'password = "********\nnext = 1'),
        ('auth = {username = "me", password = "s3cret"}', 'auth = {username = "me", password = "********"}'),
        ('{"auth":"s3cret","x":1}', '{"auth":"********","x":1}'),
        ('Authorization = ["Basic s3cret"]', "Authorization = [********]"),
        ("Authorization: Bearer s3cret sent", "Authorization: ******** sent"),
        ("RKE2_TOKEN=s3 cret\nHOME=/root", "RKE2_TOKEN=********\nHOME=/root"),
        ("rke2 agent --token s3cret --debug", "rke2 agent --token ******** --debug"),
        ("CORP\\bob:s3cret@p:3128", "********@p:3128"),
        ("via (bob@corp.example:s3/cret@p:3128)", "via (********@p:3128)"),
        ("http://bob:123/s3cret@p:3128", "http://********@p:3128"),
        ("https://blob.example/a.deb?sv=1&sig=s3cret: 403", "https://blob.example/a.deb?********: 403"),
        ('{"u": "https://me:pw@h/x?s3cret"}', '{"u": "https://********@h/x?********"}'),
        ("GET /a.deb?sig=s3cret failed", "GET /a.deb?******** failed"),
    ],
)
def test_secrets_are_hidden(text, expected):
    assert redact(text) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "https://registry.example:5000/pause@sha256:abc",
        "image = pause:3.9@sha256:abc",
        '[registry.configs."registry.example".auth]',
        'password = ""',
        "NO_PROXY=10.0.0.0/8,.svc",
        "mailto:gpu-team@example.org",
        "ssh://git@github.com/acme/infra.git",
        "pci.gpus[?architecture=='ampere']",
        "Did you mean driver.version?",
    ],
)
def test_other_text_is_kept(text):
    assert redact(text) == text

from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts import gitops
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.charts.fleets import env, fleets, rendered

LABELS = {"pod-security.kubernetes.io/enforce": "privileged"}
HTTPS = gitops.Source("gpus", "gpu-system", "gpu-operator", "https://charts.example/nvidia", "v26.7.0", LABELS)
PLACE = gitops.ArgoPlace("default", "argocd", "https://kubernetes.default.svc")
VALUES = {"driver": {"enabled": False}}
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


class Tagged(str):
    def __str__(self):  # pylint: disable=invalid-str-returned
        return self


def test_the_bytes_depend_on_neither_order_nor_type_nor_identity():
    shared = [Tagged("x")]
    text = gitops.values_file({Tagged("b"): shared, "a": shared, "c": "one\ntwo\n"})
    assert text == "---\na:\n  - x\nb:\n  - x\nc: |\n  one\n  two\n"


@pytest.mark.parametrize("text", ["y", "N", "1e3", "0o7", "089", "580", "580.82", "on"])
def test_text_that_helm_would_read_as_another_type_is_quoted(text):
    assert gitops.values_file({"key": text}) == f"---\nkey: '{text}'\n"


@settings(max_examples=30, deadline=None)
@given(st.lists(st.dictionaries(st.text(), TREES, max_size=3), max_size=3))
def test_manifests_read_back_as_written(objects):
    assert list(yaml.safe_load_all(gitops.manifests_file(objects))) == objects


def test_flux_gets_a_namespace_a_repository_and_a_release():
    namespace, repository, release = gitops.flux_objects(HTTPS, VALUES)
    assert namespace["metadata"] == {"name": "gpu-system", "labels": LABELS}
    assert repository["spec"] == {"interval": "1h", "url": HTTPS.repository}
    assert release["spec"]["chart"]["spec"]["sourceRef"]["name"] == repository["metadata"]["name"]
    assert (release["spec"]["values"], release["spec"]["upgrade"]) == (VALUES, {"crds": "CreateReplace"})


def test_argo_labels_the_namespace_that_it_creates():
    spec = gitops.argo_application(HTTPS, VALUES, PLACE)["spec"]
    assert spec["source"]["helm"] == {"releaseName": "gpus", "valuesObject": VALUES}
    assert spec["syncPolicy"]["managedNamespaceMetadata"] == {"labels": LABELS}


@pytest.mark.parametrize("reference", ["oci://mirror.example/charts", "oci://mirror.example/charts/gpu-operator"])
def test_an_oci_reference_with_or_without_the_charts_name(reference):
    source = replace(HTTPS, repository=reference)
    assert gitops.flux_objects(source, {})[1]["spec"] == {
        "interval": "1h",
        "type": "oci",
        "url": "oci://mirror.example/charts",
    }
    assert gitops.argo_application(source, {}, PLACE)["spec"]["source"]["repoURL"] == "mirror.example/charts"


@pytest.mark.parametrize("repository", ["/srv/charts/gpu-operator", "https://me:hunter2@charts.example"])
def test_a_local_or_credentialed_repository_is_refused(repository):
    with pytest.raises(Refusal) as caught:
        gitops.flux_objects(replace(HTTPS, repository=repository), {})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "values",
    [
        {"driver": {"env": env(HTTPS_PROXY="http://me:hunter2@proxy.example")}},
        {"driver": {"env": env(NGC_API_KEY="hunter2")}},
        {"global": {"password": "hunter2"}},
        {"extraObjects": [{"kind": "Secret", "data": {"a": "hunter2"}}]},
        {"extraObjects": ["kind: Secret\ndata: {a: hunter2}"]},
        [{"kind": "Secret"}],
        *(
            {"driver": {"env": env(**{name: "hunter2"})}}
            for name in ("PROXY_PWD", "PASS", "GITHUB_PAT", "TOKEN_B64", "PGPASSWORD", "token_for_ci", "TLS_KEY")
        ),
        *(
            {"driver": {"env": env(SOURCE=value)}}
            for value in (
                "https://blob.example/a?sv=1&sig=hunter2",
                "CORP\\bob:hunter2@proxy:3128",
                "ssh://git:hunter2@git.example/a",
                "ghp_hunter2" + "a" * 29,
                "Bearer hunter2hunter2",
                "hunter2Qx7Lm3Zr9Kd1Vb8Nw4Ty6",
            )
        ),
        {"dcgmExporter": {"serviceMonitor": {"bearerToken": "hunter2"}}},
        {"dcgm": {"args": ["--password", "hunter2"]}},
        {"extraObjects": ["env:\n  - name: GITHUB_PAT\n    value: hunter2\n"]},
    ],
)
def test_secrets_are_refused_and_not_quoted(values):
    with pytest.raises(Refusal, match="values_hold_secret") as caught:
        gitops.refuse_secrets(values)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "values",
    [
        {"annotations": {"contact": "mailto:gpu-team@example.org", "repo": "ssh://git@github.com/acme/infra.git"}},
        {"annotations": {"checksum/secret": "abc", "source": "https://git.example/infra?ref=main"}},
        {"env": env(TLS_KEY="/etc/tls/tls.key", TOKEN_FILE="token.txt", PASS_DEVICE_SPECS="1", TOKEN_TTL="1h")},
        {"env": env(HTTPS_PROXY="http://proxy.example:3128", NO_PROXY=".svc,10.0.0.0/8", BYPASS="cache", PATH="bin")},
        {"env": env(HTTPS_PROXY="http://$(USER):$(PASS)@proxy:3128", NGC_API_KEY="${NGC_API_KEY}", LABEL_KEY="pool")},
        {"env": env(NVIDIA_VISIBLE_DEVICES="GPU-3f2a9c1e-77b0-4d1c-9e55-0a1b2c3d4e5f")},
        {"affinity": {"topologyKey": "kubernetes.io/hostname"}, "licensingConfig": {"secretName": "licence"}},
    ],
)
def test_ordinary_values_pass(values):
    gitops.refuse_secrets(values)


def test_the_refusal_of_a_secret_names_the_variable_and_the_ways_to_refer_to_it():
    with pytest.raises(Refusal, match=r"driver\.env\[0] \(GITHUB_PAT\).*valueFrom.*driver\.secretEnv"):
        gitops.refuse_secrets({"driver": {"env": env(GITHUB_PAT="hunter2")}})


def test_references_to_secrets_and_our_own_values_pass():
    from_secret = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "ngc", "key": "token"}}}
    gitops.refuse_secrets(
        {"secretEnv": "ngc", "env": [from_secret], "tls": {"mode": "secret", "secret": {"name": "a"}}}
    )
    for fleet in fleets("operator", "v26.7.0").values():
        ours = rendered(**fleet)
        gitops.refuse_secrets([ours.values, *ours.objects])

"""What is written for k0s, MicroK8s and Kubespray, as real containerds read it."""

import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.effective import handler_is_current
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.runtimes.k0s import k0s_drop_in
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.runtimes.kubespray import handler_variables

from tests.integration.containerd.harness import BINARY, V2, V3, Config, cri_of, runtime
from tests.support.runtimes import fixture, kubespray_config

MICROK8S = {"template_of": "microk8s"}
PLACEHOLDERS = {"SNAPSHOTTER": "overlayfs", "RUNTIME": "runc", "RUNTIME_TYPE": "io.containerd.runc.v2"}


@pytest.fixture
def template(config):
    config.path = config.write(fixture("microk8s-template.toml"), "containerd-template.toml")
    return config


def rendered(template):
    """As the snap's wrapper does at each start."""
    config = Config(template.directory, template.series)
    config.write(re.sub(r"\$\{(\w+)\}", lambda found: PLACEHOLDERS.get(found[1], "/data"), template.path.read_text()))
    return config


def test_microk8ss_template_gains_the_handler_and_nothing_else(template):
    before = rendered(template).dump()
    assert template.converge(**MICROK8S)["changed"]
    assert not template.converge(**MICROK8S)["changed"]
    assert handler_is_current(template.observe().settings, "nvidia", BINARY, False)
    assert handler_is_current(rendered(template).observe().settings, "nvidia", BINARY, False)
    after = rendered(template).dump()
    del cri_of(after)["containerd"]["runtimes"]["nvidia"]
    if template.series != "1.6":
        cri_of(before)["enable_cdi"] = True
    assert after == before
    template.converge(state="absent", **MICROK8S)
    assert template.path.read_text() == fixture("microk8s-template.toml")


@pytest.mark.parametrize("undo", [{"state": "absent"}, {"set_as_default": False}])
def test_microk8ss_default_runtime_goes_to_the_handler_and_back(template, undo):
    template.converge(set_as_default=True, **MICROK8S)
    assert rendered(template).observe().settings.default_runtime == "nvidia"
    template.converge(**undo, **MICROK8S)
    settings = rendered(template).observe().settings
    assert (settings.default_runtime, settings.handlers["runc"].runtime_type) == ("runc", "io.containerd.runc.v2")


def test_only_the_template_is_edited_and_only_on_request(template):
    assert "containerd_config_generated" in template.refusal()
    template.path = template.write(fixture("microk8s-template.toml"), "containerd.toml")
    assert "containerd_config_generated" in template.refusal(**MICROK8S)


@pytest.mark.parametrize("config", ["2.1"], indirect=True)
def test_k0ss_version_3_drop_in_merges_with_its_neighbours(config):
    config.write(f'version = 3\nimports = ["{config.directory}/d/*.toml"]\n[{V3}]\nmax_container_log_line_size = 7\n')
    config.write("version = 3\n" + runtime("runc", V3, SystemdCgroup=True), "d/a.toml")
    config.write(k0s_drop_in(3, config.observe().settings.handlers["runc"], as_default=True).text, "d/g.toml")
    assert handler_is_current(config.observe().settings, "nvidia", BINARY, True)
    assert config.runtimes()["nvidia"]["options"]["SystemdCgroup"] is True
    assert cri_of(config.dump())["max_container_log_line_size"] == 7


@pytest.mark.parametrize("config", ["1.7"], indirect=True)
def test_k0ss_version_2_drop_in_is_right_once_k0s_has_added_runc(config):
    config.write(k0s_drop_in(2).text + runtime("runc", V2))
    assert handler_is_current(config.observe().settings, "nvidia", BINARY, False)


@pytest.mark.parametrize("as_default", [None, True])
def test_kubesprays_variables_give_the_handler_that_an_edit_would(config, as_default):
    version = 3 if config.series == "2.1" else 2
    config.write(kubespray_config({}, version))
    config.write(kubespray_config(handler_variables(config.observe().settings, as_default), version))
    assert config.runtimes()["nvidia"]["options"] == {"BinaryName": BINARY, "SystemdCgroup": True}
    assert not config.converge(set_as_default=as_default)["changed"]

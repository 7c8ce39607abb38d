"""The lab's nvidia-smi and nvidia-ctk against output of the real ones."""

import json
import re
import subprocess

import pytest
import yaml

from tests.lab.hardware import A100, H100_SXM
from tests.lab.sim import nvidia_ctk, toolkit
from tests.lab.sim.formats import as_yaml
from tests.lab.trees import template
from tests.support.simulated_gpus import SimulatedGpus
from tests.support.transcripts import read_transcript


def shape(text):
    """Without what differs between machines: addresses, models, ids and amounts."""
    text = re.sub(r"(?<=:)[0-9A-F]{2}(?=:00\.0)|GPU-[0-9a-f-]{36}|NVIDIA [AH]100[\w -]*\w", "*", text)
    return re.sub(r"(?m)^\d{5}(?=,)", "*", text)


@pytest.mark.parametrize(
    ("case", "card", "state"),
    [
        ("8 x H100, healthy; nvidia-smi 550", H100_SXM, {"fabric": "Success", "mig_profiles": ["1g.10gb"]}),
        ("8 x H100, healthy; nvidia-smi 535", H100_SXM, {"fabric": "Success", "mig_profiles": ["1g.10gb"]}),
        ("8 x H100, joining the fabric; nvidia-smi 550", H100_SXM, {"mig_profiles": ["1g.10gb"]}),
        ("8 x A100, healthy; nvidia-smi 550", A100, {}),
        ("8 x A100, MIG on, no instances; nvidia-smi 550", A100, {"mig_mode": True}),
        ("No NVML library; nvidia-smi 550", A100, {}),
    ],
)
def test_nvidia_smi_answers_as_the_real_one(tmp_path, sample, case, card, state):
    gpus, real = SimulatedGpus(tmp_path, card, 8, **state), read_transcript(sample("nvidia-smi-queries-over-mock.txt"))
    if case.startswith("No NVML"):
        gpus.library.unlink()
    assert len(real[case]) >= 4
    for command, wanted in real[case].items():
        got = gpus.run(command)
        assert (got.rc, shape(got.stdout)) == (wanted.rc, shape(wanted.stdout)), command


def test_nvidia_smi_fails_as_the_real_one(tmp_path, sample):
    gpus, query = SimulatedGpus(tmp_path, A100, 2), "nvidia-smi --query-gpu=name --format=csv"
    gpus.gpus[1]["lost"] = True
    assert (gpus.run(query).rc, shape(gpus.run(query).stdout)) == (255, shape(sample("nvidia-smi-gpu-off-bus.txt")))
    gpus.module_version.write_text("570.124.06\n")
    assert gpus.run(query).output == sample("nvidia-smi-version-mismatch.txt").replace("570.124", "550.163").strip()
    gpus.module_version.unlink()
    assert gpus.run(query).output == sample("nvidia-smi-no-module.txt").strip()


def test_nvidia_smi_without_a_gpu_fails_unless_it_only_lists(tmp_path):
    gpus = SimulatedGpus(tmp_path, A100, 0)
    assert (gpus.run("nvidia-smi -L").rc, gpus.run("nvidia-smi -L").output) == (0, "No devices found.")
    assert (gpus.run("nvidia-smi").rc, gpus.run("nvidia-smi").output) == (6, "No devices were found")


def test_nvidia_ctk_writes_lines_devices_and_hooks_of_the_real_one(tmp_path, sample):
    real, ours = sample("cdi-spec-toolkit-1.20.0-over-mock.yaml"), SimulatedGpus(tmp_path, A100, 8).spec("1.20.0")

    def keys(text):
        return set(re.findall(r"(?m)^[ -]*\w+:", text))

    def outline(spec):
        hooks = [(hook["hookName"], hook["path"], hook["args"][:2]) for hook in spec["containerEdits"]["hooks"]]
        return hooks, [shape(device["name"]) for device in spec["devices"]]

    assert yaml.safe_load(as_yaml(ours)) == ours
    assert outline(ours) == outline(yaml.safe_load(real))
    assert {key.strip() for key in keys(real) - keys(as_yaml(ours))} == {"gid:", "env:"}
    assert keys(as_yaml(ours)) <= keys(real)


def test_nvidia_ctk_from_1_18_fails_while_no_gpu_has_a_mig_instance(tmp_path):
    gpus = SimulatedGpus(tmp_path, A100, 2, mig_mode=True)
    assert len(gpus.spec("1.17.8")["devices"]) == 5
    with pytest.raises(toolkit.ToolkitError, match="empty device edits"):
        gpus.spec("1.19.1")
    gpus.gpus[1]["mig_instances"] = ["3g.20gb"]
    assert [device["name"][:3] for device in gpus.spec("1.19.1")["devices"]] == ["1:0", "MIG", "all"]


def test_a_json_spec_reads_like_a_yaml_one(tmp_path, monkeypatch):
    spec = SimulatedGpus(tmp_path, A100, 1).spec("1.20.0")
    monkeypatch.setattr(toolkit, "SPEC_DIRECTORIES", [tmp_path])
    (tmp_path / "nvidia.json").write_text(json.dumps(spec))
    assert toolkit.read_specs().devices("0") == ["/dev/nvidia-uvm", "/dev/nvidia0", "/dev/nvidiactl"]


def test_nvidia_ctk_sets_a_list_and_keeps_the_other_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(toolkit, "CONFIG", tmp_path / "config.toml")
    toolkit.CONFIG.write_text(template("packages/nvidia-container-runtime.toml"))
    assert nvidia_ctk.main(["config", "--in-place", "--set", "nvidia-container-runtime.runtimes=/opt/crun:runc"]) == 0
    settings = toolkit.settings("nvidia-container-runtime")
    assert (settings["runtimes"], settings["mode"]) == (["/opt/crun", "runc"], "auto")


@pytest.mark.parametrize(("version", "rc"), [("1.17.8", 3), ("1.19.1", 0)])
def test_the_hook_before_1_18_fails_on_a_later_releases_command(version, rc):
    hook = ["sh", "-c", template("packages/nvidia-cdi-hook", version=version), "nvidia-cdi-hook"]
    assert [
        subprocess.run([*hook, each], check=False).returncode
        for each in ("update-ldcache", "update-application-profile")
    ] == [
        0,
        rc,
    ]

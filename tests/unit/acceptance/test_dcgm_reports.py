"""DCGM's reports. Those that are built here are invented; the samples are real."""

import json
import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._acceptance.diagnostics import judge, read_report

PASS = {"status": "Pass"}


def failure(error_id, text="It is broken.", severity=2, key="warning"):
    return {"status": "Fail", "warnings": [{"error_id": error_id, "error_severity": severity, key: text}]}


def version_4(summaries=(), **results):
    """Of two GPUs."""
    tests = [
        {
            "name": name,
            "results": [{"entity_group": "GPU", "entity_id": gpu, **each} for gpu, each in enumerate(listed)],
            "test_summary": dict(summaries).get(name, PASS),
        }
        for name, listed in (dict.fromkeys(("software", "memory", "pcie"), (PASS, PASS)) | results).items()
    ]
    return json.dumps({"DCGM Diagnostic": {"test_categories": [{"tests": tests}]}, "metadata": {}}, indent=3)


def version_3(first_level, memory=None, key="gpu_id"):
    tests = [{"name": name, "results": [result]} for name, result in first_level.items()]
    tests += [
        {"name": name, "results": [{key: "0", **PASS}, {key: "1", **second}]}
        for name, second in (("GPU Memory", memory or PASS), ("PCIe", PASS))
    ]
    return json.dumps({"DCGM GPU Diagnostic": {"test_categories": [{"tests": tests}]}, "version": "3.3.9"})


def finding(log, gpus=2):
    return judge(read_report(log), gpus)


@pytest.mark.parametrize(
    ("log", "code", "words"),
    [
        (version_4(), None, ""),
        (version_3({"Denylist": PASS}), None, ""),
        (version_4(memory=[PASS, failure(52)]), "diagnostics_failed", "memory on GPU 1: It is broken."),
        (version_3({}, failure(52)), "diagnostics_failed", "memory on GPU 1: It is broken."),
        (version_3({}, {"status": "Fail", "warnings": "Old."}, "gpu_ids"), "diagnostics_failed", "GPU 1: Old."),
        (version_3({"Inforom": failure(9, key="warnings")}), "diagnostics_failed", "inforom: It is broken."),
        (version_4(pcie=[{"status": "Fail"}, PASS]), "diagnostics_failed", "GPU 0: Failed, with no reason"),
        (version_4({"software": failure(80)}), "diagnostics_failed", "software: It is broken."),
        # DCGM calls a narrow link a matter of configuration.
        (version_4(pcie=[failure(46, severity=5), PASS]), "diagnostics_failed", "pcie on GPU 0"),
        (version_4(software=[failure(29, "Off."), failure(80)]), "diagnostics_failed", "failed. software on GPU 1"),
        (version_4(software=[failure(29, "Off."), {"status": "Fail"}]), "diagnostics_remark", "GPU 0: Off."),
        (version_3({"Persistence Mode": failure(29, "Off.", key="warnings")}), "diagnostics_remark", "Off."),
        (version_3({"Persistence Mode": {"status": "Fail", "warnings": "Off."}}), "diagnostics_remark", "Off."),
        (version_4(memory=[PASS, {"status": "Skip", "info": ["No ECC."]}]), "level_unchecked", "Skipped. No ECC."),
        (version_4(memory=[PASS, failure(56, "No room.")]), "level_unchecked", "No room."),
        (version_4(software=[failure(96, "Read-only.")] * 2, memory=[], pcie=[]), "level_unchecked", "Read-only."),
        (version_4(memory=[PASS], pcie=[PASS]), "level_unchecked", "Of 2 GPUs, 1 passed"),
        ('{"DCGM Diagnostic": {"runtime_error": "Busy, token=s3cret"}}', "level_unchecked", "token=********"),
        ('{"DCGM Diagnostic": {}}', "level_unchecked", "0 passed"),
    ],
    ids=lambda value: value[:30] if value and not value.startswith("{") else "",
)
def test_a_fault_a_setting_and_a_skip_are_told_apart(log, code, words):
    found = finding(log)
    assert (found and found.code) == code
    assert not found or words in found.message


def test_a_warning_that_the_summary_repeats_is_said_once():
    assert finding(version_4({"memory": failure(52)}, memory=[PASS, failure(52)])).message.count("broken") == 1


def test_the_report_is_found_among_other_lines():
    assert finding(f"A notice {{in braces}}\n{version_4()}\nGoodbye") is None


def test_no_cut_or_garbled_report_crashes_and_no_cut_one_is_read():
    rng, whole = random.Random(16), version_4(memory=[PASS, failure(52)])
    for __ in range(300):
        assert read_report(whole[: rng.randrange(len(whole))]) is None
        word = rng.choice(["[", '"Pass"', '"memory"', "52", '"GPU"', '"It is broken."'])
        report = read_report(whole.replace(word, rng.choice(["null", "7", "[]", "{}", '"x"', "[[", "1e999"]), 1))
        assert report is None or judge(report, 2) is not None


@pytest.mark.parametrize(
    ("name", "gpus", "code"),
    [
        ("v3-pass", 1, None),
        ("v4-persistence", 1, "diagnostics_remark"),
        ("v4-skipped", 1, "level_unchecked"),
        # Of the first level, which tests no hardware.
        ("v4-pass", 2, "level_unchecked"),
        ("v4-fail", 2, "diagnostics_failed"),
    ],
)
def test_real_reports(sample, name, gpus, code):
    found = finding(sample(f"dcgmi-diag-{name}.json"), gpus)
    assert (found and found.code) == code

"""`nvidia_gpu_health` on saved output: invented, and users' real files where there are some."""

import gzip
import json
import os
import random
from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.kernel_log import reset_marker
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.probe import without_unused
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.result import check_health
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.smi_rules import SUBJECTS

from tests.support.gpu_reports import QUIET_LOG, REMAP_PENDING, plant, smi_report, uuid, xid

XML, LOG = smi_report({}, REMAP_PENDING, {}), QUIET_LOG + xid(79, index=2)
HEALTHY = "a100-v12 a100mig-v12 a10g-v11 gb200-v13 gb300-v13 h100-v13 l40s-v13 p2000-v12 rtx4000ada-v13 t4-v11 t4-v13"


@pytest.fixture
def check(tmp_path):
    def run(xml=None, log=None):
        files = {"/smi": xml, "/log": log}
        for name, content in files.items():
            (tmp_path / name[1:]).write_bytes(content if isinstance(content, bytes) else (content or "").encode())
        return check_health(Host(str(tmp_path)), 1, *(None if files[name] is None else name for name in files))

    return run


def actions(result):
    return [gpu["action"] for gpu in result["gpus"]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_files_read_the_same_however_they_were_saved(check, encoding, line_end):
    result = check(*(text.replace("\n", line_end).encode(encoding) for text in (XML, LOG)))
    assert (result, actions(result)) == (check(XML, LOG), ["none", "reset", "reboot"])


@pytest.mark.parametrize(
    "prefix", ["Jan 05 10:00:00 gpu1 kernel: ", "kern  :warn  : [12.5] ", "4,812,1250,-;", "\x1b[32m[12.5] \x1b[0m"]
)
def test_what_stands_before_a_logs_lines_does_not_matter(check, prefix):
    assert check(XML, "".join(prefix + line for line in LOG.splitlines(keepends=True))) == check(XML, LOG)


STAMPS = ["[{:5}.000000] ", "2026-01-05T10:00:{:02}+0000 gpu1 kernel: ", "Jan {:2} 10:00:00 gpu1 kernel: "]
OFF_THE_BUS = "NVRM: The NVIDIA GPU 0000:37:00.0\n    NVRM: (PCI ID: 1) has\n    NVRM: fallen off the bus.\n"
BOOT = "Linux version 6.8.0\n"


@pytest.mark.parametrize("stamp", STAMPS)
def test_a_log_with_the_newest_line_first_reads_the_same(check, stamp):
    messages = [BOOT, xid(48, index=1), f"{reset_marker(uuid(1))}\n", xid(119), OFF_THE_BUS]
    entries = [stamp.format(at) + message for at, message in enumerate(messages, 1)]
    results = [check(smi_report({}, {}, {}), "".join(order)) for order in (entries, entries[::-1])]
    assert list(map(actions, results)) == [["reset", "none", "reboot"]] * 2


@pytest.mark.parametrize("stamp", STAMPS)
def test_proc_version_after_a_log_is_no_new_boot(check, stamp):
    assert actions(check(log=f"{stamp.format(1)}{xid(48)}$ cat /proc/version\n{BOOT}")) == ["reset"]


def test_addresses_in_a_log_without_times_are_no_times(check):
    log = "".join(f"NVRM: Xid (PCI:0000:{bus}:00): 48, Invented.\n" for bus in (57, 47, 37, 27, 17))
    assert actions(check(smi_report({}), log + BOOT)) == ["none"]


def test_of_the_journals_json_the_last_boot_counts(check):
    log = "\n".join(json.dumps({"MESSAGE": each.strip()}) for each in (xid(48), BOOT, OFF_THE_BUS))
    assert actions(check(smi_report({}, {}, {}), log)) == ["none", "none", "reboot"]


@pytest.mark.parametrize(
    "said",
    [
        "dmesg: klogctl: Operation not permitted",
        "dmesg: read kernel buffer failed: Operation not permitted",
        "sudo: a password is required",
        "No journal files were opened due to insufficient permissions.",
    ],
)
def test_a_complaint_in_place_of_the_log_is_no_clean_log(check, said):
    result = check(smi_report({}), f"{said}\n")
    assert (result["healthy"], result["unknown"]) == (None, ["kernel_log"])


def test_a_gpu_whose_verdicts_cannot_be_read_is_not_healthy(check):
    silent = dict.fromkeys((path for paths in SUBJECTS.values() for path in paths), "N/A")
    for values in (silent, {"gpu_recovery_action": "Unknown Error"}):
        result = check(smi_report({}, values), QUIET_LOG)
        assert (result["healthy"], result["action"]) == (None, "none")


def test_xml_on_one_line_blames_only_the_lost_gpu(check):
    xml = smi_report({}, {"fabric/state": "GPU is lost"}).replace("\n", "")
    assert actions(check(xml)) == ["none", "reboot"]


def test_xml_that_a_lost_gpu_cut_short_names_that_gpu(check):
    xml = XML.partition("<gpu ")[0] + "Unable to determine the device handle for GPU0000:27:00.0: Unknown Error\n"
    assert [(gpu["address"], gpu["action"]) for gpu in check(xml)["gpus"]] == [("0000:27:00.0", "reboot")]


def test_text_from_a_web_page_reads_the_same(check):
    assert check(*(text.replace(" ", "\u00a0") for text in (XML, LOG))) == check(XML, LOG)


def test_text_around_the_xml_and_odd_process_names_do_not_matter(check):
    busy = XML.replace("</gpu>", "<processes><process_name>a&b<\x01 GPU is lost</process_name></processes></gpu>")
    assert check(f"$ nvidia-smi -q -x\nWARNING: <invented>\n{smi_report({})}{busy}$ ") == check(XML)


def test_a_warning_of_the_inforom_counts(check):
    assert actions(check(f"WARNING: infoROM is corrupted at gpu 0000:17:00.0\n{smi_report({})}")) == ["inspect"]


def test_what_was_not_given_is_unknown_and_not_healthy(check):
    xml = smi_report({})
    results = [check(xml, QUIET_LOG), check(xml), check(xml, "-- No entries --\n"), check(log=QUIET_LOG)]
    assert [(each["healthy"], each["unknown"]) for each in results] == [
        (True, []),
        (None, ["kernel_log"]),
        (None, ["kernel_log"]),
        (None, ["nvidia_smi"]),
    ]


def test_a_log_alone_lists_the_gpus_that_it_names(check):
    assert [(gpu["address"], gpu["action"]) for gpu in check(log=LOG)["gpus"]] == [("0000:37:00.0", "reboot")]


@pytest.mark.parametrize(
    ("xml", "log", "cause"),
    [
        ("", None, "it is empty"),
        ("==== NVSMI LOG ====", None, 'no XML, and begins with "==== NVSMI'),
        (XML[:900], None, "cut short"),
        (XML.replace("</uuid>", "", 1), None, "damaged: mismatched tag"),
        ("<nvidia_smi_log></nvidia_smi_log>", None, "lists 0 GPUs"),
        ("<nvidia_smi_log><gpu/></nvidia_smi_log>", None, "no PCI address"),
        ('<!DOCTYPE x [<!ENTITY a "b">]><nvidia_smi_log>&a;</nvidia_smi_log>', None, "undefined entity"),
        (XML, gzip.compress(LOG.encode()), "not text"),
        (XML, XML, "Give it as smi_file"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_judged_is_refused_with_the_cause(check, xml, log, cause):
    with pytest.raises(Refusal, match=f"hardware_file_invalid.*{cause}"):
        check(xml, log)


def test_a_file_that_is_missing_endless_or_too_large_is_refused_unread(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "large").touch()
    os.truncate(tmp_path / "large", 17 << 20)
    for name, cause in (("absent", "No such file"), ("pipe", "not a regular file"), ("large", "larger than 16 MiB")):
        with pytest.raises(Refusal, match=f"smi_file /{name} .*{cause}"):
            check_health(Host(str(tmp_path)), 1, f"/{name}", None)


def test_any_damage_gives_a_verdict_or_a_refusal(check):
    chance, outcomes = random.Random(1), set()
    for __ in range(200):
        cuts = [(text, chance.randrange(len(text))) for text in (XML, LOG)]
        damaged = [text[:at] + chance.choice(["", "9" * 5000, "<", "²"]) + text[at + 2 :] for text, at in cuts]
        try:
            outcomes.add(check(*damaged)["changed"])
        except Refusal as refusal:
            outcomes.add(refusal.findings[0].code)
    assert outcomes == {False, "hardware_file_invalid"}


@pytest.mark.parametrize("name", HEALTHY.split())
def test_a_real_healthy_node_has_no_finding_and_a_planted_fault_is_found(check, sample, name):
    xml = sample(f"smi-{name}.xml")
    result = check(xml, sample("dmesg-xid13-43-app.txt"))
    assert (result["healthy"], result["findings"], [each for gpu in result["gpus"] for each in gpu["findings"]]) == (
        True,
        [],
        [],
    )
    assert all(gpu["uuid"] and gpu["serial"] and gpu["vbios"] and gpu["name"] for gpu in result["gpus"])
    root = ElementTree.fromstring(xml)
    plant(root.findall("gpu")[-1], REMAP_PENDING)
    assert actions(check(ElementTree.tostring(root))) == [*actions(result)[:-1], "reset"]


# By the end of an element's name: a value, and the action that it calls for.
PLANTS = {
    "remapped_row_failure": ("Yes", "replace"),
    "sram_threshold_exceeded": ("Yes", "replace"),
    "unrepairable_memory": ("Yes", "replace"),
    "retired_count": ("63", "replace"),
    "pending_blacklist": ("Yes", "reboot"),
    "pending_retirement": ("Yes", "reboot"),
    "gpu_recovery_action": ("Drain and Reset", "reset"),
    "reset_required": ("Yes", "reset"),
    "drain_and_reset_recommended": ("Yes", "reset"),
    **dict.fromkeys(("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown"), ("Active", "inspect")),
    **dict.fromkeys(("sw_power_cap", "sw_thermal_slowdown"), ("Active", "none")),
    **dict.fromkeys(("correctable", "replay_counter", "remapped_row_unc", "current_link_gen"), ("1", "none")),
}


@pytest.mark.parametrize("name", HEALTHY.split())
def test_each_signal_is_read_under_the_name_that_a_real_driver_gives_it(check, sample, name):
    root = ElementTree.fromstring(without_unused(sample(f"smi-{name}.xml")))
    *others, last = root.findall("gpu")
    wanted, found = {}, {}
    for element in last.iter():
        for value, action in (
            PLANTS[end] for end in PLANTS if element.tag.endswith(end) and "counters" not in element.tag
        ):
            healthy, element.text = element.text, value
            wanted[element], found[element] = (
                ["none"] * len(others) + [action],
                actions(check(ElementTree.tostring(root))),
            )
            element.text = healthy
    assert len(found) > 5
    assert found == wanted


@pytest.mark.parametrize(
    ("xml", "log", "wanted"),
    [
        ("smi-gb200mockecc-v13.xml", None, "replace none"),
        ("smi-gb200mockfabric-v13.xml", None, "none inspect"),
        ("smi-gb200mocklost-v13.xml", None, "replace reboot"),
        ("nvidia-smi-gpu-off-bus.txt", None, "reboot"),
        (None, "dmesg-xid119-gsp.txt", "reset"),
        (None, "dmesg-xid13-31-109.txt", "reset"),
        (None, "dmesg-xid13-43-app.txt", "none"),
        (None, "dmesg-xid149-154-nvlink.txt", "reset reset reset reset"),
        (None, "dmesg-xid48-63-94.txt", "reset"),
        (None, "dmesg-xid79-sxid20034.txt", "reboot"),
    ],
)
def test_samples_of_faults_get_their_actions(check, sample, xml, log, wanted):
    assert actions(check(xml and sample(xml), log and sample(log))) == wanted.split()

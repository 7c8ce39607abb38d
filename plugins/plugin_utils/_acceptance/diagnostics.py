"""Judge what `dcgmi diag --json` prints, in the shapes of DCGM 3 and 4. It exits with 0 also after a skip."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from ...module_utils._common.codes import acceptance as codes
from ...module_utils._common.findings import Finding
from .verdict import DIAGNOSTICS, quoted, unchecked

# Level 2 takes two minutes. Level 3 takes fifteen, and its nvbandwidth can fail an idle GPU (NVIDIA/DCGM#272).
# Without the parameters, a card that DCGM does not list skips both hardware tests.
COMMAND = ("dcgmi", "diag", "--run", "2", "--json", "--parameters", "memory.is_allowed=true;pcie.is_allowed=true")

# The ids are those of dcgmlib/dcgm_errors.h. Its severity "configuration" would also excuse a narrow PCIe link.
# Permissions, nouveau, graphics processes, CUDA's variables, persistence mode, and the ECC mode.
_SETTINGS = {18, 23, 25, 28, 29, 55, 60, 61, 96}
# A parameter, a library, the engine, an aborted or disabled test, and memory that could not be had.
_OBSTACLES = {21, 22, 24, 26, 47, 48, 56, 73, 117}
# Before 3.3 a warning has no id, but each of these checks is a test of its own.
_TESTS_OF_SETTINGS = {
    "denylist",
    "permissions and os blocks",
    "persistence mode",
    "environment variables",
    "graphics processes",
}
_HARDWARE_TESTS = ("memory", "pcie")
_REPORT = re.compile(r'\{\s*"DCGM (GPU )?Diagnostic"')
_SHOWN = 4


@dataclass(frozen=True)
class _Remark:
    test: str
    # Empty if it is about no GPU in particular.
    gpu: str
    text: str
    error_id: int | None = None

    @property
    def is_setting(self) -> bool:
        return self.test in _TESTS_OF_SETTINGS if self.error_id is None else self.error_id in _SETTINGS

    @property
    def is_fault(self) -> bool:
        return not self.is_setting and self.error_id not in _OBSTACLES

    def __str__(self) -> str:
        return f"{self.test}{self.gpu and f' on GPU {self.gpu}'}: {quoted(self.text)}"


@dataclass(frozen=True)
class Report:
    # Why the run could not start.
    runtime_error: str
    # Those of the tests that failed. JSON prints a warning as a failure too.
    complaints: list[_Remark]
    skips: list[_Remark]
    # By test, the GPUs.
    passed: dict[str, set[str]]


def read_report(log: str) -> Report | None:
    """None if the log holds no whole report. Other lines may come before and after it."""
    if not (start := _REPORT.search(log)):
        return None
    try:
        whole = json.JSONDecoder().raw_decode(log, start.start())[0]
        return _report(next(iter(whole.values())))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


def judge(report: Report, gpus: int) -> Finding | None:
    if faults := [each for each in report.complaints if each.is_fault]:
        return codes.DIAGNOSTICS_FAILED.finding(
            f"DCGM's diagnostics failed. {_listed(faults)}",
            "Keep the node out of service. If the fault stays after a reboot, have the card inspected or replaced.",
        )
    remedy = "Remove that cause, or set operator_handoff_verify_level to pod for this host."
    if report.runtime_error:
        return unchecked(DIAGNOSTICS, f"DCGM could not start: {quoted(report.runtime_error)}", remedy)
    obstacles = [each for each in report.complaints if not each.is_setting]
    counts = {test: len(report.passed.get(test, ())) for test in _HARDWARE_TESTS}
    if obstacles or min(counts.values()) < gpus:
        passes = " and ".join(f"{count} passed DCGM's {test} test" for test, count in counts.items())
        causes = _listed([*obstacles, *report.skips] or report.complaints)
        return unchecked(DIAGNOSTICS, f"Of {gpus} GPUs, {passes}. {causes}".rstrip(), remedy)
    if report.complaints:
        return codes.DIAGNOSTICS_REMARK.finding(
            f"The GPUs passed. DCGM objects to a setting. {_listed(report.complaints)}",
            "Change it if it is not meant. It is no hardware fault.",
        )
    return None


def _report(run: dict[str, Any]) -> Report:
    report = Report(str(run.get("runtime_error", "")), [], [], {})
    for test in (test for category in run.get("test_categories", []) for test in category["tests"]):
        # DCGM 3 says "GPU Memory" and "PCIe".
        name, results = test["name"].lower().removeprefix("gpu "), test.get("results", [])
        report.complaints.extend(_complaints(name, results, test.get("test_summary", {})))
        report.passed[name] = {gpu for each in results if each["status"] == "Pass" for gpu in _gpus(each)}
        for each in results:
            if each["status"] == "Skip" and name in _HARDWARE_TESTS:
                reason = " ".join(map(str, _as_list(each.get("info"))))
                report.skips.append(_Remark(name, ", ".join(_gpus(each)), f"Skipped. {reason}"))
    return report


def _complaints(test: str, results: list[dict[str, Any]], summary: dict[str, Any]) -> list[_Remark]:
    """One GPU's warning can fail the test on all, and DCGM 4 repeats each warning in the summary."""
    failed = [each for each in (*results, summary) if each and each["status"] not in ("Pass", "Skip")]
    found: dict[tuple[str, int | None], _Remark] = {}
    for result in failed:
        for warning in _as_list(result.get("warnings")):
            keys = warning if isinstance(warning, dict) else {"warning": warning}
            # In the first level of DCGM 3.3, the text's key is the plural.
            text, error_id = str(keys.get("warning") or keys.get("warnings", "")), keys.get("error_id")
            number = None if error_id is None else int(error_id)
            found.setdefault((text, number), _Remark(test, ", ".join(_gpus(result)), text, number))
    unexplained = [_Remark(test, ", ".join(_gpus(each)), "Failed, with no reason given") for each in failed[:1]]
    return list(found.values()) or unexplained


def _gpus(result: dict[str, Any]) -> list[str]:
    if result.get("entity_group", "GPU") != "GPU":
        return []
    return re.findall(r"\d+", str(result.get("entity_id", result.get("gpu_id", result.get("gpu_ids", "")))))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _listed(remarks: list[_Remark]) -> str:
    more = len(remarks) - _SHOWN
    return " ".join(map(str, remarks[:_SHOWN])) + (f" And {more} more." if more > 0 else "")

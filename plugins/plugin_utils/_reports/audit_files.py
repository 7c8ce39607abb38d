"""Reports as files on the controller."""

from __future__ import annotations

import glob
import json
import os
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...module_utils._common.codes import files as codes
from ...module_utils._common.codes.node import SETTING_INVALID
from ...module_utils._common.findings import Refusal
from .._clients.output_files import replace_files, writing
from .._settings.limits import check_reports
from .audit_csv import render_csv
from .audit_json import Report, is_refusal
from .audit_metrics import render_metrics
from .audit_page import render_page
from .audit_stored import open_report, parse_report

_VARIABLE, _PREVIOUS = "audit_report_dir", "audit_previous_report"


def write_report(report: Mapping[str, Any], directory: str) -> Path:
    """Returns the page's path. A web server may be showing the last report, so all are replaced whole, or none."""
    style, script = (Path(__file__).with_name(name).read_text() for name in ("audit_page.css", "audit_page.js"))
    page = Path(directory, "report.html")
    texts = {page.with_suffix(".json"): json.dumps(report, indent=1) + "\n", page: render_page(report, style, script)}
    replace_files({**texts, page.with_suffix(".csv"): render_csv(report)}, _VARIABLE)
    return page


def write_metrics(report: Mapping[str, Any], path: str) -> None:
    replace_files({Path(path): render_metrics(report)}, "audit_metrics_file")


def read_previous(path: str, directory: str | None, cluster: str | None) -> Report | None:
    """None on the first run of a schedule that compares each report with the one that it replaces."""
    is_own = directory is not None and os.path.realpath(path) == os.path.realpath(Path(directory, "report.json"))
    # A refused run has moved the last real report aside.
    for place in (path, str(Path(path).with_name("report.previous.json")))[: 2 if is_own else 1]:
        if is_own and not os.path.exists(place):
            break
        (stored,) = read_reports(place, variable=_PREVIOUS, wildcards=False).values()
        report = open_report(stored, place)
        if cluster and report["cluster"] not in (None, cluster):
            message = f"{place} is a report of cluster {report['cluster']}, and this run is of {cluster}."
            raise SETTING_INVALID.refusal(message, f"Check {_PREVIOUS} and audit_cluster_name.")
        if not is_refusal(report):
            return report
        if not is_own:
            message = f"{place} is the report of a run that was refused, so every finding would count as new."
            raise SETTING_INVALID.refusal(message, f"Name an earlier one in {_PREVIOUS}, such as report.previous.json.")
    return None


def write_refusal(report: Mapping[str, Any], directory: str) -> Path:
    """A program must not take the last report for this run's, and a second refusal must not push it out."""
    current = Path(directory, "report.json")
    if not is_refusal(_stored(current)):
        for path in filter(os.path.isfile, map(current.with_suffix, (".json", ".html", ".csv"))):
            with writing(previous := path.with_stem("report.previous"), _VARIABLE):
                shutil.copy2(path, previous)
    return write_report(report, directory)


def is_merged_from(patterns: Collection[str], directory: str) -> bool:
    """Whether the directory's report is one to merge, and not only an earlier result that a wildcard matches."""
    target = Path(directory, "report.json")
    places = [place for place in _matches(patterns) if os.path.realpath(place) == os.path.realpath(target)]
    return any(place in patterns or _stored(target).get("merged") is not True for place in places)


def _stored(path: Path) -> Mapping[str, Any]:
    """Empty if there is no report."""
    with suppress(Refusal):
        return open_report(read_reports(str(path), wildcards=False)[str(path)], str(path))
    return {}


def _matches(patterns: Collection[str]) -> list[str]:
    """A pattern that matches nothing is a file that is missing."""
    return sorted({path for pattern in patterns for path in glob.glob(pattern) or [pattern]})


def read_reports(*patterns: str, variable: str = "audit_merge_files", wildcards: bool = True) -> dict[str, Any]:
    paths = _matches(patterns) if wildcards else patterns
    try:
        check_reports(len(paths), sum(_size(path, variable) for path in paths))
        return {path: parse_report(Path(path).read_bytes(), path) for path in paths}
    except OSError as error:
        raise codes.FILE_UNREADABLE.refusal(
            f"{error.filename} cannot be read: {error.strerror}.", f"Check {variable}."
        ) from None


def _size(path: str, variable: str) -> int:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise codes.FILE_UNREADABLE.refusal(
            f"{path} is not a regular file.", f"Name the report.json files in {variable}."
        )
    return status.st_size


def overwritten(places: Collection[str], patterns: Collection[str], directory: str | None) -> str | None:
    """Which of a wildcard's matches `write_report` will replace. One file named outright is only rendered anew."""
    target = directory and os.path.realpath(Path(directory, "report.json"))
    found = next((place for place in places if os.path.realpath(place) == target), None)
    if found is None or found not in patterns:
        return found
    if len(places) > 1:
        raise SETTING_INVALID.refusal(
            f"The merged report would overwrite {found}, which audit_merge_files lists.",
            "Choose another audit_report_dir.",
        )
    return None

"""Shows and publishes how a run has ended. set_stats would first evaluate the nodes' text as templates."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.run_files import RunFiles
from ..plugin_utils._clients.task import Task
from ..plugin_utils._operations.files import take_artifact
from ..plugin_utils._reports.outcome import Outcome, RunFindings, last_words
from ..plugin_utils._reports.results import as_stats, closing_table, results_of
from ..plugin_utils._settings.migration import ALL_VARIABLES


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("playbook",))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    files, playbook, surviving = RunFiles(), task.args["playbook"], set(task.vars["ansible_play_hosts"])
    of_run = files.find(RunFindings) or RunFindings()
    outcomes = {host: files.find(Outcome, host) or Outcome() for host in task.vars["ansible_play_hosts_all"]}
    artifact = take_artifact(files)
    # A later playbook of the same run may have other hosts.
    files.clear()
    for host, outcome in outcomes.items():
        outcome.findings += of_run.findings if outcome.has_gpus else []
        if host not in surviving and not outcome.error:
            outcome.text = "FAILED" if of_run.error else "FAILED or unreachable"
            outcome.error = of_run.error or "The host has left the play. Its last task says why."
    # Playbook verify has printed its own table, and one that every host fails alike has nothing to add.
    if playbook != "verify" and not of_run.error:
        task.say("\n".join(closing_table(playbook, outcomes)))
    if needs := sorted({name for outcome in outcomes.values() for name in outcome.permissions}):
        task.say(f"To finish all pending work, run: {task.rerun(ALL_VARIABLES, None)(*needs)}")
    stats = as_stats(playbook, task.vars, results_of(playbook, outcomes))
    stats["data"] |= artifact
    return {"changed": False, "failures": last_words(outcomes), "ansible_stats": stats}

from unittest.mock import Mock

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.run_files import RunFiles
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.outcome import Outcome
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.results import closing_table, results_of
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.ending import end
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.operation import Left, Route
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.progress import Failure, NodeProgress
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.queue import Entry, Queue

LOST = Finding("host_unreachable", "error", "No route.", "Look.")


def row(outcome):
    table, results = closing_table("migrate", {"a": outcome}), results_of("migrate", {"a": outcome})
    return [" ".join(line.split()) for line in table[1:]], results["nodes"]["a"]["error"]


def test_a_host_that_is_lost_before_the_plan_is_refused():
    outcome = Outcome(has_gpus=False)
    outcome.refuse([LOST])
    assert row(outcome) == (["a REFUSED: host_unreachable -"], "[host_unreachable] No route. Look.")


def test_a_host_that_was_lost_in_its_turn_is_not_shown_as_refused(tmp_path):
    files, failures = RunFiles(tmp_path), [Failure("reboot", str(LOST), [LOST])]
    files.write(Queue("migrate", [Entry("a")]))
    files.write(NodeProgress(1, route=Route(["reboot"]), failures=failures, since=1, until=62.2), "a")
    context = Mock(files=files, host="a", command=lambda *__: lambda: "again")
    end(context, Mock(**{"left.return_value": Left(is_out=True, is_unfinished=True)}))
    rows, error = row(files.read(Outcome, "a"))
    assert (rows, str(LOST) in error, "To resume" in error) == (["a FAILED at reboot 61 s"], True, True)


def test_a_host_without_gpus_has_no_row():
    assert row(Outcome(has_gpus=False)) == ([], None)

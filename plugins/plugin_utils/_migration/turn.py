"""The cluster's side of one host's turn. Each public method is a stage of action private_migration_turn."""

from __future__ import annotations

import time
from dataclasses import asdict, replace
from functools import partial

from ...module_utils._cluster import marks
from ...module_utils._cluster.lease import RELEASE
from ...module_utils._cluster.losses import skip_finding
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.findings import Finding, Refusal
from .._clients.decode import decode
from .._clients.node import Result
from .._clients.task import Task
from .._handoff.proof import once_free, prove
from .._handoff.trial import is_busy
from .._handoff.waiting import Waiter
from . import report
from .checkpoints import checkpoint, claim_seconds, summary_of
from .node_plan import Journey, direction_after_failure
from .plan import Planner
from .play import Play
from .record import MIGRATE, ROLLBACK, parse_record, record_of_node
from .report import registered
from .service import must_serve, service_fault

_HOOKS = ("before_drain", "before_uncordon")


class Turn:
    def __init__(self, task: Task) -> None:
        self._task, self._play = task, Play(task, patient=True)
        self._host: str = task.vars["inventory_hostname"]
        self._plan = self._own("plan")
        self._planned = decode(Journey, self._plan["journeys"][self._host])
        self._rules = self._play.settings.node_maintenance

    def claim(self) -> Result:
        """The whole batch, for as long as the other hosts of it may need to begin."""
        batches = self._plan["batches"]
        number = next(index for index, batch in enumerate(batches) if self._host in batch)
        earlier = [registered(self._task.vars["hostvars"][host], "outcome") for host in batches[number - 1]]
        if number and any(outcome.get("halts", True) for outcome in earlier):
            return {"claimed": False, "halts": True, "reason": "not started: an earlier node failed"}
        nodes = [self._plan["journeys"][host]["node"] for host in batches[number]]

        def is_too_late() -> bool:
            return not self._planned.resumed and self._play.wish.is_past_deadline()

        claimed = self._play.claims.take(nodes, claim_seconds("cordon", self._rules), is_too_late)
        return {"claimed": claimed, "halts": False, "reason": "not started: past the deadline", "started": time.time()}

    def begin(self, direction: str, recovering: bool = False) -> Result:
        """Plans afresh: the turn may come hours after the plan, and another job may have had the node."""
        if recovering:
            node = next((each for each in self._play.looking.cluster().nodes if each.name == self._planned.node), None)
            record = record_of_node(node) if node else None
            way = direction_after_failure(record, rollback=self._play.wish.rollback_on_failure)
            if way is None:
                return {"steps": []}
            direction = way
        self._require_observation()
        planner = Planner(self._play.request(direction, [self._host]), self._play.looking)
        planner.plan_journeys(is_rechecked=True)
        planner.require_permission()
        if self._host in planner.plan.refused:
            raise Refusal(*planner.plan.refused[self._host])
        if pods := planner.plan.skipped_for.get(self._host):
            return {"steps": [], "skipped_for": pods}
        if self._host in planner.plan.passed_over:
            return {"steps": [], "reason": planner.plan.passed_over[self._host]}
        for warning in planner.drain_warnings(self._host):
            self._task.warn(warning, self._host)
        journey = self._with_resources(planner.plan.journeys[self._host])
        hooks = {name: getattr(self._play.wish, name) for name in _HOOKS}
        steps = [step for step in journey.steps if hooks.get(step, True)]
        return {
            "steps": steps,
            "hooks": hooks,
            "journey": asdict(journey),
            "reboot_timeout": self._rules.reboot_timeout,
        }

    def step(self, step: str) -> Result:
        journey, verify = self._journey(), self._play.verify
        elapsed = time.time() - self._own("claim")["started"]
        self._task.say(
            f"{self._host}: {elapsed:3.0f} s: {journey.record.direction} {step}: {summary_of(journey, step)}"
        )
        if (step, journey.record.direction) == ("cordon", MIGRATE) and not journey.is_retreat:
            self._require_operators_driver()
        limit = self._play.settings.gpufleet.max_unavailable
        options = checkpoint(journey, step, self._rules, verify.verify_timeout + verify.verify_pod_timeout)
        result = self._play.acting.ask(
            "private_kube_checkpoint", job=self._play.claims.job, max_unavailable=limit, **options
        )
        if result["recordoned"]:
            self._task.say(f"{self._host}: somebody uncordoned Node {journey.node}; it is cordoned again")
        if pods := result["skipped_for"]:
            # As a failure, so that the node is restored.
            return {"failed": True, "msg": str(skip_finding(pods)), "skipped_for": pods}
        waited = result["waited"]
        if step == "verify":
            waiter = Waiter(self._play.looking, self._task.say, verify.verify_timeout)
            waiter.for_nodes([journey.node], partial(service_fault, journey))
            waited += waiter.waited
        return {"changed": True, "times": result["times"], "waited": waited}

    def prove(self) -> Result:
        """As playbook verify does."""
        self._require_observation()
        if not must_serve(self._journey()):
            return {}
        play, access = self._play, self._play.acting
        member = play.request(MIGRATE, [self._host]).candidates[self._host].member
        attempt = partial(prove, {self._host: member}, access, play.stack, play.verify, run_pods=True)
        # A node that is restored with its old driver may still have its pods, and must not stay cordoned for that.
        is_restored = self._journey().is_retreat
        seconds = 0 if is_restored else min(play.verify.verify_timeout, play.verify.verify_pod_timeout)
        fault = once_free(lambda: attempt().get(self._host), seconds, self._task.say)
        if fault and is_restored and is_busy(fault):
            fault = replace(fault, severity="warning")
        if fault and fault.severity == "error":
            raise Refusal(fault)
        if fault:
            self._task.warn(fault, self._host)
        return {"waited": access.pod_seconds}

    def close(self, direction: str) -> Result:
        """Never fails, so that the table is always shown."""
        claim, failure = self._own("claim"), self._own("failure")
        if not claim.get("claimed"):
            outcome = "FAILED" if failure else claim["reason"]
            return {
                "outcome": outcome,
                "seconds": None,
                "error": failure.get("cause"),
                "halts": claim.get("halts", True),
            }
        reason = direction.title() + ("Skipped" if failure.get("skipped_for") else "Failed")
        event = {"reason": reason, "message": failure["cause"]} if failure else None
        try:
            leaving = {"node": self._planned.node, "job": self._play.claims.job, "leave": True, "event": event}
            stored = self._play.acting.ask("private_kube_checkpoint", **leaving)["stored"]
        except Refusal as refusal:
            if not failure:
                self._task.warn(replace(refusal.findings[0], severity="warning"), self._host)
                return self._success(direction)
            state = "The Node cannot be read, and may be cordoned."
            error = report.halt_finding(failure["cause"], state, self._planned.record, self._play.command)
            return {"outcome": "FAILED", "seconds": None, "error": str(error), "halts": True}
        return self._failure(failure, stored) if failure else self._success(direction)

    def _success(self, direction: str) -> Result:
        begun = self._own("begun")
        if pods := begun.get("skipped_for"):
            return self._skip(pods)
        outcome = report.FINISHED[direction] if begun["steps"] else f"nothing to do: {begun['reason']}"
        return {"outcome": outcome, "seconds": self._seconds_out(), "error": None, "halts": False}

    def _skip(self, pods: list[str]) -> Result:
        self._task.warn(skip_finding(pods), self._host)
        return {"outcome": report.skipped(pods), "skipped_for": pods, "seconds": None, "error": None, "halts": False}

    def _failure(self, failure: Result, stored: str | None) -> Result:
        left, seconds = None, self._seconds_out()
        if stored and marks.is_unfinished({marks.RECORD: stored}):
            left = parse_record(stored, f"The record of Node {self._planned.node}")
            is_out = marks.is_out_of_service({marks.RECORD: stored})
            outcome, seconds = (
                f"FAILED at {left.step}{', still cordoned' if is_out else ''}",
                report.seconds_out(asdict(left)),
            )
            state = f"Node {self._planned.node} {'stays cordoned' if is_out else 'is in service'}, at step {left.step}."
            state += f" Going back failed too: {failure['recovery']}" if "recovery" in failure else ""
        elif failure.get("skipped_for") and self._own("done") and not self._journey().record.swapped:
            return self._skip(failure["skipped_for"])
        elif self._own("done"):
            rolled_back = self._journey().record.swapped and self._journey().record.direction == ROLLBACK
            outcome = "FAILED, rolled back" if rolled_back else "FAILED, restored"
            state = f"Node {self._planned.node} is {'rolled back' if rolled_back else 'as it was'}."
        else:
            outcome, state = "FAILED", "This run did not change the node."
        error = report.halt_finding(failure["cause"], state, left, self._play.command)
        return {"outcome": outcome, "seconds": seconds, "error": str(error), "halts": True}

    def _require_operators_driver(self) -> None:
        """The Node has its record by now, so only a handoff that was already under way can turn the driver off."""
        self._play.peeks.take([RELEASE], 0)
        policy = self._play.looking.cluster().policy
        if not (policy and policy.driver and policy.toolkit):
            raise handoff_codes.OPERAND_SWITCHED_OFF.refusal(
                "The operator's driver or toolkit was turned off again since this run began.", "Run again."
            )

    def _with_resources(self, journey: Journey) -> Journey:
        record = journey.record
        if journey.leaves_service and not record.resources and self._planned.record.resources:
            # The plugin is restarting, as after the fleet's preparation.
            before = replace(record.before, served=self._planned.record.before.served)
            return replace(journey, record=replace(record, before=before, resources=self._planned.record.resources))
        return journey

    def _require_observation(self) -> None:
        if refusals := self._own("observed").get("refusals"):
            raise Refusal(*(Finding(**finding) for finding in refusals))

    def _seconds_out(self) -> float | None:
        return report.seconds_out(self._own("done").get("times", {}))

    def _journey(self) -> Journey:
        return decode(Journey, self._own("begun")["journey"])

    def _own(self, name: str) -> Result:
        return registered(self._task.vars, name)

"""`verify`: each GPU node's health, up to a pod that uses its GPU."""

from __future__ import annotations

from functools import partial

from .._clients.node import Result
from .._handoff.proof import pending_faults, proof_table, prove
from .._handoff.waiting import Waiter
from .._reports.outcome import Outcome
from .._rollout.context import Context, Step
from .members import members_of, observations_of


def wait(context: Context) -> Result:
    """What is still wrong at the deadline is for the proof to name."""
    waiter = Waiter(context.looking, context.task.say, context.handoff[2].verify_timeout)
    return {"settled": not waiter.until_none(partial(pending_faults, members_of(context)[0], reads_again=True))}


def check(context: Context) -> Result:
    task, (stack, __, verify), observed = context.task, context.handoff, observations_of(context)
    members = {host: each.member for host, each in observed.items()}
    # A plugin that restarts for new values withdraws its GPUs for a while, perhaps only after the first wait.
    waiter = Waiter(context.looking, task.say, verify.verify_timeout if task.args["settled"] else 0)
    waiter.until_none(partial(pending_faults, members))
    run_pods, seen = not task.check_mode, waiter.last_seen
    faults = prove(members, context.acting, stack, verify, run_pods=run_pods, seen=seen, checks_isolation=True)
    errors = {host: str(fault) for host, fault in faults.items() if fault and fault.severity == "error"}
    for host, fault in faults.items():
        text = fault.code if fault else "healthy"
        context.files.write(Outcome(text, findings=[fault] if fault else [], error=errors.get(host)), host)
        if fault and fault.severity == "warning":
            task.warn(fault, host)
    notes = [f"{host}: {note}" for host, each in observed.items() for note in each.notes]
    task.say(
        "\n".join(
            [
                *proof_table(task.vars["ansible_play_hosts_all"], members, faults, ran_pods=run_pods, cluster=seen),
                *notes,
            ]
        )
    )
    return {"errors": errors}


STEPS: dict[str, Step] = {"wait": wait, "check": check}

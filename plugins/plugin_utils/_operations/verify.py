"""`verify`: each GPU node's health, up to a pod that uses its GPU, and the levels after that."""

from __future__ import annotations

from functools import partial

from .._acceptance.levels import Bench, accept
from .._acceptance.verdict import POD
from .._clients.node import Result
from .._handoff.proof import applicants_among, level_columns, pending_faults, proof_table, prove
from .._handoff.waiting import Waiter
from .._health.hardware import needs_repair
from .._reports.outcome import Outcome
from .._rollout.context import Context, Step
from .._rollout.queue import limit_of
from .._settings.handoff import VerifySettings
from .members import members_of, observations_of
from .members import observe as observe_member


def observe(context: Context) -> Result:
    """The check runs once, with one host's variables, so each host leaves its own here."""
    context.files.write(context.handoff[2], context.host)
    return observe_member(context)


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
    run_pods, cluster = not task.check_mode, waiter.last_seen or context.acting.cluster().indexed()
    faults = prove(members, context.acting, stack, verify, run_pods=run_pods, seen=cluster, checks_isolation=True)
    faults |= {host: fault for host in faults if (fault := needs_repair(members[host]))}
    desired = {host: context.files.find(VerifySettings, host) or verify for host in faults}
    applicants = applicants_among(members, cluster, faults, desired) if run_pods else {}
    at_once = limit_of([context.settings.gpufleet.max_unavailable], len(faults))
    verdicts = accept(applicants, Bench(cluster, context.acting, stack, verify, task.say), at_once)
    errors = {}
    for host, fault in faults.items():
        findings = [*([fault] if fault else []), *(verdicts[host].findings if host in verdicts else [])]
        faults[host] = worst = min(findings, key=lambda each: each.severity != "error", default=None)
        if worst and worst.severity == "error":
            errors[host] = str(worst)
        text, columns = worst.code if worst else "healthy", level_columns(verdicts.get(host))
        context.files.write(Outcome(text, columns, findings=findings, error=errors.get(host)), host)
        for finding in findings:
            if finding.severity == "warning":
                task.warn(finding, host)
    shown = verdicts if any(each.verify_level != POD for each in desired.values()) else None
    hosts = task.vars["ansible_play_hosts_all"]
    table = proof_table(hosts, members, faults, ran_pods=run_pods, cluster=cluster, verdicts=shown)
    task.say("\n".join([*table, *(f"{host}: {note}" for host, each in observed.items() for note in each.notes)]))
    # A bandwidth is kept on its Node.
    return {"errors": errors, "changed": any(each.bandwidth for each in verdicts.values())}


STEPS: dict[str, Step] = {"observe": observe, "wait": wait, "check": check}

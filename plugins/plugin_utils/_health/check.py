"""Runs the rules on one node: all of them for an audit, and those that can stop it for `verify` and a rollout."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ...module_utils._common.findings import Finding
from . import driver
from .observed import Observed
from .rule import DRIVER, LAYERS, Effect, Fix, Rule, as_error
from .rules import RULES


@dataclass(frozen=True)
class Result:
    rule: Rule
    finding: Finding

    @property
    def is_error(self) -> bool:
        return self.finding.severity == "error"


def all_results(seen: Observed) -> list[Result]:
    """A finding that two rules give is kept once, as an error if either says so."""
    kept: dict[tuple[str, str], Result] = {}
    for result in _run(seen, RULES, driver_waits=driver.waits_for_pods(seen)):
        code, key = result.finding.code, (result.finding.code, result.finding.message)
        named = [each for each in kept.values() if each.finding.code == code] if result.rule.unless_named else []
        named += [kept[key]] if key in kept else []
        if not any(each.is_error or not result.is_error for each in named):
            kept.pop(key, None)
            kept[key] = result
    return list(kept.values())


def first_finding(seen: Observed) -> Finding | None:
    """The first error that keeps the node from service, or else the first warning of such a rule."""
    result = _first(_run(seen, _stopping_rules(), driver_waits=driver.waits_for_pods(seen)))
    return result.finding if result else None


def awaited(seen: Observed) -> Result | None:
    """The first error, if the cluster may still fix it. The host's facts are from before the wait."""
    # The runtime may have been restarting, and the Node shows whether it is back.
    member = replace(seen.member, runtime=replace(seen.member.runtime, is_up=True))
    seen = replace(seen, member=member)
    rules = (rule for rule in _stopping_rules() if rule.fix_for(seen) is not Fix.ON_HOST)
    result = _first(_run(seen, rules, driver_waits=False))
    return result if result and result.is_error and result.rule.fix_for(seen) is Fix.BY_CLUSTER else None


def _stopping_rules() -> list[Rule]:
    return [rule for rule in RULES if rule.effect in (Effect.DOWN, Effect.UNFIT)]


def _first(results: Iterable[Result]) -> Result | None:
    warning = None
    for result in results:
        if result.is_error or result.rule.warning_fails:
            return replace(result, finding=as_error(result.finding))
        warning = warning or result
    return warning


def _run(seen: Observed, rules: Iterable[Rule], *, driver_waits: bool) -> Iterator[Result]:
    lowest_down = LAYERS.index(DRIVER) if driver_waits else len(LAYERS)
    is_skipped = not seen.runs_containers
    for rule in rules:
        if (is_skipped and not rule.always) or (rule.needs and LAYERS.index(rule.needs) >= lowest_down):
            continue
        for finding in rule.findings(seen):
            yield Result(rule, finding)
            is_skipped = is_skipped or rule.effect is Effect.IN_ROLLOUT
            if rule.effect is Effect.DOWN and finding.severity == "error":
                lowest_down = min(lowest_down, LAYERS.index(rule.layer))

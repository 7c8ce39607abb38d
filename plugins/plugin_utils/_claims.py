"""This job's claims in the Lease."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..module_utils._cluster.lease import RELEASE
from ._clients.job import has_ended, start_of_this_job, this_job
from ._clients.node import Result
from ._settings.node import FleetSettings

_LONGEST_PAUSE = 10


class Claims:
    def __init__(self, ask: Callable[..., Result], fleet: FleetSettings, say: Callable[[str], None]) -> None:
        """`ask` runs a module against the cluster. In check mode, nothing is taken."""
        self._ask, self._fleet, self._say = ask, fleet, say
        self.job = this_job()
        self._ended: set[str] = set()

    def attempt(self, names: Sequence[str], seconds: int) -> dict[str, Result]:
        """The claims in the way."""
        while True:
            in_the_way: dict[str, Result] = self._ask(
                "private_kube_lease",
                state="claimed",
                job=self.job,
                names=list(names),
                seconds=seconds,
                max_unavailable=self._fleet.max_unavailable,
                ended=sorted(self._ended),
            )["in_the_way"]
            ended = {claim["job"] for claim in in_the_way.values() if self._is_void(claim)}
            if not ended:
                return in_the_way
            self._ended |= ended

    def take(self, names: Sequence[str], seconds: int, give_up: Callable[[], bool] = lambda: False) -> bool:
        """The wait needs no limit of its own, since a claim expires unless its job makes progress."""
        started, said = time.monotonic(), set[str]()
        while not give_up():
            if not (in_the_way := self.attempt(names, seconds)):
                return True
            for name in in_the_way.keys() - said:
                said.add(name)
                job, until = in_the_way[name]["job"], time.localtime(in_the_way[name]["until"])
                self._say(
                    f"Waiting: job {job} has claimed {name}, for now until {time.strftime('%H:%M:%S', until)}. "
                    "If that job is dead, run again with gpufleet_break_lock=true."
                )
            time.sleep(min(_LONGEST_PAUSE, 0.5 + (time.monotonic() - started) / 20))
        return False

    @contextmanager
    def on_release(self, helm_timeout: int) -> Iterator[None]:
        """One job at a time derives the values and delivers them."""
        self.take([RELEASE], 3 * helm_timeout)
        try:
            yield
        finally:
            self.release([RELEASE])

    def release(self, names: Sequence[str]) -> None:
        self._ask("private_kube_lease", state="released", job=self.job, names=list(names))

    def _is_void(self, claim: Result) -> bool:
        """A job that has made a claim since this one started is not the dead one that the user means."""
        return has_ended(claim["job"]) or (self._fleet.break_lock and claim["made"] < start_of_this_job())

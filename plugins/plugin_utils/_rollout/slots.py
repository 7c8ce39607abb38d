"""This job's slots in the Lease."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ...module_utils._cluster.lease import RELEASE, Answer, Slot, SlotRequest
from ...module_utils._common.wait import polls
from .._clients.cluster import ClusterClient
from .._clients.job import has_ended, start_of_this_job, this_job


class Slots:
    def __init__(self, cluster: ClusterClient, say: Callable[[str], None], *, break_lock: bool) -> None:
        """With a client in check mode, nothing is taken."""
        self._cluster, self._say, self._break_lock = cluster, say, break_lock
        self._ended: set[str] = set()
        self._told: set[str] = set()

    def attempt(self, desired: SlotRequest) -> Answer:
        while True:
            answer = self._cluster.take_slots(replace(desired, ended=sorted(self._ended)))
            if not (ended := {slot.job for slot in answer.in_the_way.values() if self._is_void(slot)}):
                return answer
            self._ended |= ended

    def tell(self, answer: Answer) -> None:
        """Of other jobs, once each."""
        for name, slot in answer.in_the_way.items():
            if name not in self._told and slot.job != this_job():
                self._told.add(name)
                until = time.strftime("%H:%M:%S", time.localtime(slot.until))
                self._say(
                    f"Waiting: job {slot.job} has locked {name}, for now until {until}. "
                    "If that job is dead, run again with gpufleet_break_lock=true."
                )

    def wait_for_release(self, seconds: int = 0) -> None:
        """The wait needs no limit of its own, since a lock expires unless its job makes progress."""
        for __ in polls(math.inf):
            if not (answer := self.attempt(SlotRequest(this_job(), [RELEASE], seconds))).in_the_way:
                return
            self.tell(answer)

    @contextmanager
    def on_release(self, helm_timeout: int) -> Iterator[None]:
        """One job at a time derives the values and delivers them."""
        self.wait_for_release(3 * helm_timeout)
        try:
            yield
        finally:
            self._cluster.free_slots(SlotRequest(this_job(), [RELEASE], 0))

    def _is_void(self, slot: Slot) -> bool:
        """A job that has taken a slot since this one started is not the dead one that the user means."""
        return has_ended(slot.job) or (self._break_lock and slot.made < start_of_this_job())

"""A clock for workers that run side by side. One runs at a time, until it sleeps, so every test is repeatable."""

import heapq
import itertools
import threading
import time

EPOCH = 1799467200.0
_HORIZON = 3 * 3600


class Stuck(BaseException):
    """Not an Exception, which an action would turn into a failed task."""


class Clock:
    def __init__(self, monkeypatch, tick) -> None:
        """`tick` is what happens as time passes."""
        self.now, self._tick = 0.0, tick
        # The caller's own, such as the job that it works for. A new worker inherits it.
        self.local = threading.local()
        self._sleepers: list[tuple[float, int, threading.Semaphore]] = []
        self._order = itertools.count()
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "time", lambda: EPOCH + self.now)
        monkeypatch.setattr(time, "sleep", self.sleep)

    def sleep(self, seconds: float) -> None:
        if self.now > _HORIZON:
            raise Stuck(f"still waiting after {_HORIZON} s")
        turn = threading.Semaphore(0)
        self._wake(turn, seconds)
        self._hand_over()
        turn.acquire()
        self._tick()

    def side_by_side(self, *works):
        """Returns what each returns, once all have ended."""
        results, errors, done, inherited = {}, [], threading.Semaphore(0), dict(vars(self.local))

        def worker(number, turn):
            turn.acquire()
            vars(self.local).update(inherited)
            try:
                results[number] = works[number]()
            except BaseException as error:
                errors.append(error)
            if len(results) + len(errors) == len(works):
                self._wake(done, 0)
            self._hand_over()

        if len(works) < 2:
            return [work() for work in works]
        for number in range(len(works)):
            self._wake(turn := threading.Semaphore(0), 0)
            threading.Thread(target=worker, args=(number, turn), daemon=True).start()
        self._hand_over()
        done.acquire()
        if errors:
            raise errors[0]
        return [results[number] for number in range(len(works))]

    def _wake(self, turn: threading.Semaphore, seconds: float) -> None:
        heapq.heappush(self._sleepers, (self.now + seconds, next(self._order), turn))

    def _hand_over(self) -> None:
        self.now, __, turn = heapq.heappop(self._sleepers)
        turn.release()

"""The rule by which the next node starts."""

import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout import queue as states
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.queue import (
    Entry,
    Queue,
    admit,
    batches,
    in_order,
    limit_of,
    may_go_on,
    reason_to_stop,
)

LONG = 60


def queue_of(*each, **facts):
    return Queue(entries=[Entry(f"h{n}", f"h{n}", state=state) for n, state in enumerate(each)], **facts)


@pytest.mark.parametrize(
    ("settings", "nodes", "limit"),
    [(["3"], 2, 3), (["25%"], 11, 2), (["10%"], 3, 1), (["100%"], 7, 7), (["4", "50%", "9"], 6, 3), ([], 5, 1)],
)
def test_the_limit_is_the_strictest_hosts_and_never_nothing(settings, nodes, limit):
    assert limit_of(settings, nodes) == limit


def test_unfinished_nodes_go_first_and_then_the_idle_ones_in_the_inventorys_order():
    entries = [
        Entry("waits", load=2),
        Entry("busy", load=1),
        Entry("b"),
        Entry("a"),
        Entry("left", resumed=True, load=2),
    ]
    assert [each.host for each in in_order(entries)] == ["left", "b", "a", "busy", "waits"]


@pytest.mark.parametrize(
    ("first", "canary_passed", "verdict"),
    [
        (states.RUNNING, False, states.WAIT),
        (states.RUNNING, True, states.START),
        (states.WAITING_FOR_JOBS, False, states.START),
        (states.HELD, False, states.START),
        (states.WAITING, True, states.WAIT),
    ],
)
def test_a_node_waits_for_the_canary_and_its_place_but_passes_one_that_is_held_up(first, canary_passed, verdict):
    queue = queue_of(first, states.WAITING, limit=2, canary_passed=canary_passed)
    assert admit(queue, queue.entries[1], LONG) == verdict


def test_a_host_that_may_have_no_fork_is_waited_for_only_briefly():
    queue = queue_of(states.PENDING, states.WAITING)
    assert [admit(queue, queue.entries[1], waited) for waited in (0, LONG)] == [states.WAIT, states.START]


def test_the_last_refuge_of_an_essential_pod_stays_in_service():
    queue = queue_of(states.RUNNING, states.WAITING, limit=2, canary_passed=True, refuges=[["h0", "h1"]])
    assert admit(queue, queue.entries[1], LONG) == states.HOLD


def test_a_spent_budget_or_a_limit_full_of_failures_stops_all_but_unfinished_nodes():
    fresh, unfinished = Entry("a"), Entry("b", resumed=True)
    for queue, words in (
        (Queue(failures=2, max_failures=1), states.EARLIER_FAILURE),
        (queue_of(states.LEFT_OUT, failures=1, max_failures=5), "gpufleet_max_unavailable"),
    ):
        assert words in reason_to_stop(queue, fresh, 0, None)
        assert reason_to_stop(queue, unfinished, 0, None) is None
    assert reason_to_stop(queue_of(states.LEFT_OUT, limit=2, failures=1, max_failures=1), fresh, 0, None) is None


def test_a_node_starts_only_if_the_slowest_so_far_would_end_before_the_deadline():
    found = [reason_to_stop(Queue(longest=100), Entry("a"), now, 1000) for now in (899, 900)]
    assert found == [None, states.PAST_DEADLINE]


def random_queue(chance):
    hosts = [f"h{number}" for number in range(chance.randint(1, 9))]
    entries = [Entry(h, h, chance.random() < 0.15, chance.randrange(3), chance.random() < 0.3) for h in hosts]
    refuges = [chance.sample(hosts, 2)] if len(hosts) > 2 and chance.random() < 0.3 else []
    return Queue("site", in_order(entries), chance.randint(1, 4), chance.randrange(3), refuges)


def test_batches_hold_every_host_once_and_only_nodes_that_may_be_out_together():
    for seed in range(300):
        queue = random_queue(random.Random(seed))
        found = batches(queue, queue.pending)
        fresh = [each.host for each in queue.entries if not each.resumed]
        assert found["canary"] == ([fresh[:1]] if fresh else []), seed
        every = [batch for part in ("unfinished", "canary", "others") for batch in found[part]]
        assert [host for batch in every for host in batch] == queue.pending, seed
        for batch in every:
            assert 0 < len(batch) <= queue.limit, seed
            assert sum(queue.entry(host).runs_etcd for host in batch) <= 1, seed
            assert not any(set(group) <= set(batch) for group in queue.refuges), seed


class Window:
    """Workers in any order, each of which keeps its fork to its end."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.queue, self.forks, self.now = random_queue(chance), chance.randint(1, 6), 0
        self.deadline = chance.choice([None, None, chance.randrange(60)])
        self.asked, self.started = {}, {}

    def step(self):
        """False once all have ended."""
        unfinished = [each for each in self.queue.entries if each.state not in (states.ENDED, states.LEFT_OUT)]
        if unfinished:
            self.now += 1
            entry = self.chance.choice(unfinished[: self.forks])
            (self._work if entry.host in self.started else self._ask)(entry)
        return bool(unfinished)

    def _ask(self, entry):
        queue, waited = self.queue, self.now - self.asked.setdefault(entry.host, self.now)
        if reason_to_stop(queue, entry, self.now, self.deadline):
            entry.state = states.ENDED
        elif (verdict := admit(queue, entry, waited)) == states.START:
            if not entry.resumed:
                self._check_start(entry)
            entry.state, self.started[entry.host] = states.RUNNING, self.now
            assert len(queue.having(states.RUNNING, states.WAITING_FOR_JOBS)) <= queue.limit
            if entry.load == 2 and not entry.resumed:
                entry.state = states.WAITING_FOR_JOBS
        elif verdict == states.HOLD or entry.state == states.PENDING:
            entry.state = states.HELD if verdict == states.HOLD else states.WAITING

    def _check_start(self, entry):
        queue = self.queue
        assert len(queue.having(states.RUNNING, states.WAITING_FOR_JOBS, states.LEFT_OUT)) < queue.limit
        assert queue.canary_passed or not queue.having(states.RUNNING), "the canary is not alone"
        assert all(each.load >= entry.load and not each.resumed for each in queue.having(states.WAITING))
        assert queue.failures <= queue.max_failures
        assert self.deadline is None or self.now + queue.longest < self.deadline

    def _work(self, entry):
        queue = self.queue
        if entry.state == states.WAITING_FOR_JOBS:
            entry.state = states.RUNNING if may_go_on(queue, entry) else entry.state
            assert queue.canary_passed or sum(not each.resumed for each in queue.having(states.RUNNING)) <= 1
        elif self.chance.random() < 0.2:
            entry.state, queue.failures = self.chance.choice([states.ENDED, states.LEFT_OUT]), queue.failures + 1
        else:
            entry.state, queue.canary_passed = states.ENDED, queue.canary_passed or not entry.resumed
            queue.longest = max(queue.longest, self.now - self.started[entry.host])


def test_any_window_keeps_the_limit_the_canary_the_order_the_budget_and_the_deadline_and_ends():
    for seed in range(500):
        window = Window(seed)
        try:
            while window.step():
                assert window.now < 2000, "deadlock"
            undisturbed = not window.queue.failures and window.deadline is None
            assert all(each.host in window.started for each in window.queue.entries if undisturbed or each.resumed)
        except AssertionError as error:
            raise AssertionError(f"with seed {seed}") from error


def test_an_unfinished_node_that_is_in_service_goes_after_one_that_is_cordoned():
    queue = Queue(entries=[Entry("in", resumed=True, load=1, state=states.WAITING), Entry("out", resumed=True)])
    assert [admit(queue, entry, LONG) for entry in queue.entries] == [states.WAIT, states.START]
    queue.entry("in").state = states.PENDING
    assert batches(queue, ["in", "out"])["unfinished"] == [["out"], ["in"]]

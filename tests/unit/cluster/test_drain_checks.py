"""What is known of a drain before the cordon, and what stops one, on an invented cluster."""

import itertools

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.drain import drain
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.drain_check import Needs, drain_checks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.losses import DrainRules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal

from tests.support.api_server import GPU, ApiServer, node, pod, webhook
from tests.support.rollout_plan import checked, downtime, refusals

RULES = DrainRules(force=False, delete_emptydir_data=True)
MIGRATION, UPGRADE = Needs(["default"], operators_driver=True), Needs(["default"])
RESERVED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
EVERYTHING = [{"operator": "Exists"}]
STRANDED = ["essential_pod_stranded"]
RANCHER = "https://rancher.example/k8s/clusters/c-1"


@pytest.fixture
def server(monkeypatch):
    return ApiServer(monkeypatch, node("a"))


def look(server, needs=MIGRATION):
    return drain_checks(server.kubectl, {"a": RULES}, needs)["a"]


def found(server, needs=MIGRATION):
    drain_check = look(server, needs)
    return [finding.code for finding in drain_check.blockers + drain_check.warnings]


def checked_hosts(server):
    """As site checks it."""
    return checked(server, h=downtime("boot-a", rules=RULES))


def dns(on="a", **spec):
    return pod(f"coredns-{on}", on, "kube-system", {"k8s-app": "kube-dns"}, {"cpu": "100m"}, **spec)


def in_zone(zone):
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


@pytest.mark.parametrize(
    ("others", "spec", "stranded"),
    [
        ([], {}, True),
        ([node("b")], {}, False),
        ([node("b", ready=False)], {}, True),
        ([node("b", cordoned=True)], {}, True),
        ([node("b", taints=[RESERVED])], {}, True),
        ([node("b", taints=[{**RESERVED, "effect": "PreferNoSchedule"}])], {}, False),
        ([node("b", taints=[RESERVED])], {"tolerations": [RESERVED]}, False),
        ([node("b")], {"nodeSelector": {"zone": "x"}}, True),
        ([node("b", {"zone": "x"})], {"affinity": in_zone("x")}, False),
        ([node("b", {"zone": "y"})], {"affinity": in_zone("x")}, True),
        # A tenant's own CoreDNS does not serve the cluster.
        ([node("b", cordoned=True), pod("coredns-1", "b", "tenant", {"k8s-app": "kube-dns"})], {}, True),
        ([node("b"), pod("big-1", "b", wants={"cpu": "7950m"})], {}, True),
        ([node("b"), pod("big-1", "b", wants={"cpu": "7950m"})], {"priority": 2000000000}, False),
        ([node("b", cordoned=True), dns("b")], {}, False),
        ([node("b", cordoned=True), dns("b", ready=False)], {}, True),
        ([node("b", taints=[marks.TAINT]), dns("b")], {}, True),
        # The remedy for a cluster of one node.
        ([], {"tolerations": [{"key": "node.kubernetes.io/unschedulable"}, {"key": marks.TAINT["key"]}]}, False),
        ([], {"tolerations": [{"key": "node.kubernetes.io/unschedulable"}]}, True),
    ],
)
def test_a_migration_needs_another_place_for_dns(server, others, spec, stranded):
    server.objects += [dns(**spec), *others]
    assert found(server) == STRANDED * stranded


@pytest.mark.parametrize("app", ["kube-dns", "gpu-operator", "cattle-cluster-agent", "konnectivity-agent"])
def test_a_lone_node_may_be_upgraded_with_what_only_a_migration_needs(server, app):
    server.objects += [pod("it-1", "a", labels={"app": app}), pod("web-1", "a")]
    assert (found(server), found(server, UPGRADE), refusals(checked_hosts(server), "h")) == (STRANDED, [], [])


def test_no_drain_evicts_the_last_agent_that_kubectl_goes_through(server):
    server.address = RANCHER
    server.objects.append(pod("agent-1", "a", "cattle-system", {"app": "cattle-cluster-agent"}))
    assert found(server, UPGRADE) == refusals(checked_hosts(server), "h") == STRANDED
    server.objects.append(node("b"))
    assert found(server, UPGRADE) == refusals(checked_hosts(server), "h") == []


def test_an_operator_that_is_yet_to_be_installed_needs_a_place_too(server):
    server.objects.append(node("b", taints=[RESERVED]))
    assert "the GPU Operator" in look(server, Needs([], True, {"tolerations": []})).blockers[0].message
    assert found(server, Needs([], True, {"tolerations": [RESERVED]})) == []


def test_nodes_that_are_each_others_only_refuge_are_named_for_the_batches(server):
    server.objects += [node("b"), node("c", taints=[RESERVED]), dns()]
    drain_check = drain_checks(server.kubectl, dict.fromkeys("abc", RULES), MIGRATION)["a"]
    assert (drain_check.blockers, drain_check.refuges) == ([], [["a", "b"]])


def test_the_number_of_calls_does_not_grow_with_the_fleet(monkeypatch):
    def calls(size):
        names = [f"n{number}" for number in range(size)]
        server = ApiServer(monkeypatch, *map(node, names), *map(dns, names), *webhook())
        drain_checks(server.kubectl, dict.fromkeys(names, RULES), MIGRATION)
        return len(server.commands)

    assert calls(2) == calls(40)


@pytest.mark.parametrize(
    ("changes", "stranded"),
    [
        ({}, True),
        ({"namespaceSelector": {"matchLabels": {"checked": "yes"}}}, True),
        ({"namespaceSelector": {"matchLabels": {"mesh": "on"}}}, False),
        ({"objectSelector": {"matchLabels": {"inject": "true"}}}, False),
        ({"failurePolicy": "Ignore"}, False),
        ({"clientConfig": {"url": "https://outside.example"}}, False),
        ({"rules": [{"apiGroups": ["*"], "resources": ["*"], "operations": ["*"]}]}, True),
        ({"rules": [{"apiGroups": ["*"], "resources": ["*"], "operations": ["*"], "scope": "Cluster"}]}, False),
        ({"rules": [{"apiGroups": ["cert-manager.io"], "resources": ["*"], "operations": ["*"]}]}, False),
    ],
)
def test_a_webhook_needs_another_place_if_our_pods_depend_on_it(server, changes, stranded):
    server.objects += webhook(**changes)
    assert found(server, UPGRADE) == STRANDED * stranded


def test_a_meshs_injector_is_needed_by_the_operators_pods_and_not_by_the_test_pod(server):
    unless_declined = {"key": "sidecar.istio.io/inject", "operator": "NotIn", "values": ["false"]}
    server.objects += webhook(objectSelector={"matchExpressions": [unless_declined]})
    assert (found(server, Needs(test_namespace="default")), found(server, Needs(["default"]))) == ([], STRANDED)
    server.objects += webhook()
    assert found(server, Needs(test_namespace="default"))[:1] == STRANDED


def test_an_account_that_may_not_list_webhooks_is_warned_and_keeps_the_other_checks(server):
    server.objects.append(dns())
    server.forbidden.add("validatingwebhookconfigurations")
    assert found(server) == [*STRANDED, "webhooks_unchecked"]


def test_a_drain_that_starts_no_pod_of_ours_needs_no_right_to_list_webhooks(server):
    server.forbidden.add("validatingwebhookconfigurations")
    assert checked_hosts(server).warnings == {"h": []}


def budget(name="db", desired=2, selector=(), **metadata):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"namespace": "ml", "name": name, **metadata},
        "spec": {"selector": {"matchLabels": dict(selector)}},
        "status": {"desiredHealthy": desired, "expectedPods": 2},
    }


ROOKS = budget("osd", ownerReferences=[{"kind": "CephCluster", "controller": True}])


@pytest.mark.parametrize(
    ("budgets", "owner", "in_plan", "later"),
    [
        ([budget()], "ReplicaSet", ["budget_unmeetable"], ["budget_blocking"]),
        ([budget(desired=1)], "ReplicaSet", [], []),
        ([budget()], "InstanceManager", [], []),
        ([budget(desired=1), budget("other", 1)], "ReplicaSet", ["budget_unmeetable"], ["budget_blocking"]),
        ([ROOKS], "ReplicaSet", ["budget_blocking"], ["budget_blocking"]),
        ([ROOKS, budget(desired=1)], "ReplicaSet", ["budget_blocking"], ["budget_blocking"]),
        ([ROOKS, budget()], "ReplicaSet", ["budget_unmeetable"], ["budget_blocking"]),
        ([budget(selector={"spilo-role": "master"})], "StatefulSet", ["budget_blocking"], ["budget_blocking"]),
    ],
)
def test_only_a_budget_that_nothing_would_lift_is_refused(server, budgets, owner, in_plan, later):
    held = pod("db-1", "a", labels={"spilo-role": "master"})
    held["metadata"]["ownerReferences"][0]["kind"] = owner
    server.objects += [held, *budgets]
    assert (found(server), found(server, Needs(is_rechecked=True))) == (in_plan, later)
    assert look(server, Needs(is_rechecked=True)).blockers == []


def replica(number, wants=GPU, tolerations=tuple(EVERYTHING)):
    return pod(f"infer-5d9-{number}", "a", "ml", {"pod-template-hash": "5d9"}, {wants: "1"}, tolerations=tolerations)


def test_a_gpu_pod_that_tolerates_the_cordon_is_named_in_both_plans(server):
    server.objects += [replica(1), replica(2, "cpu"), replica(3, tolerations=[{"key": GPU, "operator": "Exists"}])]
    (warning,) = look(server).warnings
    assert 'ml/infer-5d9-1 of Deployment ml/infer tolerates the cordon with {"operator": "Exists"}' in warning.message
    assert checked_hosts(server).warnings["h"] == [warning]


def test_a_migrations_taint_keeps_a_pod_away_that_tolerates_only_the_cordon(server):
    server.objects.append(replica(1, tolerations=[{"key": "node.kubernetes.io/unschedulable"}]))
    assert (found(server), [each.code for each in checked_hosts(server).warnings["h"]]) == (
        [],
        ["pod_tolerates_cordon"],
    )


def replaces(server, delay=0, **kind):
    """Each evicted pod comes back. Returns those that were evicted."""
    numbers, evicted, due = itertools.count(1), [], []

    def evict(item):
        evicted.append(item)
        due.append(server.now + delay)

    def tick():
        if due and due[0] <= server.now:
            due.pop(0)
            server.objects.append(replica(next(numbers), **kind))

    server.objects.append(replica(0, **kind))
    server.evicted, server.tick = evict, tick
    return evicted


@pytest.mark.parametrize(("delay", "again"), [(0, False), (8, False), (0, True)])
def test_the_drain_stops_at_a_gpu_pods_first_return(server, delay, again):
    evicted = replaces(server, delay)
    with pytest.raises(Refusal, match=r'pod_returned\] Deployment ml/infer .*infer-5d9-1 .*"operator": "Exists"'):
        drain(server.kubectl, "a", RULES, 600, again=again)
    assert len(evicted) == 1


def test_the_drain_stops_for_a_pod_that_returns_past_the_scheduler(server):
    evicted = replaces(server, wants="cpu", tolerations=[])
    with pytest.raises(Refusal, match=r"pod_returned.*nodeName"):
        drain(server.kubectl, "a", RULES, 600)
    assert len(evicted) == 2


def test_a_pod_without_a_gpu_may_return_and_one_that_goes_elsewhere_is_no_fault(server):
    replaces(server, wants="cpu")
    assert drain(server.kubectl, "a", RULES, 600) == ["ml/infer-5d9-0"]
    server.objects[1:], server.evicted = [replica(7)], lambda __: None
    assert drain(server.kubectl, "a", RULES, 600) == ["ml/infer-5d9-7"]


def test_the_gpus_of_pods_that_outlast_the_drain_are_counted(server):
    burner, static, ended = (pod(f"{name}-1", "a", wants={GPU: "2"}) for name in ("burn", "static", "ended"))
    for each in (burner, ended):
        each["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet"
    burner["spec"]["containers"] *= 2
    static["metadata"].update(annotations={"kubernetes.io/config.mirror": "1"}, ownerReferences=[])
    ended["status"]["phase"] = "Failed"
    server.objects += [burner, static, ended, replica(1, tolerations=[])]
    assert look(server).kept_gpus == {GPU: {"DaemonSet ml/burn": 4, "Pod ml/static-1": 2}}

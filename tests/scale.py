"""`make bench`, at scale: many inventory hosts, and many Nodes."""

import json
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.lab import Lab, LabError, access, crowd
from tests.support.migration import PERMITTED

HOSTS, NODES, ROUNDS = (20, 200), 1000, 3
PING_TARGETS, GROWTH_TARGET, MEMORY_TARGET = {"ping": 1, "site": 1.25, "audit": 1.4}, 1.2, 500
_ON_THE_CLUSTER = {"audit": (), "handoff": ("--check",), "migrate": ("--check",)}
# A child's peak memory starts at its parent's size, so the parent has to be a small process.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    # Of the largest process, kubectl included.
    megabytes: float


def cost(env: dict[str, str], directory: Path, playbook: str, *arguments: str) -> Cost:
    log = directory / "output"
    with log.open("w") as output:
        command = [sys.executable, "-c", _METER, "ansible-playbook", playbook, *arguments]
        meter = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=output, check=False
        )
    if meter.returncode:
        raise LabError(f"{playbook} failed: {log.read_text()[-3000:]}")
    return Cost(*map(float, meter.stdout.split()))


def aliases(directory: Path, count: int) -> str:
    """An inventory in which the GPU nodes have many names."""
    inventory = yaml.safe_load(access.INVENTORY.read_text())["all"]
    real = list(inventory.pop("children")["gpu_nodes"]["hosts"].values())
    inventory["hosts"] = {f"alias{index}": real[index % len(real)] for index in range(count)}
    (directory / "aliases.json").write_text(json.dumps({"all": inventory}))
    return f"--inventory={directory}/aliases.json"


def typical_costs(lab: Lab, directory: Path, playbooks: dict[str, str], inventory: str) -> dict[str, Cost]:
    """The playbooks alternate, since a shared machine's speed drifts."""
    rounds = [
        [cost(lab.env, directory, playbook, inventory) for playbook in playbooks.values()] for __ in range(ROUNDS)
    ]
    return {
        name: Cost(statistics.median(run.seconds for run in runs), max(run.megabytes for run in runs))
        for name, runs in zip(playbooks, zip(*rounds, strict=True), strict=True)
    }


def measure_hosts(lab: Lab, directory: Path, ping: str) -> bool:
    playbooks = {"ping": ping, "site": "gpufleet.nvidia.site", "audit": "gpufleet.nvidia.audit"}
    few, many = (typical_costs(lab, directory, playbooks, aliases(directory, count)) for count in HOSTS)
    print(f"Targets: {PING_TARGETS} times ping, growth {GROWTH_TARGET}, {MEMORY_TARGET} MB")
    met = []
    for name, (seconds, megabytes) in many.items():
        ratio, growth = seconds / many["ping"].seconds, seconds / HOSTS[1] / (few[name].seconds / HOSTS[0])
        times = f"{few[name].seconds:.1f} s at {HOSTS[0]} hosts, {seconds:.1f} s at {HOSTS[1]}"
        print(f"{name:7} {times}  {ratio:.2f} times ping  growth per host {growth:.2f}  {megabytes:.0f} MB")
        met.append(ratio <= PING_TARGETS[name] and growth <= GROWTH_TARGET and megabytes < MEMORY_TARGET)
    return all(met)


def measure_nodes(lab: Lab, directory: Path) -> bool:
    few = {name: list_calls(lab, directory, name) for name in _ON_THE_CLUSTER}
    read_before = rollout_reads(lab, directory)
    crowd.add_nodes(lab, NODES - len(lab.nodes))
    read = rollout_reads(lab, directory)
    print(
        f"One node's rollout reads at most {read_before} kB in a call at {len(lab.nodes)} Nodes, and {read} at {NODES}"
    )
    met = [read <= 1.2 * read_before]
    for name, (calls_before, before) in few.items():
        calls, after = list_calls(lab, directory, name)
        print(
            f"{name:7} {calls_before} list calls and {before.seconds:.1f} s at {len(lab.nodes)} Nodes, "
            f"{calls} and {after.seconds:.1f} s at {NODES}  {after.megabytes:.0f} MB"
        )
        met.append(calls == calls_before > 0 and after.megabytes < MEMORY_TARGET)
    return all(met)


def rollout_reads(lab: Lab, directory: Path) -> int:
    """The kilobytes of kubectl's largest answer in a reboot, from the first look at the Lease."""
    log, wrapper, real = directory / "sizes", directory / "kubectl", shutil.which("kubectl", path=lab.env["PATH"])
    log.write_text("")
    measure = f'o=$(mktemp); {shlex.quote(real)} "$@" >$o; s=$?; echo "$(wc -c <$o) $1 $2" >>{shlex.quote(str(log))}'
    wrapper.write_text(f"#!/bin/sh\n{measure}; cat $o; rm $o; exit $s\n")
    wrapper.chmod(0o755)
    env = {**lab.env, "PATH": f"{directory}:{lab.env['PATH']}"}
    # A GPU node would wait for the operator, which is stopped in the large cluster.
    cost(env, directory, "gpufleet.nvidia.reboot", *PERMITTED, "--limit=cpu1", "-enode_maintenance_ready_timeout=40")
    calls = log.read_text().partition(" get lease\n")[2].splitlines()
    return max(int(call.split()[0]) for call in calls) // 1000


def list_calls(lab: Lab, directory: Path, playbook: str) -> tuple[int, Cost]:
    """Counted in kubectl's own log of its requests."""
    log, wrapper = directory / "requests", directory / "kubectl"
    log.write_text("")
    real = shutil.which("kubectl", path=lab.env["PATH"])
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(real)} --v=6 "$@" 2>>{shlex.quote(str(log))}\n')
    wrapper.chmod(0o755)
    env = {**lab.env, "PATH": f"{directory}:{lab.env['PATH']}"}
    spent = cost(env, directory, f"gpufleet.nvidia.{playbook}", *PERMITTED, *_ON_THE_CLUSTER[playbook])
    collection = r'"GET" url="https://[^/]+/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/[^/]+)?/[a-z]+[?"]'
    return len(re.findall(collection, log.read_text())), spent

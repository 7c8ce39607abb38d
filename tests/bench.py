"""`make bench`: site on converged nodes against a one-task ping playbook, a migration, large fleets, and more."""

import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests import planning_scale, scale
from tests.lab import Lab, LabError
from tests.support import offline
from tests.support.migration import PERMITTED

WITHOUT_LAB = ["planning", "render"]
PARTS = [*WITHOUT_LAB, "site", "hosts", "migration", "nodes"]
ROUNDS = 11
DECLARED_HOSTS = 1000
TARGET, LINES_TARGET, OVERHEAD_TARGET = 1.25, 30, 5
PING = [{"hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]


def seconds(lab: Lab, playbook: str, limit: str) -> float:
    started = time.perf_counter()
    lab.playbook(playbook, f"--limit={limit}")
    return time.perf_counter() - started


def compare(lab: Lab, ping: str, limit: str) -> float:
    pairs = [(seconds(lab, ping, limit), seconds(lab, "site", limit)) for __ in range(ROUNDS)]
    ping_time, site_time = map(statistics.median, zip(*pairs, strict=True))
    ratio = site_time / ping_time
    print(f"{limit:5}  ping {ping_time:.2f} s  site {site_time:.2f} s  ratio {ratio:.2f} (target {TARGET})")
    return ratio


def overhead(lab: Lab, playbook: str, host: str) -> float:
    """With -v each task's result shows how long it waited for the system. All the rest counts as ours."""
    output = lab.playbook(playbook, *PERMITTED, f"--limit={host}", "-v").stdout
    absence = output[output.index(f"{playbook} cordon:") : output.index(f"{playbook} uncordon:")]
    waiting = sum(map(float, re.findall(r'"(?:waited|elapsed)": ([\d.]+)', absence)))
    out = float(re.search(r'"seconds": ([\d.]+)', output)[1])
    figures = f"out of service {out:.0f} s  waiting {waiting:.0f} s  overhead {out - waiting:.0f} s"
    print(f"{playbook:8} {host}  {figures} (target {OVERHEAD_TARGET})")
    return out - waiting


def measure_migration(lab: Lab) -> bool:
    return max(overhead(lab, playbook, "gpu1") for playbook in ("migrate", "rollback")) <= OVERHEAD_TARGET


def measure_site(lab: Lab, ping: str) -> bool:
    modules = lab.playbook("site", "--limit=gpu1", "-vvv").stdout.count("Using module file")
    lines = len(lab.playbook("site").stdout.splitlines())
    print(
        f"Modules run on a converged node: {modules}. Lines for {len(lab.nodes)} hosts: {lines} (target {LINES_TARGET})"
    )
    print(f"Medians of {ROUNDS} runs:")
    return max(compare(lab, ping, limit) for limit in ("gpu1", "all")) <= TARGET and lines <= LINES_TARGET


def measure_render() -> bool:
    """One run of each, since the ping takes minutes."""
    pools = [{}, {"operator_handoff_mig_layout": {"1g.10gb": 4}}, {"operator_handoff_sharing": "time_slicing"}]
    hosts = {f"gpu-{index}": pools[index % len(pools)] for index in range(DECLARED_HOSTS)}
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "ansible_become": False}
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        env = offline.environment(directory, hosts, ansible_pipelining=True, **local)
        env["PATH"] += f":{os.defpath}"
        (directory / "ping.yml").write_text(json.dumps(PING))
        render, ping = (scale.cost(env, directory, each) for each in ("gpufleet.nvidia.render", f"{scratch}/ping.yml"))
    ratio = render.seconds / ping.seconds
    figures = f"ping {ping.seconds:.1f} s  render {render.seconds:.1f} s, {render.megabytes:.0f} MB"
    print(f"{DECLARED_HOSTS} declared hosts  {figures}  ratio {ratio:.2f} (target 1)")
    return ratio <= 1


def measure(lab: Lab, directory: Path, chosen: list[str]) -> bool:
    ping = directory / "ping.yml"
    ping.write_text(json.dumps(PING))
    lab.playbook("site", *PERMITTED)
    met = [measure_site(lab, str(ping))] if "site" in chosen else []
    lab.playbook("handoff", *PERMITTED)
    lab.playbook("verify")
    later = {
        "hosts": lambda: scale.measure_hosts(lab, directory, str(ping)),
        "migration": lambda: measure_migration(lab),
        "nodes": lambda: scale.measure_nodes(lab, directory),
    }
    return all(met + [part() for name, part in later.items() if name in chosen])


def measure_on_lab(chosen: list[str]) -> bool:
    running = Lab.up()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return measure(running, Path(scratch), chosen)
    finally:
        Lab.down()


if __name__ == "__main__":
    parts = sys.argv[1:] or PARTS
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"bench: there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    results = [planning_scale.measure_planning()] if "planning" in parts else []
    try:
        results += [measure_render()] if "render" in parts else []
        results += [measure_on_lab(parts)] if set(parts) - set(WITHOUT_LAB) else []
    except LabError as error:
        sys.exit(f"bench: {error}")
    sys.exit(None if all(results) else "bench: a target is missed")

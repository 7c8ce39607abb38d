"""An action's view of Ansible, answered by an invented world."""

import base64
import shlex
from pathlib import Path

import yaml
from ansible.errors import AnsibleConnectionFailure
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import requests
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.task import Task

from .interpreter import Call
from .model_host import ModelHost


class WorldTask(Task):
    """Leaves Ansible out. Its way of turning errors into results is the real one."""

    def __init__(self, world, call: Call) -> None:
        self._world, self._call, self._job = world, call, world.clock.local.job
        self._action, self._result, self._cleanups = _Anything(), {}, []
        self.vars, self.args, self.runs_once = dict(call.variables), call.args, call.runs_once
        self.diff = self.check_mode = False

    def _drop_inherited_become(self) -> None:
        pass

    def local_environment(self):
        assert self._call.is_delegated, "kubectl would run on the node"
        return {} if self._world.in_process else None

    def load_tasks(self, path):
        return yaml.safe_load(Path(path).read_text())

    def execute(self, module, arguments, *, check_mode=False):
        world, name = self._world, module.rpartition(".")[2]
        if name == "private_cluster":
            try:
                return {
                    "reply": requests.answer(requests.Session(world.api, None, None, check_mode), arguments["call"])
                }
            except Refusal as refusal:
                return {**refusal.as_result(), "failed": True}
        host = self._host()
        if name == "private_plan":
            return {"ansible_facts": {"nvidia_node": host.facts()}}
        if name == "nvidia_driver_state":
            return {"holders": []}
        return world.operate(host, arguments["operation"], arguments["arguments"])

    def look(self, module, arguments):
        return self.execute(module, arguments, check_mode=True)

    def shell(self, script):
        if delegate := self.vars.get("__node_rollout_delegate"):
            if delegate not in self._world.hosts:
                raise AnsibleConnectionFailure(f"No route to {delegate}")
            return Completed(0, "")
        host, calls = self._host(), [line for line in script.decode().splitlines() if line.startswith("attempt ")]
        for line in calls:
            self._world.shell(host, *shlex.split(line)[1:])
        return Completed(0, f"gpufleet<{base64.b64encode(bytes([48, 0, 0]) * len(calls)).decode()}>gpufleet")

    def _host(self) -> ModelHost:
        assert not self._call.is_delegated, "the node's work would be done on the kubectl host"
        if not (host := self._world.hosts[self.vars["inventory_hostname"]]).is_up:
            raise AnsibleConnectionFailure("No route to host")
        return host

    def rendered(self, template):
        return template

    def _evaluated(self, name):
        return self.vars[name]

    def rerun(self, names, host, playbook=None):
        return lambda *allowed: " ".join([playbook or "again", *allowed])

    def warn(self, finding, host=None) -> None:  # pylint: disable=arguments-renamed
        self.say(f"{host}: {finding}")

    def say(self, news) -> None:
        self._job.said.append(news)


class _Anything:
    def __getattr__(self, __):
        return self

    def __call__(self, *__):
        return self

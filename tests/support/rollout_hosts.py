"""What modules do on an invented world's hosts, and when that is harm."""

from dataclasses import asdict

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.holders import Holders
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.preflight import Preflight

from .interpreter import Call
from .model_host import VERSIONS, ModelHost
from .rollout_cluster import WorldCluster


class WorldHosts(WorldCluster):
    def shell(self, host: ModelHost, verb: str, path: str, text: str = "") -> None:
        assert verb in ("write", "remove"), verb
        host.files.pop(path, None)
        host.files.update({path: text} if verb == "write" else {})
        self._changed()

    def operate(self, host: ModelHost, operation: str, arguments: dict) -> dict:
        """What modules private_packages and private_driver do."""
        if operation == "preview":
            return {"preview": asdict(host.archive().packages(**arguments))}
        if operation == "preflight":
            return {"preflight": asdict(Preflight([], [], True, False, Holders([], [], [])))}
        if operation in ("remove_driver", "upgrade", "reinstall", "remove_toolkit", "restore_runtime"):
            self._require(host, operation, is_locked=True, is_drained=True, is_paused=True)
        if operation == "save":
            host.files[paths.MIGRATION] = arguments["record"]
        elif operation in ("stop_holders", "start_holders"):
            self._require(host, operation, is_drained=operation == "stop_holders")
            host.services = operation == "start_holders"
        elif operation in ("remove_driver", "upgrade"):
            host.packages = "new" if operation == "upgrade" else None
        elif operation == "reinstall":
            host.packages, host.toolkit = "old", "host"
            assert VERSIONS["old"] in str(arguments["packages"])
        elif operation == "remove_toolkit":
            host.toolkit = None
        elif operation == "settle":
            _settle(host.files, **arguments)
        else:
            assert operation in ("check_reinstall", "fetch", "restore_runtime", "generate_cdi"), operation
            return {"waited": 0, "restored": True}
        self._changed()
        return {"waited": 0, "holders": asdict(Holders([], [], []))}

    def _module(self, call: Call, host: ModelHost) -> dict:
        """A task that is not one of the actions."""
        if call.action == "private_reboot":
            self._reboot(host)
        elif call.action == "private_shell_change":
            for each in call.args["changes"][0]["operations"]:
                self.shell(host, *each["words"])
        elif call.action == "private_runtime" and call.args["operation"] == "restart":
            self._require(host, "restart", is_locked=True)
            host.restarts, host.has_handler = host.restarts + 1, True
            self._changed()
        elif call.action == "copy":
            self.shell(host, "write", call.args["dest"], call.args["content"])
        elif call.action == "debug":
            self.clock.local.job.said.append(call.args["msg"])
        else:
            assert call.action in ("nvidia_pci_facts", "file"), (call.name, call.args)
        return {"changed": True}

    def _reboot(self, host: ModelHost) -> None:
        self._require(host, "reboot", is_locked=True, is_drained=True, is_paused=self._is_migrating(host))
        host.is_up = False
        self._reconcile()
        self.clock.sleep(host.reboot_seconds)
        host.is_up, host.reboots, host.loaded, host.services = True, host.reboots + 1, host.packages, True
        host.has_handler, host.serves_from = True, self.clock.now + host.plugin_seconds
        host.files = {path: text for path, text in host.files.items() if not path.startswith("/run/")}
        self._changed()

    def _is_migrating(self, host: ModelHost) -> bool:
        """From step verify on, the GPU stack is back."""
        return marks.step_of(self.annotations(host.name)) not in (None, "verify", "done")

    def _require(self, host, what, *, is_locked=False, is_drained=False, is_paused=False) -> None:
        name, pods = host.name, self.api.pods_on(host.name)
        faults = {
            "without the lock": is_locked and self.locks.get(name, {}).get("job") != self.clock.local.job.name,
            "in service": is_drained and not self.is_cordoned(name),
            "under running pods": is_drained and any(each["metadata"]["namespace"] == "ml" for each in pods),
            "without the taint": is_paused and not self.is_tainted(name),
            "under the GPU stack": is_paused and any("app" in each["metadata"]["labels"] for each in pods),
            "with no way back": is_paused and paths.MIGRATION not in host.files,
        }
        self._harm += [f"{name}: {what} {fault}" for fault, found in faults.items() if found]


def _settle(files: dict, direction: str, record: str) -> None:
    was_saved = files.pop(paths.MIGRATION, None)
    if direction == "rollback":
        files.pop(paths.UPGRADED, None)
    elif direction == "migrate" or was_saved:
        files[paths.MIGRATION if direction == "migrate" else paths.UPGRADED] = record

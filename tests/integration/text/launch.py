"""ansible-playbook, with the invented fleet in place of every connection. No module or command runs on this machine."""

import json
import os
from pathlib import Path

from ansible import release
from ansible.cli.playbook import main
from ansible.executor.playbook_executor import PlaybookExecutor
from ansible.plugins.action import ActionBase

FOLDER = Path(os.environ["INVENTED_FLEET"])
play, begin = PlaybookExecutor.run, ActionBase.run


def play_on_invented_fleet(executor):
    # The collection can be imported only once Ansible has set up its loader.
    from tests.integration.text.fleet import InventedFleet

    fleet = InventedFleet(FOLDER)

    def execute_module(action, module_name=None, module_args=None, task_vars=None, **__):
        module = (module_name or action._task.action).rpartition(".")[2]
        arguments = json.loads(json.dumps(action._task.args if module_args is None else module_args))
        host = action._task.delegate_to or task_vars["inventory_hostname"]
        become = action._connection.become is not None
        return json.loads(json.dumps(fleet.answer(host, module, arguments, action._task.check_mode, become)))

    def execute_command(action, command, in_data=None, **__):
        host = action._task.delegate_to or getattr(action, "invented_host", None)
        return {"rc": 0, "stdout": fleet.shell(host, in_data.decode()) if in_data else "/invented\n", "stderr": ""}

    def run(action, tmp=None, task_vars=None):
        action.invented_host = (task_vars or {}).get("inventory_hostname")
        return begin(action, tmp, task_vars)

    ActionBase.run = run
    ActionBase._execute_module = execute_module
    ActionBase._low_level_execute_command = execute_command
    ActionBase._transfer_file = lambda __, source, destination: fleet.receive(source) or destination
    status = play(executor)
    (FOLDER / "run.json").write_text(json.dumps({"core": release.__version__, "stats": executor._tqm._stats.custom}))
    return status


if __name__ == "__main__":
    PlaybookExecutor.run = play_on_invented_fleet
    main()

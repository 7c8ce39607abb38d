"""The write, restart, check and rollback of a drop-in, against an invented daemon that reads the real file."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Exchange
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.install import install_drop_in

from tests.support.machine import Machine
from tests.support.runtimes import CRIO_FILE, K0S_FILE, run_k0s, status_reply
from tests.unit.files.stand_in_module import StandInModule

GOOD = '[crio.runtime.runtimes.nvidia]\nruntime_path = "/usr/bin/nvidia-container-runtime"\n'
RESTART = {"service": "crio", "socket": "/run/crio/crio.sock", "handler": "nvidia", "timeout": 60, "by_itself": False}


class CriO(Machine):
    """It does not start with a file that says `fatal`."""

    starts, loaded = 0, ""

    def run(self, argv, timeout=60, env=None):
        if argv[:2] == ["systemctl", "restart"]:
            self.starts, self.loaded = self.starts + 1, self.read(CRIO_FILE) or ""
        state = "failed" if "fatal" in self.loaded else "active"
        self.units["crio"] = f"LoadState=loaded\nActiveState={state}\nInvocationID={self.starts}"
        self.answers |= {"systemctl": Completed(0), "crio": Completed(0, self.loaded)}
        return super().run(argv)

    def grpc(self, *__):
        return (
            Exchange(None, error="refused") if "fatal" in self.loaded else Exchange(7 + self.starts, status_reply({}))
        )


@pytest.fixture
def crio(tmp_path):
    return CriO(tmp_path)


def test_a_good_file_is_loaded_and_leaves_no_backup_for_cri_o_to_read(crio):
    crio.write(CRIO_FILE, "# older\n")
    install_drop_in(StandInModule(), crio, CRIO_FILE, GOOD, RESTART)
    assert (crio.loaded, crio.glob("/etc/crio/crio.conf.d/*")) == (GOOD, [CRIO_FILE])


@pytest.mark.parametrize("old", [None, GOOD])
def test_a_file_that_stops_the_runtime_is_taken_back(crio, old):
    if old:
        crio.write(CRIO_FILE, old)
    with pytest.raises(Refusal, match=r"^\[runtime_restart_failed\].*the CRI works again"):
        install_drop_in(StandInModule(), crio, CRIO_FILE, "fatal", RESTART)
    assert (crio.read(CRIO_FILE), crio.loaded, crio.starts) == (old, old or "", 2)


def test_a_handler_that_the_runtime_passed_over_is_a_failure(crio):
    with pytest.raises(Refusal, match=r"^\[runtime_handler_missing\]"):
        install_drop_in(StandInModule(), crio, CRIO_FILE, "# nothing\n", RESTART)


def test_check_mode_shows_the_file_and_touches_nothing(crio):
    result = install_drop_in(StandInModule(check_mode=True), crio, CRIO_FILE, GOOD, RESTART)
    assert (result["changed"], result["diff"]["after"], crio.exists(CRIO_FILE), crio.starts) == (True, GOOD, False, 0)


def test_a_file_that_k0s_never_takes_up_is_not_left_for_its_next_start(machine):
    run_k0s(machine)
    restart = {**RESTART, "service": "k0sworker", "socket": "/run/k0s/containerd.sock", "timeout": 0, "by_itself": True}
    with pytest.raises(Refusal, match=r"did not restart containerd.*removed again; the CRI works"):
        install_drop_in(StandInModule(), machine, K0S_FILE, "version = 2\n", restart)
    assert not machine.exists(K0S_FILE)

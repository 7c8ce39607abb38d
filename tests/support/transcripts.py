"""Recorded runs of outside programs: `##### title`, then for each run `$ command`, its output, and `[exit N]`."""

import re

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed


def read_transcript(text: str) -> dict[str, dict[str, Completed]]:
    """Each case's results, by title and command line."""
    return {
        title: {
            command: Completed(int(rc), output)
            for command, output, rc in re.findall(r"(?ms)^\$ ([^\n]*)\n(.*?)^\[exit (\d+)\]$", runs)
        }
        for title, __, runs in (case.partition("\n") for case in re.split(r"(?m)^##### ", text)[1:])
    }

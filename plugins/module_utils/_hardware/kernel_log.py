"""The events in a kernel log, whatever stands before each message."""

from __future__ import annotations

import re

from .readings import IDENTITY, NO_START, OFF_THE_BUS, RESET, SXID, XID, Event

_ADDRESS = r"(?P<domain>[0-9a-fA-F]{4,8}):(?P<slot>[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.(?P<function>[0-7]))?"
_UUID = r"(?P<uuid>GPU-[0-9a-fA-F-]+)"
# Old drivers leave out "PCI:", and under MIG the instance follows the address.
_XID = re.compile(rf"\b(?P<kind>S?Xid) +\((?:PCI:)?{_ADDRESS}[^)]{{0,40}}\): *(?P<number>\d{{1,6}})\b,?(?P<text>.*)")
_NAMED = re.compile(rf"GPU (?:at )?(?:PCI:)?{_ADDRESS}(?:: {_UUID})?")
_RESET = re.compile(rf"GPU reset executed: *{_UUID}")
# A process chooses its own name.
_PROCESS = re.compile(r"pid=[^,]*, *(?:name=[^,]*(?:,|$))?")
_NEW_BOOT = re.compile(r'^-- (?:Boot \w+|Reboot) --|(?:^|[\]:;"\d] ?)Linux version \d')
_NO_START = re.compile(r"RmInitAdapter failed! \([\w:]{1,40}\)")
_WORDS = re.compile("Xid|GPU|the bus|oot|Linux version")
FATAL = re.compile(r"(?i)(?<!non-)(?<!non )\bfatal\b")


def reset_marker(uuid: str) -> str:
    """The line for /dev/kmsg after which a GPU's earlier Xids no longer count. NVSentinel writes the same."""
    return f"GPU reset executed: {uuid}"


def parse_events(log: str) -> list[Event]:
    """Of the last boot in it. One event can make thousands of lines, so only the last of each kind is kept."""
    events: dict[object, Event] = {}
    named = ""
    for line in filter(_WORDS.search, log.split("\n")):
        found = []
        if xid := _XID.search(line):
            text = " ".join(_PROCESS.sub("", xid["text"][:1000]).split())[:200]
            found.append(Event(SXID if xid["kind"] == SXID else XID, _address(xid), int(xid["number"]), text))
        elif reset := _RESET.search(line):
            found.append(Event(RESET, "", 0, reset["uuid"].lower()))
        elif _NEW_BOOT.search(line):
            events, named = {}, ""
        elif "NVRM" in line:
            if gpu := _NAMED.search(line):
                named = _address(gpu)
                found += [Event(IDENTITY, named, 0, gpu["uuid"])] if gpu["uuid"] else []
                found += [Event(NO_START, named, 0, words) for words in _NO_START.findall(line)]
            # The driver may say only this, and spread it over three lines.
            if named and "fallen off the bus" in line:
                found.append(Event(XID, named, OFF_THE_BUS, "GPU has fallen off the bus."))
        for event in found:
            key = (event.kind, event.address or event.text, event.number, bool(FATAL.search(event.text)))
            events.pop(key, None)
            events[key] = event
    return list(events.values())


def sysfs_address(text: str) -> str | None:
    match = re.search(_ADDRESS, text)
    return _address(match) if match else None


def _address(match: re.Match[str]) -> str:
    return f"{int(match['domain'], 16):04x}:{match['slot'].lower()}.{match['function'] or 0}"

"""The XML of `nvidia-smi -q -x`. Its DOCTYPE does not tell the names, so each value is sought under all of them."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from .kernel_log import sysfs_address

_START, _END = "<nvidia_smi_log", "</nvidia_smi_log>"
_MOST_GPUS = 256
# Any value may be an error's text, or the news that it is no longer given.
_NO_VALUE = re.compile(
    r"(?i)^\[?(n/a|$)|not supported|deprecated|unknown|is lost|requires reset|insufficient perm|error\]?$"
)
_FAILED = re.compile(r"(?i)insufficient perm|error\]?$")


class GpuReport:
    """Paths are full, because names repeat under each MIG device and under the module's power readings."""

    def __init__(self, element: ElementTree.Element) -> None:
        self._element = element
        address = sysfs_address(f"{element.get('id')} {self.text('pci/pci_bus_id')}")
        if address is None:
            raise ValueError("one of its GPUs has no PCI address")
        self.address = address

    def texts(self, path: str) -> list[str]:
        return [" ".join((each.text or "").split())[:200] for each in self._element.iterfind(path)]

    def text(self, *paths: str) -> str | None:
        """The first that is known."""
        return next((text for path in paths for text in self.texts(path) if not _NO_VALUE.search(text)), None)

    def failure(self, *paths: str) -> str | None:
        """The first error that stands in place of a value. What the GPU does not support is none."""
        return next((text for path in paths for text in self.texts(path) if _FAILED.search(text)), None)

    def number(self, *paths: str) -> int | None:
        """Without its unit, as in 16x and 700.00 W."""
        digits = re.match(r"[0-9]{1,20}", self.text(*paths) or "")
        return int(digits[0]) if digits else None

    def says(self, word: str, *paths: str) -> bool:
        return any(text.lower() == word.lower() for path in paths for text in self.texts(path))

    def mentions(self, error: str) -> bool:
        return error.lower() in "".join(self._element.itertext()).lower()


def parse_report(output: str) -> list[GpuReport]:
    """Of the last whole document, whatever surrounds it. Raises ValueError with the cause."""
    if _START not in output:
        said = " ".join(output[:2000].split())[:200]
        raise ValueError(f'it has no XML, and begins with "{said}"' if said else "it is empty")
    head, end, __ = output.rpartition(_END)
    if not end:
        raise ValueError("its XML is cut short")
    try:
        # Without the DOCTYPE, no entity can be declared.
        root = ElementTree.fromstring(_START + head.rpartition(_START)[2] + end)
    except ElementTree.ParseError as error:
        raise ValueError(f"its XML is damaged: {str(error).partition(':')[0]}") from None
    elements = root.findall("gpu")
    if not 0 < len(elements) <= _MOST_GPUS:
        raise ValueError(f"its XML lists {len(elements)} GPUs, and a node has from 1 to {_MOST_GPUS}")
    return list(map(GpuReport, elements))

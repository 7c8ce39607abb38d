"""The PCI device IDs of common cards, by the names that nvidia-smi, GPU Feature Discovery and people give them."""

from __future__ import annotations

import re

# The first name is the one that messages show.
MODELS = {
    "1eb8": ("T4",),
    "20b0": ("A100 SXM4 40GB",),
    "20b2": ("A100 SXM4 80GB",),
    "20b3": ("A100 SXM 64GB",),
    "20b5": ("A100 80GB PCIe", "A100 PCIe 80GB"),
    "20b7": ("A30",),
    "20bd": ("A800 SXM4 40GB",),
    "20f1": ("A100 PCIe 40GB", "A100 40GB PCIe"),
    "20f3": ("A800 SXM4 80GB",),
    "20f5": ("A800 80GB PCIe",),
    "2230": ("RTX A6000",),
    "2235": ("A40",),
    "2236": ("A10",),
    "2237": ("A10G",),
    "2321": ("H100 NVL",),
    "2322": ("H800 PCIe",),
    "2324": ("H800 SXM", "H800"),
    "2329": ("H20",),
    "232c": ("H20-3e",),
    "2330": ("H100 SXM", "H100 SXM5", "H100 80GB HBM3"),
    "2331": ("H100 PCIe",),
    "2335": ("H200 SXM", "H200"),
    "233a": ("H800 NVL",),
    "233b": ("H200 NVL",),
    "2342": ("GH200 480GB", "GH200 120GB"),
    "2348": ("GH200 144G HBM3e",),
    "25b6": ("A16", "A2"),
    "26b1": ("RTX 6000 Ada", "RTX 6000 Ada Generation"),
    "26b5": ("L40",),
    "26b9": ("L40S",),
    "27b8": ("L4",),
    "2901": ("B200",),
    "2941": ("GB200",),
    "2bb1": ("RTX PRO 6000 Blackwell Workstation Edition",),
    "2bb4": ("RTX PRO 6000 Blackwell Max-Q Workstation Edition",),
    "2bb5": ("RTX PRO 6000 Blackwell Server Edition",),
    "3182": ("B300", "B300 SXM6 AC"),
    "31c2": ("GB300",),
}


def _spelt(name: str) -> str:
    return re.sub(r"^(nvidia|tesla)|[^a-z0-9]", "", name.strip().lower())


_BY_NAME = {_spelt(name): device for device, names in MODELS.items() for name in names}


def device_named(name: str) -> str | None:
    """GPU Feature Discovery adds the MIG profile and the sharing to the name."""
    return _BY_NAME.get(_spelt(re.sub(r"-(MIG-.*|SHARED)$", "", name)))


def models_like(name: str) -> list[str]:
    """Those that a name such as H100 may mean."""
    return [names[0] for names in MODELS.values() if _spelt(name) and _spelt(names[0]).startswith(_spelt(name))]

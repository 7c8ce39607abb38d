"""The smallest ELF files that the real ldconfig, depmod and modinfo accept. They hold no code."""

import platform
import struct

_MACHINE = {"x86_64": 62, "aarch64": 183}.get(platform.machine(), 0)
_HEADER_SIZE, _SEGMENT_SIZE, _SECTION_SIZE, _SYMBOL_SIZE = 64, 56, 64, 24
_RELOCATABLE, _SHARED = 1, 3
_PROGBITS, _SYMTAB, _STRTAB = 1, 2, 3
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_STRTAB, _DT_STRSZ, _DT_SONAME = 5, 10, 14
_GLOBAL = 0x10

NVIDIA_MODULES = ("nvidia", "nvidia-modeset", "nvidia-drm", "nvidia-uvm", "nvidia-peermem")
OPEN_LICENSE = "Dual MIT/GPL"


def shared_library(soname: str) -> bytes:
    strings = _strings(["", soname])
    dynamic_at = _HEADER_SIZE + 2 * _SEGMENT_SIZE
    strings_at = dynamic_at + 64
    dynamic = struct.pack("<8Q", _DT_SONAME, 1, _DT_STRTAB, strings_at, _DT_STRSZ, len(strings), 0, 0)
    segments = _segment(_PT_LOAD, 0, strings_at + len(strings)) + _segment(_PT_DYNAMIC, dynamic_at, len(dynamic))
    return _header(_SHARED, segments=2) + segments + dynamic + strings


def nvidia_module(name: str, version: str, is_open: bool, release: str, *, with_ofed: bool = False) -> bytes:
    """Return one of NVIDIA_MODULES, as built for a kernel release."""
    needs = {"nvidia": "", "nvidia-drm": "nvidia-modeset"}.get(name, "nvidia")
    fields = [f"version={version}", f"license={OPEN_LICENSE if is_open else 'NVIDIA'}"]
    if name == "nvidia":
        fields += [f"alias=pci:v000010DEd*sv*sd*bc03sc{subclass}i00*" for subclass in ("00", "02")]
    return kernel_module(name, release, fields, needs, ",ib_uverbs" if with_ofed and "peermem" in name else "")


def kernel_module(name: str, release: str, fields: list[str], needs: str = "", also: str = "") -> bytes:
    """Return a module that exports one symbol, its own name, and imports that of the module it needs."""
    info = [*fields, f"depends={needs}{also}", f"name={name.replace('-', '_')}", f"vermagic={release} SMP mod_unload"]
    symbols = bytes(_SYMBOL_SIZE) + (struct.pack("<IBBHQQ", 1, _GLOBAL, 0, 0, 0, 0) if needs else b"")
    sections = {
        ".modinfo": (_PROGBITS, _strings(info)),
        "__ksymtab_strings": (_PROGBITS, _strings([name])),
        ".symtab": (_SYMTAB, symbols),
        ".strtab": (_STRTAB, _strings(["", needs])),
    }
    names = _strings(["", *sections, ".shstrtab"])
    sections[".shstrtab"] = (_STRTAB, names)
    body, table = b"", bytes(_SECTION_SIZE)
    for section, (kind, data) in sections.items():
        name_at = names.index(_strings([section]))
        table += struct.pack("<IIQQQQIIQQ", name_at, kind, 0, 0, _HEADER_SIZE + len(body), len(data), 0, 0, 1, 0)
        body += data + bytes(-len(data) % 8)
    return _header(_RELOCATABLE, sections=len(sections) + 1, table_at=_HEADER_SIZE + len(body)) + body + table


def _strings(strings: list[str]) -> bytes:
    return "".join(f"{string}\0" for string in strings).encode()


def _segment(kind: int, offset: int, size: int) -> bytes:
    return struct.pack("<II6Q", kind, 6, offset, offset, offset, size, size, 8)


def _header(kind: int, segments: int = 0, sections: int = 0, table_at: int = 0) -> bytes:
    places = struct.pack("<HHI3QI", kind, _MACHINE, 1, 0, _HEADER_SIZE if segments else 0, table_at, 0)
    sizes = struct.pack("<6H", _HEADER_SIZE, _SEGMENT_SIZE, segments, _SECTION_SIZE, sections, max(sections - 1, 0))
    return b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + places + sizes

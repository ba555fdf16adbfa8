"""Finishes LLVM's object: defines the memory and the stack, applies relocations, and strips the rest.

There is only ever one object, so functions and globals keep their indices. Relocations shrink from five
bytes to as few as their values need.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from wasmc.codegen.binary import HEADER, Kind, Reader, Section, address, number, section, sized
from wasmc.codegen.shared_memory import shared_import
from wasmc.program.memory import PAGE, MemoryMap
from wasmc.program.pool import POOL_BYTES

_INDEX_RELOCATIONS = (0, 6, 7)  # a function, a type, a global
_ADDRESS_LEB, _ADDRESS_SLEB = 3, 4
_PADDED = 5
_MUTABLE_I32 = b"\x7f\x01"


class LinkError(Exception):
    """The object needs something that a bundle does not have. That is a fault of the compiler."""


@dataclass
class _Object:
    sections: dict[int, Reader] = field(default_factory=dict)
    relocations: dict[int, int] = field(default_factory=dict)  # place in the code section -> kind

    def section(self, kind: Section) -> Reader:
        return self.sections.get(kind, Reader(b"\0"))

    def unchanged(self, kind: Section) -> bytes:
        return bytes([kind]) + sized(self.section(kind).data)


def link(data: bytes, layout: MemoryMap, host_functions: Collection[str] = (), shared: bool = False) -> bytes:
    """`host_functions` may stay imports. Any other import is an error. Threads need `shared`."""
    source = _parse(data)
    exports = source.section(Section.EXPORT)
    listed = [sized(exports.sized()) + exports.take(1) + number(exports.number()) for _ in exports.items()]
    imports = _imports(source.section(Section.IMPORT), host_functions)
    if shared:
        imports.insert(0, shared_import(-(-(layout.arena + POOL_BYTES) // PAGE)))
        listed.append(sized(b"stack") + bytes([Kind.GLOBAL, 0]))
    return b"".join(
        [
            HEADER,
            source.unchanged(Section.TYPE),
            section(Section.IMPORT, imports),
            source.unchanged(Section.FUNCTION),
            section(Section.MEMORY, [] if shared else [b"\0" + number(-(-layout.arena // PAGE))]),
            section(Section.GLOBAL, [_MUTABLE_I32 + address(layout.stack_top)]),
            section(Section.EXPORT, [sized(b"memory") + bytes([Kind.MEMORY, 0]), *listed]),
            section(Section.CODE, _bodies(source, layout.data)),
            section(Section.DATA, _data(source.section(Section.DATA), layout)),
        ]
    )


def _parse(data: bytes) -> _Object:
    source = _Object()
    for kind, content in Reader(data.removeprefix(HEADER)).chunks():
        if kind != Section.CUSTOM:
            source.sections[kind] = content
        elif (name := content.sized()) == b"reloc.CODE":
            content.number()
            for _ in content.items():
                relocation, place, _symbol = content.byte(), content.number(), content.number()
                if relocation in (_ADDRESS_LEB, _ADDRESS_SLEB):
                    content.number(signed=True)
                elif relocation not in _INDEX_RELOCATIONS:
                    raise LinkError(f"relocations of type {relocation} are not supported")
                source.relocations[place] = relocation
        elif name.startswith(b"reloc."):
            raise LinkError(f"{name.decode()} is not supported")
    return source


def _imports(imports: Reader, host_functions: Collection[str]) -> list[bytes]:
    kept = []
    for _ in imports.items():
        module, name, kind = imports.sized(), imports.sized(), imports.byte()
        if kind == Kind.FUNCTION and name.decode() in host_functions:
            kept.append(sized(module) + sized(name) + bytes([kind]) + number(imports.number()))
        elif name in (b"__linear_memory", b"__stack_pointer"):
            imports.byte()
            imports.number()
        else:
            raise LinkError(f"the compiled code needs {name.decode()!r}, which nothing defines")
    return kept


def _bodies(source: _Object, data_address: int) -> list[bytes]:
    code = source.section(Section.CODE)
    pending = sorted(source.relocations.items(), reverse=True)
    bodies = []
    for _ in code.items():
        length = code.number()
        end = code.position + length
        body = bytearray()
        while pending and pending[-1][0] < end:
            place, relocation = pending.pop()
            body += code.take(place - code.position)
            # The object holds each address as if its data started at 0.
            signed = relocation == _ADDRESS_SLEB
            value = Reader(code.take(_PADDED)).number(signed)
            body += number(value + data_address * (relocation not in _INDEX_RELOCATIONS), signed)
        bodies.append(sized(bytes(body) + code.take(end - code.position)))
    return bodies


def _data(segments: Reader, layout: MemoryMap) -> list[bytes]:
    image = bytearray()
    for _ in segments.items():
        segments.take(2)  # an active segment, at i32.const
        start = segments.number(signed=True)
        segments.byte()
        image += bytes(start - len(image)) + segments.sized()
    if layout.data + len(image) > layout.stack:
        raise LinkError(f"{len(image)} bytes of constants do not fit")
    return [b"\0" + address(layout.data) + sized(bytes(image))] if image else []

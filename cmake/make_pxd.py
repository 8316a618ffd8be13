"""python make_pxd.py HEADER_FOLDER OUT [COMPILER]: writes native.pxd from the public headers.

The build runs this, so Cython's view of the library cannot drift from the headers.
"""

import keyword
import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

INTEGERS = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]

OPENING = f"""\
# The C library for Cython, generated from the headers in tickweave.get_include(), which document
# each name. Link tickweave.get_library(). Every call but those of python.h is nogil.

from libc.stdint cimport {", ".join(INTEGERS[:4])}
from libc.stdint cimport {", ".join(INTEGERS[4:])}


cdef extern from "<stdbool.h>":
    ctypedef bint c_bool "bool"
"""

# Cython takes a member of an enum for an int, so a wider constant needs its own type.
WIDE_CONSTANTS = {
    r"UINT64_": "uint64_t",
    r"INT64_|\d{11}": "int64_t",
    r"UINT32_|\du\b": "uint32_t",
    r"INT32_": "int32_t",
}


def to_cython(node: c_ast.Node) -> str:
    """Cython spells a declaration as C does, but for a few words."""
    text = CGenerator().visit(node).replace("(void)", "()").replace("typedef ", "ctypedef ")
    return re.sub(r"\b(struct|enum) ", "", re.sub(r"\bbool\b", "c_bool", text))


def declare(node: c_ast.Decl | c_ast.Typedef) -> str:
    """A callback is called from C, so it can neither raise nor count on the GIL."""
    is_callback = isinstance(getattr(node.type, "type", None), c_ast.FuncDecl)
    return to_cython(node) + " noexcept nogil" * is_callback


def declare_fields(members: list[c_ast.Decl], prefix: str = "") -> Iterator[str]:
    """Cython has no nested unions, so a union's members become fields of the struct."""
    for member in members:
        inner = member.type if member.name is None else member.type.type
        if isinstance(inner, c_ast.Union):
            yield from declare_fields(inner.decls, f"{member.name}." if member.name else "")
        elif prefix or keyword.iskeyword(member.name):
            name = member.name + "_" * keyword.iskeyword(member.name)
            renamed = f'{name} "{prefix}{member.name}"'
            yield re.sub(rf"\b{member.name}\b", renamed, declare(member), count=1)
        else:
            yield declare(member)


def block(heading: str, lines: list[str]) -> list[str]:
    return [f"{heading}:", *(f"    {line}" for line in lines or ["pass"])]


def translate(node: c_ast.Node) -> list[str]:
    inner = node.type.type if isinstance(node.type, c_ast.TypeDecl) else node.type
    if isinstance(inner, c_ast.Enum):
        heading = f"ctypedef enum {node.name}" if node.name else "enum"
        return block(heading, [member.name for member in inner.values.enumerators])
    if isinstance(inner, c_ast.Struct):
        return block(f"ctypedef struct {node.name}", list(declare_fields(inner.decls or [])))
    return [declare(node)]


def declare_constants(text: str) -> Iterator[str]:
    for name, value in re.findall(r"^#define (TW_\w+) +(\S.*)", text, re.MULTILINE):
        kinds = [kind for pattern, kind in WIDE_CONSTANTS.items() if re.search(pattern, value)]
        yield f"const {kinds[0]} {name}" if kinds else f"enum: {name}"


def parse(headers: dict[str, str], compiler: str) -> list[c_ast.Node]:
    """The system's headers are left out, since only the names of their types matter here."""
    source = "".join(f"typedef int {name};" for name in (*INTEGERS, "size_t", "bool"))
    for name, text in headers.items():
        source += f'\n#line 1 "{name}"\n' + re.sub(r"^#include.*", "", text, flags=re.MULTILINE)
    command = [compiler, "-E", "-nostdinc", "-x", "c", "-"]
    expanded = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True)
    return list(CParser().parse(expanded.stdout).ext)


def make_pxd(folder: Path, compiler: str) -> str:
    texts = {path.name: path.read_text() for path in sorted(folder.glob("*.h"))}
    for_python = texts.pop("python.h")
    includes = {name: re.findall(r'#include "tickweave/(.*)"', texts[name]) for name in texts}
    headers = {name: texts[name] for name in TopologicalSorter(includes).static_order()}
    nodes, lines = parse(headers, compiler), [OPENING]
    for name, text in headers.items():
        own = [getattr(node, "decl", node) for node in nodes if node.coord.file == name]
        body = [*declare_constants(text), *(line for node in own for line in translate(node))]
        lines += [*block(f'cdef extern from "tickweave/{name}" nogil', body), ""]
    handles = re.findall(r"(\w+ \*\w+_from_python)\(PyObject \*(\w+)\)", for_python)
    calls = [f"{function}(object {argument}) except NULL" for function, argument in handles]
    lines += block('cdef extern from "tickweave/python.h"', calls)
    return "\n".join(lines).replace("static inline ", "") + "\n"


if __name__ == "__main__":
    folder, out, compiler = [*sys.argv[1:], "cc"][:3]
    path, text = Path(out), make_pxd(Path(folder), compiler)
    if not path.exists() or path.read_text() != text:  # A new file makes Cython run again.
        path.write_text(text)

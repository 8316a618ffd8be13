"""What is public stays as it was released, and docs/reference.md lists all of it.

After adding to it, record the new list with `python tests/test_public_surface.py`.
"""

import ast
import enum
import inspect
import re
import typing
from pathlib import Path

import tickweave

ROOT = Path(__file__).parents[1]
RECORDED = Path(__file__).with_name("public_surface.txt")
HEADERS = sorted((ROOT / "include/tickweave").glob("*.h"))
MADE_BY_USERS = {
    "Arbiter",
    "Feed",
    "Handler",
    "SequenceTracker",
    "Subscriber",
    "TradeStream",
    "Vwap",
}
PROTOCOL_METHOD = re.compile(r"__(a?(enter|exit|iter|next)|len|getitem|contains|bool|getattr)__")


def parse(name):
    return ast.parse((ROOT / "src/tickweave" / name).read_text())


def read_stub():
    """Compiled methods have no signature to inspect, so theirs come from the stub."""
    stub = parse("_core.pyi")
    for node in ast.walk(stub):
        if isinstance(node, ast.arg):
            node.annotation = None
    return {
        (owner.name, method.name): f"({ast.unparse(method.args)})"
        for owner in stub.body
        if isinstance(owner, ast.ClassDef)
        for method in owner.body
        if isinstance(method, ast.FunctionDef)
    }


def signature(function):
    """Without annotations, whose text varies with the version of Python."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.startswith("tickweave")


def types_within(hint):
    if is_ours(hint):
        yield hint
    for argument in typing.get_args(hint):
        yield from types_within(argument)


def public_classes():
    """Those exported, and those that the fields of results hold."""
    found = list(filter(is_ours, (getattr(tickweave, name) for name in tickweave.__all__)))
    for kind in found:
        for hint in inspect.get_annotations(kind).values():
            found += [held for held in types_within(hint) if held not in found]
    return found


def describe_class(kind, stub):
    name = kind.__name__
    bases = [base.__name__ for base in kind.__bases__ if base.__module__ in ("builtins", "enum")]
    yield f"class {name}({', '.join(base for base in bases if base != 'object')})"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
        return
    if issubclass(kind, tuple):
        yield f"{name} unpacks as {', '.join(kind._fields)}"
    members = {
        member: owner for owner in kind.__mro__[::-1] if is_ours(owner) for member in vars(owner)
    }
    for member, owner in members.items():
        is_constructor = member == "__init__" and name in MADE_BY_USERS
        if member[0] == "_" and not (is_constructor or PROTOCOL_METHOD.fullmatch(member)):
            continue
        value = getattr(kind, member)
        if not callable(value):
            yield f"{name}.{member}"
        elif owner.__module__ == "tickweave._core":
            yield f"{name}.{member}{stub[owner.__name__, member]}"
        else:
            yield f"{name}.{member}{signature(value)}"


def describe_python():
    stub = read_stub()
    for name in tickweave.__all__:
        value = getattr(tickweave, name)
        yield f"tickweave.{name}{signature(value) if inspect.isfunction(value) else ''}"
    for kind in public_classes():
        yield from describe_class(kind, stub)


def describe_header(header):
    """Each macro, type and function, without comments or the bodies of inline functions."""
    text = re.sub(r"/\*.*?\*/|\\\n", "", header.read_text(), flags=re.DOTALL)
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    text = re.sub(r"\) \{\n.*?\n\}", ");", text, flags=re.DOTALL)
    macros = re.findall(r"^#define TW_.*", text, re.MULTILINE)
    code = re.sub(r"^#.*", "", text, flags=re.MULTILINE)
    for declaration in macros + re.findall(r"^\w[^;{]*(?:;|\{.*?^\}.*?;)", code, re.M | re.S):
        if "tw_python_unwrap" not in declaration:
            yield f"{header.name}: {' '.join(declaration.split())}"


def describe_all():
    in_c = (line for header in HEADERS for line in describe_header(header))
    return [*sorted(describe_python()), *sorted(in_c)]


def test_the_public_surface_is_the_recorded_one():
    recorded, present = set(RECORDED.read_text().splitlines()), set(describe_all())
    assert sorted(recorded - present) == [], "these were public, and are gone or changed"
    assert sorted(present - recorded) == [], "these are new: make them private, or record them"


def test_type_checkers_see_the_names_that_python_does():
    imported = {
        alias.asname: node.module
        for node in ast.walk(parse("__init__.py"))
        if isinstance(node, ast.ImportFrom) and node.level
        for alias in node.names
    }
    assert imported == tickweave._HOMES


def test_the_reference_has_one_row_for_each_name_and_header():
    page = (ROOT / "docs/reference.md").read_text()
    listed = re.findall(r"^\| \[`([\w.]+)`\]\(\w[^)]*\) \| \S", page, re.MULTILINE)
    expected = [*tickweave.__all__, *(header.name for header in HEADERS), "native.pxd"]
    assert sorted(listed) == sorted(expected)


if __name__ == "__main__":
    RECORDED.write_text("\n".join(describe_all()) + "\n")

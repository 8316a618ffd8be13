"""Checks a public call's arguments by its annotations, with the errors of a table of settings.

msgspec is loaded only at the first call, since finding the package's names must stay quick.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from inspect import signature
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

from .._errors import InputTypeError

F = TypeVar("F", bound=Callable[..., Any])


def _members(annotation: Any) -> list[Any]:
    """Return the msgspec types that a value may have. Any stands for a type that is not checked."""
    from .tables import PathText

    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return [member for each in inner for member in _members(each)]
    if origin is os.PathLike:
        return [PathText]
    if origin is Iterable:  # one text may stand for a list of one
        return [str, list[_for_msgspec(inner[0])]]  # type: ignore[misc]
    if origin is Mapping:
        return [dict[str, _for_msgspec(inner[1])], NoneType]  # type: ignore[misc]
    return [annotation if annotation in (str, int, float, bool, NoneType) else Any]


@cache
def _for_msgspec(annotation: Any) -> Any:
    from .tables import PathText

    members = _members(annotation)
    if PathText in members:  # a union may hold only one kind of text
        members = [each for each in members if each is not str]
    return Any if Any in members else Union[tuple(members)]  # noqa: UP007


def _check(key: str, value: object, annotation: Any) -> Any:
    from .tables import convert_value

    origins: list[Any] = list(map(get_origin, get_args(annotation)))
    is_scalar = isinstance(value, int | None) or getattr(value, "shape", None) == ()  # NumPy's
    is_flag = is_scalar and value in (None, 0, 1)
    if annotation is bool and is_flag:
        return bool(value)
    if Callable in origins and not callable(value):
        if is_flag and not value:
            return None
        raise InputTypeError(f"{key} must be callable, not {value!r}")
    return convert_value(key, value, _for_msgspec(annotation))


def checked(options: type | None = None, *, types: bool = True) -> Callable[[F], F]:
    """Make a function suggest the right keyword for a wrong one, and name a value of a wrong type.

    The fields of `options` are the keywords that its ** parameter takes. `types` is False for a
    function that converts its arguments into a table, whose errors also give the limits.
    """

    def decorate(function: F) -> F:
        declared = signature(function)
        parameters = declared.parameters.values()
        known = {p.name: p.annotation for p in parameters if p.kind != p.VAR_KEYWORD}
        known |= options.__annotations__ if options else {}

        @wraps(function)
        def call(*values: Any, **keywords: Any) -> Any:
            from .tables import reject_unknown_keys

            reject_unknown_keys(keywords, [key for key in known if key != "self"], InputTypeError)
            if types:
                named = declared.bind_partial(*values).arguments
                values = tuple(_check(key, value, known[key]) for key, value in named.items())
                keywords = {key: _check(key, value, known[key]) for key, value in keywords.items()}
            return function(*values, **keywords)

        return cast(F, call)

    return decorate

"""Where the C library is in the installed package."""

from importlib.util import find_spec
from pathlib import Path


def _installed(*parts: str) -> str:
    """The library lies beside the extension, which in an editable install is not beside this."""
    spec = find_spec("tickweave._core")
    if spec is None or spec.origin is None:
        raise ImportError("tickweave has not been built; install it with pip")
    return str(Path(spec.origin).parent.joinpath(*parts))


def get_include() -> str:
    """Return the folder to search for headers such as <tickweave/feed.h>."""
    return _installed("include")


def get_library() -> str:
    """Return the path of the static library. Its pkg-config file is in pkgconfig/ beside it."""
    return _installed("lib", "libtickweave.a")


def get_cmake_dir() -> str:
    """Return the value of tickweave_DIR, for find_package(tickweave)."""
    return _installed("lib", "cmake", "tickweave")

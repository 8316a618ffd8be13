"""Building with plain CMake."""

from .commands import run
from .needs import need_program

# For builds that check behaviour and not speed, since full optimisation takes much longer.
LIGHTLY_OPTIMISED = {"CMAKE_C_FLAGS_RELEASE": "-O1 -DNDEBUG -DTW_CHECKING_BUILD"}


def build(source, folder, *targets, **settings):
    cmake, ninja = need_program("cmake"), need_program("ninja", "ninja-build")
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run(cmake, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", "-S", source, "-B", folder, *definitions)
    run(cmake, "--build", folder, *(["--target", *targets] if targets else []))
    return folder

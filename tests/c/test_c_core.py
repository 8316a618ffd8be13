"""Builds the core with no Python, and runs the C tests: plainly, and under each sanitizer."""

import pytest

from support.cmake import build
from support.commands import run
from support.needs import ROOT, need_program


@pytest.mark.parametrize("sanitizer", ["", "thread", "address,undefined"])
def test_the_c_tests_pass(tmp_path, sanitizer):
    settings = {"TICKWEAVE_TESTS": "ON", "TICKWEAVE_WERROR": "ON", "TICKWEAVE_SANITIZE": sanitizer}
    launcher = []
    if sanitizer:
        settings["CMAKE_C_COMPILER"] = need_program("clang", "clang and libclang-rt-14-dev")
        # Older sanitizers cannot start under the wide address randomisation of newer kernels.
        launcher = [need_program("setarch", "util-linux"), "-R"]
    build(ROOT, tmp_path, **settings)
    ctest = need_program("ctest", "cmake")
    output = run(*launcher, ctest, "--test-dir", tmp_path, "--output-on-failure", "-j2")
    assert output.count(" Passed ") == len(list((ROOT / "tests/c").glob("*.c")))

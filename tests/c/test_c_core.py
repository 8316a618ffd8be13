"""Runs the C tests: against the installed library, under each sanitizer, and on aarch64."""

import pytest

from support.cmake import LIGHTLY_OPTIMISED, build
from support.commands import run
from support.needs import ROOT, need_program
from tickweave import get_include, get_library

SOURCES = sorted((ROOT / "tests/c").glob("*.c"))


def build_and_test(folder, settings, launcher=()):
    build(
        ROOT, folder, TICKWEAVE_TESTS="ON", TICKWEAVE_WERROR="ON", **LIGHTLY_OPTIMISED, **settings
    )
    ctest = need_program("ctest", "cmake")
    output = run(*launcher, ctest, "--test-dir", folder, "--output-on-failure", "-j2")
    assert output.count(" Passed ") == len(SOURCES)


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_the_c_tests_pass(tmp_path, source):
    folders = [f"-I{each}" for each in (get_include(), ROOT / "src/core", ROOT / "src/io")]
    options = ["-std=c11", "-O2", "-pthread", *folders, "-o", tmp_path / "test"]
    run(need_program("cc", "gcc"), *options, source, get_library())
    run(tmp_path / "test")


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_the_c_tests_pass_under_sanitizers(tmp_path, sanitizer):
    clang = need_program("clang", "clang and libclang-rt-14-dev")
    # Older sanitizers cannot start under the wide address randomisation of newer kernels.
    launcher = [need_program("setarch", "util-linux"), "-R"]
    build_and_test(tmp_path, {"TICKWEAVE_SANITIZE": sanitizer, "CMAKE_C_COMPILER": clang}, launcher)


@pytest.mark.slow
def test_the_c_tests_pass_on_aarch64_under_emulation(tmp_path):
    compiler = need_program("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu")
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": compiler,
        "CMAKE_EXE_LINKER_FLAGS": "-static",
        "CMAKE_CROSSCOMPILING_EMULATOR": need_program("qemu-aarch64", "qemu-user"),
    }
    build_and_test(tmp_path, settings)

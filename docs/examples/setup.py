"""python setup.py build_ext --inplace, with tickweave, Cython and setuptools installed."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

import tickweave

loop = Extension(
    "nogil_loop",
    ["nogil_loop.pyx"],
    include_dirs=[tickweave.get_include()],
    extra_objects=[tickweave.get_library()],
)
# Cython finds the .pxd by itself, unless tickweave is an editable install.
packages = Path(tickweave.get_include()).parents[1]
setup(ext_modules=cythonize([loop], include_path=[str(packages)]))

"""Builds the CPU kernels. Everything else about the package is in pyproject.toml."""

import platform
import runpy
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Importing it would import the package, whose dependencies a build does not have.
compiler = runpy.run_path("tfbert/_kernels/compiler.py")


class BuildKernels(build_ext):
    """Each is a plain shared library, which suits every version of Python."""

    def get_ext_filename(self, fullname: str) -> str:
        return f"{Path(*fullname.split('.'))}.so"

    def build_extension(self, ext: Extension) -> None:
        instruction_set = ext.name.rpartition(".lib")[2]
        compiler["build"](instruction_set, Path(self.get_ext_fullpath(ext.name)))


if sys.platform == "linux" and platform.machine() == "x86_64":
    setup(
        ext_modules=[
            Extension(f"tfbert._kernels.lib{name}", sources=[])
            for name in compiler["INSTRUCTION_SETS"]
        ],
        cmdclass={"build_ext": BuildKernels},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
else:
    setup()

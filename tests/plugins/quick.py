"""`--quick` runs only the tests that need no TensorFlow."""

import sys
from pathlib import Path

import pytest

# The tests in these start commands of their own, or need a framework nearly without exception.
SLOW_FOLDERS = (
    "commands",
    "engine",
    "experiments",
    "export",
    "gpu",
    "keras_api",
    "models",
    "search",
    "serving",
    "stack",
    "parity",
    "runs",
)
FRAMEWORKS = ("tfbert._engine", "tensorflow", "keras", "tensorflow_datasets")


class SkipAtFramework:
    """An import hook that skips the test, or the module, that asks for a framework."""

    def find_spec(self, name, path, target=None):
        if name in FRAMEWORKS:
            pytest.skip(f"--quick leaves out {name}", allow_module_level=True)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out tests that need TensorFlow")


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    if config.getoption("--quick"):
        sys.meta_path.insert(0, SkipAtFramework())


def pytest_ignore_collect(collection_path, config):
    is_slow = (
        collection_path.parent == Path(__file__).parents[1] and collection_path.name in SLOW_FOLDERS
    )
    if is_slow and config.getoption("--quick"):
        return True
    return None

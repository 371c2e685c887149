"""`--full` adds the tests marked `full`: the rest of each matrix, and the slowest variants."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every combination")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--full"):
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
    items[:] = [item for item in items if not item.get_closest_marker("full")]

import os
import tempfile

import pytest

SERVERS_AND_BROWSERS = {"server", "browser", "firefox", "address", "cluster"}  # their fixtures
START_THEIR_OWN = {"test_deployment.py", "test_layout.py", "test_cluster.py"}


def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        if item.path.name in START_THEIR_OWN or SERVERS_AND_BROWSERS.intersection(fixtures):
            item.add_marker(pytest.mark.slow)


def pytest_configure(config):
    """No test, doctest or command that one starts may touch the user's own store of results."""
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ["WARM_CACHE"] = folder.name

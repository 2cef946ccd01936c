import pytest

SERVERS_AND_BROWSERS = {"server", "browser", "firefox", "address", "cluster"}  # their fixtures


def pytest_collection_modifyitems(items):
    for item in items:
        if SERVERS_AND_BROWSERS.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)

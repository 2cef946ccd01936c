import pytest

SERVERS_AND_BROWSERS = {"server", "browser", "firefox", "address", "cluster"}  # their fixtures
START_THEIR_OWN = {"test_deployment.py", "test_layout.py", "test_cluster.py"}


def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        if item.path.name in START_THEIR_OWN or SERVERS_AND_BROWSERS.intersection(fixtures):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def temporary_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARM_CACHE", str(tmp_path_factory.mktemp("store")))
        yield

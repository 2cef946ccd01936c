import pytest

from ls_backend.local import LocalStudio
from tests.ls_backend.support import ROOT, Backend, Project, User, free_port, patients


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    program = ROOT / ".venv-studio/bin/label-studio"
    assert program.exists(), "Run make studio-install first."
    with LocalStudio(program, tmp_path_factory.mktemp("label-studio"), free_port()) as running:
        yield running


@pytest.fixture(scope="session")
def owner(server):
    return User(server)


@pytest.fixture
def project(owner):
    return Project.create(owner, patients(150))


@pytest.fixture
def serve(server, tmp_path):
    """Start a backend and wait until it is ready."""
    started = []

    def start(project, *options, **more):
        started.append(Backend(server, project, tmp_path, *options, **more))
        return started[-1].wait_until_ready()

    yield start
    for backend in started:
        backend.kill()

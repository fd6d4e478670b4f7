import pytest

from tests.http.servers import LIGHT, Server


@pytest.fixture
def start(tmp_path):
    """Starts servers on one state folder, `tmp_path / "state"`."""
    servers = []

    def start(*arguments, **options):
        log = tmp_path / f"log-{len(servers)}"
        servers.append(Server(log, "--state", tmp_path / "state", *arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that need no state of their own."""
    folder = tmp_path_factory.mktemp("shared")
    server = Server(folder / "log", "--state", folder / "state", *LIGHT)
    yield server
    server.kill()

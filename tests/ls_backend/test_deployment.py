"""The loop with Label Studio on PostgreSQL, behind nginx with TLS and a sub-path."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest

from ls_backend.local import LocalStudio
from tests.ls_backend.support import (
    CLASSES,
    PATIENCE_SECONDS,
    ROOT,
    RULES,
    Backend,
    Project,
    User,
    choice,
    eventually,
    free_port,
    fresh_model,
    patients,
    truth,
    warm_studio,
)

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")

pytestmark = pytest.mark.skipif(
    not (NGINX and INITDB), reason="Needs apt-get install nginx-light postgresql."
)

NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_max_body_size 100k;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{ listen 127.0.0.1:{plain}; return 301 https://127.0.0.1:{tls}$request_uri; }}
  server {{
    listen 127.0.0.1:{tls} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /studio/ {{ proxy_pass http://127.0.0.1:{studio}/; proxy_set_header Host $http_host; }}
    location /warm/ {{ proxy_pass http://127.0.0.1:{backend}/; }}
  }}
}}
"""


@contextmanager
def running(command, port, **more):
    def listens():
        if process.poll() is not None:
            pytest.fail(f"{command[0]} stopped.")
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(list(map(str, command)), **more) as process:
        try:
            eventually(listens)
            yield
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    ports = {name: free_port() for name in ("plain", "tls", "studio", "backend", "database")}
    with ExitStack() as stack:
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's folder.
        data = stack.enter_context(tempfile.TemporaryDirectory())
        as_user = {"cwd": data} | ({"user": "postgres"} if os.geteuid() == 0 else {})
        if "user" in as_user:
            shutil.chown(data, "postgres")
        init = [INITDB, "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync", "--no-locale"]
        subprocess.run(init, check=True, **as_user)
        postgres = [Path(INITDB).with_name("postgres"), "-D", data, "-F", "-k", data, "-h", "127.0.0.1"]
        stack.enter_context(running([*postgres, "-p", ports["database"]], ports["database"], **as_user))

        certify = (
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=127.0.0.1"
        )
        subprocess.run([*certify.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
        (folder / "nginx.conf").write_text(NGINX_CONFIG.format(**ports))
        stack.enter_context(running([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], ports["tls"]))

        origin, certificate = f"https://127.0.0.1:{ports['tls']}", str(folder / "cert.pem")
        variables = {"LABEL_STUDIO_HOST": f"{origin}/studio", "REQUESTS_CA_BUNDLE": certificate}
        variables |= {
            "DJANGO_DB": "default",
            "POSTGRE_HOST": "127.0.0.1",
            "POSTGRE_PORT": str(ports["database"]),
        }
        program = ROOT / ".venv-studio/bin/label-studio"
        local = stack.enter_context(LocalStudio(program, folder / "data", ports["studio"], variables))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SSL_CERT_FILE", certificate)
        owner = User(SimpleNamespace(url=f"{origin}/studio", token=local.token))
        token = owner.call("POST", "token/")["token"]
        assert not list(local.folder.glob("*.sqlite3"))
        yield SimpleNamespace(url=f"{origin}/studio", token=token, origin=origin, owner=owner, ports=ports)


def test_the_whole_loop(site, tmp_path):
    # Several times what the proxy takes in one request.
    table = patients(1_500)
    table.to_csv(tmp_path / "clinic.csv", index=False)
    done = warm_studio(site, "init", tmp_path / "clinic.csv", "--rules", RULES)
    assert done.returncode == 0, done.stderr
    project = Project(site.owner, int(done.stdout.split("--project ")[1].split()[0]))
    project.table = table.set_axis(sorted(task["id"] for task in project.tasks()))
    model = fresh_model(project.table)
    for answers in (5, 2):
        address = {"port": site.ports["backend"], "url": f"{site.origin}/warm"}
        backend = Backend(site, project, tmp_path, "--backend-url", address["url"], **address)
        try:
            backend.wait_until_ready()
            site.owner.annotate(site.owner.next_task(project)["id"], [])
            for _ in range(answers):
                task = site.owner.next_task(project)
                assert [task["id"]] == model.query(1) and "votes" in str(task["predictions"])
                site.owner.annotate(task["id"], choice(CLASSES[truth(task["data"])], target="row"))
                model.teach({task["id"]: truth(task["data"])})
            backend.reaches(model)
            assert backend.page.startswith(f"{site.origin}/warm/owner/")
            page = httpx.get(backend.page.rstrip("/"), follow_redirects=True, timeout=PATIENCE_SECONDS)
            assert f"{len(model.answers)} of 1,500 tasks" in page.text
            site.owner.next_task(project)
        finally:
            backend.kill()
        assert "Unexpected" not in backend.log

    done = warm_studio(
        site, "export", "--project", project.id, "--rules", RULES, "--out", tmp_path / "out.csv"
    )
    assert done.returncode == 0, done.stderr
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["row"].tolist() == list(range(1_500))
    assert written["p_sick"].tolist() == pytest.approx(model.labels()["p_1"].tolist())


def test_each_fault_of_a_deployment_is_named(site, tmp_path):
    def error(*arguments, **variables):
        done = warm_studio(site, *arguments, "--rules", RULES, **variables)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        return done.stderr

    project = Project.create(site.owner, patients(5))
    serve = ["serve", "--project", project.id, "--port", site.ports["backend"]]
    plain = f"http://127.0.0.1:{site.ports['plain']}"
    assert f"redirects to {site.url} (status 301)" in error(*serve, LABEL_STUDIO_URL=f"{plain}/studio")
    assert "set SSL_CERT_FILE" in error(*serve, SSL_CERT_FILE="")
    assert "status 502" in error(*serve, LABEL_STUDIO_URL=f"{site.origin}/warm")
    # Like http://warm:9090, this short spelling of 127.0.0.1 is no URL to Django.
    assert "a host name with a dot" in error(*serve, "--backend-url", f"http://127.1:{site.ports['backend']}")
    assert "must not redirect" in error(*serve, "--backend-url", f"{plain}/warm")
    assert not project.webhooks()
    patients(3).assign(note="long " * 30_000).to_csv(tmp_path / "long.csv", index=False)
    assert "client_max_body_size" in error("init", tmp_path / "long.csv")

"""`make studio`: Label Studio on loopback, with the breast cancer project and its backend."""

import shlex
import signal
import sys
from pathlib import Path
from typing import Any

import typer

from ls_backend.cli import print_log
from ls_backend.create import create_project
from ls_backend.local import EMAIL, LocalStudio
from ls_backend.server.serve import listen, serve
from ls_backend.sync.job_settings import JobSettings
from warm_snorkel.cli import run
from warm_snorkel.datasets import breast_cancer_rules as demo_rules
from warm_snorkel.datasets import demo_table
from warm_snorkel.files import load_rules

TITLE = "Breast cancer (warm-snorkel demo)"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def demo(program: Path, folder: Path, port: int) -> None:
    """Run the Label Studio PROGRAM on PORT, with its data in FOLDER, until interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Label Studio would move to another port without saying so.
    listen("127.0.0.1", port, "STUDIO_PORT").close()
    rules = load_rules(demo_rules.__file__)
    typer.echo("Starting Label Studio. The first start takes a minute or two.")
    with LocalStudio(program, folder, port) as local:
        studio = local.connect()
        with studio.calling():
            earlier: list[Any] = list(studio.client.projects.list(title=TITLE))
        if earlier:
            project = earlier[0].id
        else:
            project = create_project(studio, demo_table(), rules, title=TITLE, gold="diagnosis")

        def print_login() -> None:
            typer.echo(f"\n  Address:  {local.url}/projects/{project}")
            typer.echo(f"  Email:    {EMAIL}\n  Password: {local.password}")
            export = [Path(sys.executable).with_name("warm-studio"), "export", "--project", project]
            export += ["--rules", rules.path, "--out", "labels.csv", "--report", "report.html"]
            typer.echo("\nDownload the labels from the progress page above, or export them:\n")
            typer.echo(f"  export LABEL_STUDIO_URL={local.url}")
            typer.echo(f"  export LABEL_STUDIO_API_KEY=...  # the token in {folder / 'login.json'}")
            typer.echo(f"  {shlex.join(map(str, export))}\n\nPress Ctrl-C to stop.")

        serve(studio, project, JobSettings(rules), port=0, on_ready=print_login)


if __name__ == "__main__":
    print_log()
    run(app)

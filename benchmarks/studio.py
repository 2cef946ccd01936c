"""Time "submit, then get the next task" in a real Label Studio, beside a backend that does nothing.

    make studio-install && .venv/bin/python benchmarks/studio.py [--tasks 1000 100000] [--rounds 20]

Each arm has its own project with the same tasks, and the arms take turns. The backend that does nothing is
timed twice: with Label Studio's default settings, and with the settings that `warm-studio serve` makes.
All are timed without and with the rules' explanations in the form. A turn is two submits with no pause, of
which the second is timed.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from ls_backend.api.project_setup import Endpoint, attach
from ls_backend.local import LocalStudio
from ls_backend.sync.task_queue import MAX_FRONT, TaskQueue
from warm_snorkel import WARMLabelModel
from warm_snorkel.files import load_rules

PROGRAM = Path(__file__).parents[1] / ".venv-studio/bin/label-studio"
COLUMNS = [f"c{number}" for number in range(20)]
CLASSES = ["no", "yes"]
WARM_UP = 3
SUBMITS = 2  # in a turn
REST_SECONDS = 0.3  # after a turn, so that one arm's work does not slow the next
IMPORT_ROWS = 25_000

CONFIG = """<View><Text name="text" value="$c0"/>
<Choices name="label" toName="text"><Choice value="no"/><Choice value="yes"/></Choices></View>"""
WHY = '<TextArea name="warm_why" toName="text" editable="false" maxSubmissions="1"/>'
FORMS = {"no": CONFIG, "yes": CONFIG.replace("</View>", f"{WHY}</View>")}

RULES = f"""
from warm_snorkel import SoftLabelingFunction

def above(x, column, cut):
    return 1 if x[column] > cut else 0

classes = {CLASSES}
lfs = [
    SoftLabelingFunction(column, above, resources={{"column": column}}, params={{"cut": number / 10 - 1}})
    for number, column in enumerate({COLUMNS})
]
"""


class DoNothing(BaseHTTPRequestHandler):
    """Answers every request at once, with an empty prediction."""

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"model_version": "nothing", "results": [{"result": []}]}).encode())

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def new_project(server: LocalStudio, table: pd.DataFrame) -> tuple[int, list[int]]:
    projects = server.connect().client.projects
    project, ids = projects.create(title="Benchmark", label_config=CONFIG).id, []
    for start in range(0, len(table), IMPORT_ROWS):
        tasks = [{"data": row} for row in table[start : start + IMPORT_ROWS].to_dict("records")]
        ids += projects.import_tasks(project, request=tasks, return_task_ids=True).task_ids
    return project, ids


@contextmanager
def serving(server: LocalStudio, project: int, rules: Path) -> Iterator[float]:
    """Run `warm-studio serve`, and yield the seconds that it took to get ready."""
    port, began = free_port(), time.perf_counter()
    command = [Path(sys.executable).with_name("warm-studio"), "serve", "--rules", rules]
    process = subprocess.Popen(
        [*command, "--project", str(project), "--port", str(port)],
        env=os.environ | {"LABEL_STUDIO_URL": server.url, "LABEL_STUDIO_API_KEY": server.token},
        stdout=subprocess.DEVNULL,
    )
    try:
        while process.poll() is None:
            with suppress(httpx.TransportError):
                if httpx.get(f"http://127.0.0.1:{port}/ready").is_success:
                    yield time.perf_counter() - began
                    return
            time.sleep(0.5)
        raise SystemExit("The backend did not start.")
    finally:
        process.kill()
        process.wait()


def measure(server: LocalStudio, idle_url: str, rules: Path, size: int, rounds: int) -> Iterator[dict]:
    random = np.random.default_rng(0)
    gold = random.integers(2, size=size)
    table = pd.DataFrame(random.normal(gold[:, None] - 0.5, 2, (size, len(COLUMNS))).round(3), None, COLUMNS)
    arms = {arm: new_project(server, table) for arm in ("defaults", "same settings", "warm")}

    studio = server.connect()
    studio.client.ml.create(project=arms["defaults"][0], url=idle_url, title="idle")
    project, ids = arms["same settings"]
    attach(studio, project, Endpoint(idle_url))
    TaskQueue(studio, project, "warm-snorkel", lambda tasks: {}).place(
        ids[: len(FORMS) * SUBMITS * (WARM_UP + rounds) + 1]
    )

    model = WARMLabelModel(lfs=load_rules(rules).lfs)
    model.fit(table.set_axis(arms["warm"][1]))
    # A new connection each time, since reusing one adds 40 ms to every arm and so flatters the ratio.
    headers = {"Authorization": f"Token {server.token}", "Connection": "close"}
    annotator = httpx.Client(base_url=f"{server.url}/api", headers=headers, timeout=300)

    def next_task(arm: str) -> int:
        return annotator.get(f"/projects/{arms[arm][0]}/next/").raise_for_status().json()["id"]

    def take_turn(arm: str) -> float:
        steps = []
        for _ in range(SUBMITS):
            task = current[arm]
            answer = int(gold[arms[arm][1].index(task)])
            value = {"choices": [CLASSES[answer]]}
            result = [{"from_name": "label", "to_name": "text", "type": "choices", "value": value}]
            began = time.perf_counter()
            annotator.post(f"/tasks/{task}/annotations/", json={"result": result}).raise_for_status()
            current[arm] = next_task(arm)
            seconds = time.perf_counter() - began
            steps.append((task, answer, current[arm]))
        for task, answer, served in steps if arm == "warm" else ():
            model.teach({task: answer})
            right.append([served] == model.query(1))
        time.sleep(REST_SECONDS)
        return seconds

    with serving(server, arms["warm"][0], rules) as start_up:
        current = {arm: next_task(arm) for arm in arms}
        for explained, config in FORMS.items():
            for project, _ in arms.values():
                studio.client.projects.update(project, label_config=config)
            right: list[bool] = []
            times = [
                {arm: take_turn(arm) for arm in random.permutation(list(arms)).tolist()}
                for _ in range(WARM_UP + rounds)
            ]
            median = 1000 * pd.DataFrame(times[WARM_UP:]).median()
            yield {
                "tasks": f"{size:,}",
                "explained": explained,
                **{f"{arm}, ms": round(median[arm]) for arm in arms},
                **{f"ratio to {arm}": round(median["warm"] / median[arm], 2) for arm in list(arms)[:2]},
                "right task": f"{sum(right)} of {len(right)}",
                "start, s": round(start_up),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    if not 0 < arguments.rounds < (most := MAX_FRONT // len(FORMS) // SUBMITS - WARM_UP):
        parser.error(f"--rounds must be above 0 and below {most}")
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalStudio(PROGRAM, Path(folder), free_port()) as server,
        ThreadingHTTPServer(("127.0.0.1", 0), DoNothing) as idle,
    ):
        threading.Thread(target=idle.serve_forever, daemon=True).start()
        rules = Path(folder, "rules.py")
        rules.write_text(RULES)
        url = f"http://127.0.0.1:{idle.server_port}"
        lines = []
        for size in arguments.tasks:
            for line in measure(server, url, rules, size, arguments.rounds):
                lines.append(line)
                print(line, file=sys.stderr)
        idle.shutdown()
    print(pd.DataFrame(lines).to_string(index=False))


if __name__ == "__main__":
    main()

"""Tasks that are time series held as URLs. Annotators see a plot, and the rules read the same file.

This is a rules file too. Run as a script, it serves 300 generated recordings of a pump's vibration on
127.0.0.1 and simulates 30 answers. With `--studio`, it makes a Label Studio project of them instead.
"""

import os
import sys
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd

from warm_snorkel import WARMLabelModel, soft_labeling_function

SOUND, WORN = 0, 1
classes = ["sound", "worn"]

CONFIG = """<View>
  <TimeSeries name="signal" value="$recording" valueType="url" timeColumn="ms" fixedScale="true">
    <Channel column="vibration" legend="Vibration" units="mm/s" height="260"/>
  </TimeSeries>
  <Choices name="bearing" toName="signal" choice="single-radio" required="true" showInline="true">
    <Choice value="sound" hotkey="s"/><Choice value="worn" hotkey="w"/>
  </Choices>
</View>"""


@cache  # the rules run again when tasks are added, and each recording should be fetched once
def vibration(url):
    return pd.read_csv(url)["vibration"].to_numpy()


@soft_labeling_function(params={"limit": 1.3})
def loud(x, limit):
    return WORN if vibration(x.recording).std() > limit else SOUND


@soft_labeling_function(params={"limit": 4.0})
def knocking(x, limit):
    return WORN if vibration(x.recording).max() > limit else SOUND


lfs = [loud, knocking]


class Recordings(BaseHTTPRequestHandler):
    """Stands for your own file server or bucket. Recordings with odd numbers are of worn bearings."""

    def do_GET(self):
        number = int(self.path.strip("/").removesuffix(".csv"))
        random, ms = np.random.default_rng(number), np.arange(400)
        hum = random.normal(1.2 + 0.3 * (number % 2), 0.2) * np.sin(ms / 4) + random.normal(0, 0.3, 400)
        knocks = (number % 2) * (ms % 50 == 7) * random.normal(2, 0.7)
        self.send_response(200)
        # The annotator's browser fetches the file from Label Studio's page.
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write(pd.DataFrame({"ms": ms, "vibration": hum + knocks}).to_csv(index=False).encode())

    def log_message(self, *_):
        pass


def create_project(tasks):
    from label_studio_sdk import LabelStudio

    client = LabelStudio(base_url=os.environ["LABEL_STUDIO_URL"])  # and LABEL_STUDIO_API_KEY
    project = client.projects.create(title="Pump bearings", label_config=CONFIG).id
    client.projects.import_tasks(project, request=tasks.to_dict("records"))
    return project


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Recordings) as files:
        threading.Thread(target=files.serve_forever, daemon=True).start()
        tasks = pd.DataFrame(
            {"recording": [f"http://127.0.0.1:{files.server_port}/{n}.csv" for n in range(300)]}
        )
        if "--studio" in sys.argv:
            print("Leave this running, as it serves the recordings. In another terminal, run:")
            print(
                f"  warm-studio serve --project {create_project(tasks)} --rules {__file__} --explain",
                flush=True,
            )
            threading.Event().wait()

        gold = tasks.index % 2
        model = WARMLabelModel(lfs=lfs)
        model.fit(tasks, progress_bar=False)
        before = np.mean(model.predict(tasks) == gold)
        for _ in range(30):
            (row,) = model.query(1)
            model.teach({row: gold[row]})
        after = np.mean(model.predict(tasks) == gold)
        files.shutdown()
    print(model.changes()[["rule", "before", "after"]].to_string(index=False))
    print(f"Accuracy: {before:.1%} as written, {after:.1%} after 30 simulated answers.")

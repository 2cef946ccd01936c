"""`Embed` against `SentenceTransformer.encode`, in processor time on one thread, on distinct texts."""

import argparse
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch
from sentence_transformers import SentenceTransformer

from benchmarks import starts
from benchmarks.timing.clock import seconds
from warm_snorkel import Embed, WARMLabelModel
from warm_snorkel.model.data.features import named_models

# Each side's whole program, after the imports that a user of Snorkel has anyway.
START = "import sys, pandas, snorkel.labeling.model\ntexts = pandas.read_csv(sys.argv[1]).text\n"
PEER = "from sentence_transformers import SentenceTransformer as S\nS(sys.argv[2]).encode(texts.tolist())"
OURS = "from warm_snorkel import Embed\nEmbed('text').vectors(texts, False)"


def program_seconds(code: str, path: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-c", START + code, path, named_models.DEFAULT_MODEL]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def second_process(texts: pd.Series, folder: Path) -> None:
    texts.to_frame("text").to_csv(path := folder / "texts.csv")
    start, peer, _, again = (program_seconds(code, path) for code in ("", PEER, OURS, OURS))
    print(
        f"\n{len(texts):,} cells in a second process: {again - start:.2f} s against {peer - start:.1f} s "
        f"({(again - start) / (peer - start):.2f}x), after {start:.1f} s to import Snorkel "
        f"({again / peer:.2f}x with that)"
    )


def accuracies(data: Path) -> None:
    """From the classes' names and the set's rules, with answers simulated."""
    classes, lines = json.loads((data / "text_votes" / "classes.json").read_text()), []
    for name, has_bfloat16, seed in itertools.product(classes, (False, True), range(2)):
        named_models.has_native_bfloat16 = lambda has=has_bfloat16: has
        frame = pd.read_csv(data / "text_votes" / f"{name}.csv.gz", keep_default_na=False)
        gold, lfs = frame.pop("label").to_numpy(), starts.keyword_rules(frame)
        model = WARMLabelModel(classes=classes[name], lfs=lfs, features=[Embed("text")], seed=seed)
        method = "In full" if has_bfloat16 else "In 8 bits"
        lines += [line | {"set": name} for line in starts.ours(model, frame, gold, (0, 30, 100), method)]
    for index in (["set", "method"], "method"):
        print((100 * pd.DataFrame(lines).pivot_table("accuracy", index, "answers")).round(1))


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A folder with text_votes/*.csv.gz.")
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--accuracy", action="store_true", help="Compare the labels, and time nothing.")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.accuracy:
        return accuracies(options.data)
    embed, sets = Embed("text"), {}
    for path in sorted(options.data.glob("text_votes/*.csv.gz")):
        sets[path.name.split(".")[0]] = pd.read_csv(path).text.dropna().drop_duplicates()
    peer = SentenceTransformer(embed.model, device="cpu")
    peer.encode(["warm up"])
    print("| Texts | `encode`, ms a text | In 8 bits | Mean cosine | In full, or bfloat16 | Mean cosine |")
    for name, every in sets.items():
        texts, found = every.sample(options.rows, random_state=0), []
        theirs = seconds(lambda: found.append(peer.encode(texts.tolist())))  # noqa: B023
        line = f"| {name} | {1e3 * theirs / len(texts):.1f} |"
        for has_bfloat16 in (False, True):
            named_models.has_native_bfloat16 = lambda has=has_bfloat16: has
            embed.vectors(pd.Series(["warm up"]), False)
            ours = seconds(lambda: embed.vectors(texts, False))  # noqa: B023
            cosine = (embed.vectors(texts, False) * found[0]).sum(axis=1).mean()
            line += f" {ours / theirs:.2f} | {cosine:.4f} |"
        print(line, flush=True)
    return second_process(sets["banking77"].iloc[:2_000], folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["WARM_CACHE"]:
        main(Path(os.environ["WARM_CACHE"]))

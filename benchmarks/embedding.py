"""`Embed` against `SentenceTransformer.encode`, in processor time on one thread, on distinct texts."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from sentence_transformers import SentenceTransformer

from warm_snorkel import Embed
from warm_snorkel.model.data.features import sentence_encoder


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A folder with text_votes/*.csv.gz.")
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--float32", action="store_true", help="As on a processor without bfloat16.")
    options = parser.parse_args()
    if options.float32:
        sentence_encoder._has_native_bfloat16 = bool
    torch.set_num_threads(1)
    embed = Embed("text")
    peer = SentenceTransformer(embed.model, device="cpu")
    embed.vectors(pd.Series(["warm up"]), False)
    peer.encode(["warm up"])
    print("| Texts | `encode`, ms a text | `Embed` | The same cells again | Lowest cosine |")
    for path in sorted(options.data.glob("text_votes/*.csv.gz")):
        texts = pd.read_csv(path).text.dropna().drop_duplicates().sample(options.rows, random_state=0)
        exact, theirs = timed(peer.encode, texts.tolist())
        (vectors, first), (_, again) = (timed(embed.vectors, texts, False) for _ in range(2))
        print(
            f"| {path.name.split('.')[0]} | {1e3 * theirs / len(texts):.1f} | {first / theirs:.2f}x "
            f"| {again / theirs:.4f}x | {(vectors * exact).sum(axis=1).min():.4f} |"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["WARM_CACHE"]:
        main()

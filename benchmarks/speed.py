"""Speed, growth and memory: the figures of docs/performance.md.

    python -m benchmarks.speed [NAME ...] [--quick] [--repeats N]

`--quick` divides the rows by ten. It is for trying a change; its ratios are not the published ones.
"""

import argparse

import torch
from threadpoolctl import threadpool_limits

from benchmarks.timing import caps, cluster, commands, floor, growth, ratios, wide
from benchmarks.timing.clock import Settings

BENCHMARKS = {
    "floor": floor.floor,
    "apply": ratios.apply,
    "answer": ratios.answer,
    "matrix": ratios.matrix,
    "session": ratios.session,
    "growth": growth.growth,
    "memory": growth.memory,
    "wide": wide.calls,
    "commands": commands.commands,
    "limits": caps.limits,
    "dask": cluster.larger_than_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each arm; the best counts")
    parser.add_argument("--only", default="", help="run only the shapes whose names contain this")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    settings = Settings(10 if options.quick else 1, options.repeats, options.only)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in options.names or BENCHMARKS:
            print(f"\n## {name}\n", flush=True)
            for number, line in enumerate(BENCHMARKS[name](settings)):
                if not number:
                    print("|", " | ".join(line), "|\n" + "|---" * len(line) + "|")
                print("|", " | ".join(map(str, line.values())), "|", flush=True)


if __name__ == "__main__":
    main()

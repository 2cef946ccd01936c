"""Rules written in many ways, for tests to edit. Run as a script, it saves a model of them."""

import logging
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache, partial
from pathlib import Path

from snorkel.labeling import LabelingFunction, labeling_function
from snorkel.preprocess import preprocessor

from warm_snorkel import Param, SoftLabelingFunction, soft_labeling_function

ILL, WORDS, seen = 1, ["pain"], []
WORDS.append("ache")
CUES = re.compile("|".join({"faint", "dizzy", "weak", "pale", "numb"}))
RISKS = defaultdict(int, {"faint": 2})
for ward in ("rash", "cough"):
    RISKS[ward] += 1
LEVELS = ["calm", "other", "pain"]
HERE = Path(__file__).parent
logger = logging.getLogger("ward")
logger.debug("Starting")


class Verdict(IntEnum):
    WELL = 0


@dataclass
class Mentions:
    word: str
    calls: int = 0

    def __call__(self, x):
        self.calls += 1
        return 1 if self.word in x.note else -1


@lru_cache
def scaled(value: float) -> float:
    return value / 10


@preprocessor()
def shouted(x):
    x.loud = x.note.upper()
    return x


@soft_labeling_function(params={"fast": 9.2})
def racing(x, fast):
    pulse = scaled(x.pulse)
    return ILL if pulse > fast and x.age > 20 else 0


@labeling_function(resources={"wards": {"calm", "other"}, "visits": defaultdict(int)})
def quiet(x, wards, visits):
    seen.append(visits[x.ward])
    logger.debug(f"{HERE}: {x.ward!r:>{ILL}} {x.age:.1f}")
    return Verdict.WELL if x.ward in wards and not any(word in x.note for word in WORDS) else -1


@labeling_function(pre=[shouted])
def risky(x):
    return 1 if RISKS[x.ward] or CUES.search(x.note) or "!" in x.loud or racing(x) == 1 else -1


def any_of(name, words):
    pattern, listed, cache = "|".join(words), list(words), {}

    def rule(x):
        if x.note not in cache:
            cache[x.note] = re.search(pattern, x.note) and len(listed)
        return 1 if cache[x.note] else -1

    return LabelingFunction(name, rule)


def older(x, years):
    return 1 if x.age > years else -1


bodies = {"high": lambda x: int(x.ward in LEVELS[2:]), "smokes": lambda x, vote=1: vote if x.smoker else -1}
lfs = [
    racing,
    quiet,
    risky,
    any_of("spots", {"rash", "itch", "spot", "sore", "burn"}),
    LabelingFunction("coughs", Mentions("cough")),
    LabelingFunction("old", partial(older, years=60)),
    SoftLabelingFunction(
        "in", lambda x, w: 0 if x.ward == w else -1, params={"w": Param("calm", choices=["calm", "other"])}
    ),
    *(LabelingFunction(name, body) for name, body in bodies.items()),
]

if __name__ == "__main__":
    from tests.model.clinic import fitted, interview, patients

    df, gold = patients()
    model = interview(fitted(df, lfs=lfs, features=["age", "note"]), gold)
    model.save(Path(sys.argv[1], "model.json"))
    Path(sys.argv[1], "expected.txt").write_text(" ".join(map(str, model.predict_proba(df)[:, 1])))

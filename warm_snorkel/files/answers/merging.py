"""Answers by row, from one file or several."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from warm_snorkel.files.parsing.sheet import warn
from warm_snorkel.utils.names import listing


@dataclass
class Answers:
    """Class ids by row. Audit answers are apart, because their rows were drawn at random."""

    taught: dict[Hashable, int] = field(default_factory=dict)
    audit: dict[Hashable, int] = field(default_factory=dict)
    skipped: list[Hashable] = field(default_factory=list)
    asked: list[Hashable] = field(default_factory=list)  # all of the above, in the file's order

    @property
    def known(self) -> dict[Hashable, int]:
        """The taught and the audit answers together."""
        return self.taught | self.audit


def merge_answers(by_file: Mapping[Path, Answers]) -> Answers:
    """The answers of several files. Where they differ the majority decides, and a tie decides nothing."""
    merged, disputed = Answers(), []
    opinions: dict[Hashable, Counter[int]] = {}
    for answers in by_file.values():
        for row, class_id in answers.known.items():
            opinions.setdefault(row, Counter())[class_id] += 1
    chosen = {row for answers in by_file.values() for row in answers.taught}
    merged.asked = list(dict.fromkeys(row for answers in by_file.values() for row in answers.asked))
    for row in merged.asked:
        top = opinions.get(row, Counter()).most_common(2)
        if len(top) > 1:
            disputed.append(row)
        if not top or (len(top) > 1 and top[0][1] == top[1][1]):
            merged.skipped.append(row)
        else:
            (merged.taught if row in chosen else merged.audit)[row] = top[0][0]
    if disputed:
        warn(
            f"{' and '.join(map(str, by_file))} disagree about the rows {listing(disputed)}. "
            "The majority decides each; a tie is left to the model."
        )
    return merged

"""What deserves a second look: rules that misbehave, and answers that the model finds hard to believe."""

from typing import Any, NamedTuple

import pandas as pd
from scipy.special import bdtr

from warm_snorkel.report.formatting import count

# Questions are picked where the rules disagree, so a sound rule is often wrong on half of them.
UNLUCKY = 0.1
# As a share of the probability that a blind guess would give the answer.
HARD_TO_BELIEVE = 0.4


class Finding(NamedTuple):
    """`text` continues a sentence that starts with the rule's name."""

    rule: str
    kind: str
    text: str


def findings(summary: pd.DataFrame, cardinality: int) -> list[Finding]:
    """The faults in a model's `rule_summary()`, gravest kind first."""
    rules: list[Any] = list(summary.itertuples())
    return [
        *(
            Finding(
                rule.rule,
                "contradicts the answers",
                f"contradicts the answers: it is right on {rule.agreed:,} of the "
                f"{count(rule.answered, 'answered row')} that it votes on. "
                "Check its direction and its class.",
            )
            for rule in rules
            if bdtr(rule.agreed, int(rule.answered), 1 / cardinality) < UNLUCKY
        ),
        *(
            Finding(
                rule.rule,
                "votes on missing values",
                f"votes on {count(rule.votes_on_missing, 'row')} where a value that it reads is missing. "
                "If that is not meant, make it abstain there.",
            )
            for rule in rules
            if rule.votes_on_missing > 0
        ),
        *(
            Finding(rule.rule, "never fires", "never fires. Check its units and the spelling of its values.")
            for rule in rules
            if rule.coverage == 0
        ),
        *(
            Finding(
                rule.rule, "copies another", f"copies the votes of {rule.copy_of}, so it adds no evidence."
            )
            for rule in rules
            if isinstance(rule.copy_of, str) and rule.coverage > 0
        ),
    ]


def doubtful_answers(surprises: pd.DataFrame, cardinality: int) -> pd.DataFrame:
    """The lines of a model's `surprises()` that are worth checking again."""
    return surprises[surprises["probability"] < HARD_TO_BELIEVE / cardinality]

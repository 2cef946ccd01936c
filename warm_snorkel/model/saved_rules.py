"""Match the caller's rules with those that a model file was saved with."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.model.checkpoint import Record, RuleLayout
from warm_snorkel.model.data.first_guesses import at_guesses, places_in
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.data.sources.digests import Digest, Likeness
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.rules import ParameterSet, SoftLabelingFunction
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.names import listing

_MEND = "Use the rules that it was saved with, or fit and save a new model."
_KEEP_ANSWERS = (
    "To keep the answers with the new rules, call `load(path, check_rules=False)` and then `fit(df)`."
)


def layout(parameters: ParameterSet, reader: Reader) -> dict[str, RuleLayout]:
    return {
        lf.name: RuleLayout(
            lf.label if isinstance(lf, SoftLabelingFunction) else None,
            tuple(parameters.named(rule)),
            reader.digests.get(lf.name),
            reader.renumberings.get(lf.name),
        )
        for rule, lf in enumerate(parameters.lfs)
    }


def as_meant(reader: Reader, earlier: dict[str, RuleLayout]) -> Reader:
    """The reader, about to run. A rule that is as it was in `earlier` votes for the classes that it meant."""
    known = {name: each.renumbering for name, each in earlier.items() if each.renumbering}
    if reader.given is None or not (known or reader.renumberings):
        return reader.about_to_run()
    same = {
        name
        for name, here in layout(reader.given, replace(reader, renumberings=known).about_to_run()).items()
        if (there := earlier.get(name))
        and here.label == there.label
        and (here.digest or Digest()).likeness(there.digest or Digest()) != Likeness.EDITED
    }
    own = {name: each for name, each in reader.renumberings.items() if name not in same}
    return replace(
        reader, renumberings=own | {name: known[name] for name in same & known.keys()}
    ).about_to_run()


def reader_for(record: Record, reader: Reader, check_rules: bool) -> Reader:
    """The reader's rules in the saved order, starting from the saved values."""
    if record.rules == {} and reader.given is None:
        reader = Reader.of([], record.settings["features"], reader.classes)
    reader = as_meant(replace(reader, order=record.order, starts_afresh=not check_rules), record.rules or {})
    given = reader.given
    by_name = {} if given is None else {lf.name: lf for lf in given.refined(given.initial)}
    if record.rules is None:
        if given is not None and len(by_name) != (n_saved := len(record.summary.votes_changed)):
            raise WarmError(f"The file was fitted on {n_saved} rules, but this model has {len(by_name)}.")
        if given is not None and record.order is not None:
            given = ParameterSet([given.snapshots[at] for at in np.argsort(record.order)])
        return reader.reordered(given)
    if by_name.keys() != record.rules.keys():
        missing = [name for name in record.rules if name not in by_name]
        extra = [name for name in by_name if name not in record.rules]
        raise WarmError(
            f"The rules do not match the file's. Only in the file: {missing}. Only in `lfs`: {extra}. {_MEND}"
        )
    ordered = ParameterSet([by_name[name] for name in record.rules])
    for name, here in layout(ordered, reader).items():
        if here != (there := record.rules[name]):
            raise WarmError(f"Rule {name!r} does not match the file's: {_difference(here, there)}. {_MEND}")
    if check_rules:
        reader = _checked(reader, {name: each.digest for name, each in record.rules.items()})
        _warn_of_other_guesses(record, ordered, at_guesses(ordered, reader.first_guesses))
    return reader.reordered(ParameterSet(ordered.refined(record.encoder.scales.initial)))


def check_votes(
    unchecked: Sequence[str], saved: RowFingerprints, before: list[int], pool: Pool, now: list[int]
) -> None:
    """Rules whose source could not be compared must vote on the answered rows as they did."""
    if not (unchecked and now and saved.rules and pool.rule_names) or pool.is_matrix:
        return
    if [saved.votes[was] for was in before] != saved.vote_digests(pool, np.array(now)):
        raise WarmError(
            "A rule was edited since the model was saved: the votes on the answered rows differ. "
            f"Look at {listing(unchecked)}. {_MEND}",
            in_python=_KEEP_ANSWERS,
        )


def _checked(reader: Reader, saved: dict[str, Digest | None]) -> Reader:
    found = {
        name: (reader.digests[name] or Digest()).likeness(each or Digest()) for name, each in saved.items()
    }
    if edited := [name for name in found if found[name] == Likeness.EDITED]:
        raise WarmError(
            f"Rule {edited[0]!r} was edited since the model was saved: its code, or a constant or resource "
            f"that it uses, differs. The saved thresholds and weights are for the old rule. {_MEND}",
            in_python=_KEEP_ANSWERS,
        )
    if moved := [name for name in found if found[name] == Likeness.OTHER_VALUE]:
        warnings.warn(
            f"Rule {moved[0]!r} is as it was saved, but a constant that it uses now comes out differently. "
            "If that comes from a file which was edited, fit and save a new model.",
            WarmWarning,
            stacklevel=6,
        )
        return replace(reader, digests=saved)  # the votes may differ too, though no rule was edited
    unchecked = tuple(name for name in found if found[name] == Likeness.UNKNOWN)
    return replace(reader, digests=saved, unchecked=unchecked)


def _warn_of_other_guesses(record: Record, rules: ParameterSet, first_guesses: Floats) -> None:
    """The rules may hold the saved guesses, or values that were refined from them."""
    saved, refined, held = record.encoder.scales.initial, record.summary.refinement.values, rules.initial
    pairs = ((ours, theirs) for ours in (held, first_guesses) for theirs in (saved, refined))
    is_same = np.any([np.isclose(*pair, rtol=1e-6, atol=0) for pair in pairs], axis=0)
    edited = {
        rule: f"{name}={held[at]:g}, but the saved model started from {saved[at]:g}"
        for (rule, name), at in reversed(places_in(rules).items())
        if not (is_same[at] or _is_rounded(held[at], refined[at], saved[at]))
    }
    for rule, difference in edited.items():
        warnings.warn(
            f"Rule {rule!r} has {difference} and goes on from there. To use the new guess, fit a new model "
            "with the same answers.",
            WarmWarning,
            stacklevel=6,
        )


def _is_rounded(held: float, refined: float, guess: float) -> bool:
    """Whether `held` is a value that moved, rounded up or down to two digits or more."""
    written = Decimal(f"{held:.12g}").normalize()
    last_place = written.adjusted() + 1 - max(len(written.as_tuple().digits), 2)
    return bool(refined != guess and abs(held - refined) < 10.0**last_place)


def _difference(here: RuleLayout, there: RuleLayout) -> str:
    if here.label != there.label:
        return f"it has label={here.label} here and label={there.label} there"
    ours, theirs = ([name for name, _ in each.param_indices] for each in (here, there))
    if ours != theirs:
        return f"its parameters are {ours[:10]} here and {theirs[:10]} there"
    return "its parameters are shared with other rules in another way"

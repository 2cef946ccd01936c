"""What a saved model remembers of an embedding, so that it can tell another one. It holds no user's cell."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.model.data.sources.digests import Digest
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.serialization import saved_as

Form = tuple[tuple[int, ...], str, bool]  # of a cell of numbers: shape, dtype, and whether it is a list

# Saved files depend on these texts and this form, and on the seed below.
TEXTS = ("Win 500 dollars now, at example.com!!!", "She said that the delayed train would leave by noon.")
IMAGE: Form = ((16, 16, 3), "uint8", False)
DIRECTIONS = 8
TOLERANCE = 0.1  # of a vector's length; bfloat16 and other processors stay well within it


@saved_as("KnownVectors")
@dataclass(frozen=True)
class KnownVectors:
    form: Form | None = None  # of the made-up cells; None for text
    made_up: Floats | None = None  # their sketches
    by_digest: dict[bytes, Floats] = field(default_factory=dict)  # the sketches of a few of the pool's cells
    code: Digest | None = None  # of a function about which made-up cells tell nothing
    is_quantized: bool = False  # whether they are those of the default model's 8-bit copy


def form_of(cell: Any) -> Form | None:
    try:
        numbers = np.asarray(cell)
    except (ValueError, TypeError, RuntimeError):  # such as lists of several lengths
        return None
    return (
        (numbers.shape, numbers.dtype.name, isinstance(cell, list)) if numbers.dtype.kind in "iuf" else None
    )


def made_up_cells(form: Form | None) -> pd.Series:
    if form is None:
        return pd.Series(TEXTS)
    shape, dtype, is_list = form
    arrays = np.random.RandomState(0).uniform(0, 10, (2, *shape)).astype(dtype)
    return pd.Series(arrays.tolist() if is_list else list(arrays))


def sketches(vectors: np.ndarray) -> Floats:
    """Each vector's length, and its extent in a few fixed directions."""
    vectors = np.nan_to_num(vectors, posinf=0, neginf=0).astype(float)
    directions = np.random.RandomState(0).normal(size=(vectors.shape[1], DIRECTIONS)) / DIRECTIONS**0.5
    return np.column_stack([np.linalg.norm(vectors, axis=1), vectors @ directions]).astype(np.float32)


def agree(saved: Floats, vectors: np.ndarray) -> bool:
    return bool((np.linalg.norm(saved - sketches(vectors), axis=1) <= TOLERANCE * saved[:, 0]).all())

"""Name a function by its code and constants, so that its stored results last until it is edited."""

import dis
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch

from warm_snorkel.model.data.sources.digests import Walk
from warm_snorkel.model.data.sources.text import Text, digest_of, source_file
from warm_snorkel.model.data.sources.values import plain_digests
from warm_snorkel.rules.proxies.patching import nested_codes

_SMALL = 64  # items in a collection that is quick to read again
_MAX_SEARCHED = 500  # objects, in the search for weights


@dataclass(frozen=True)
class Reading:
    digest: str
    training: tuple[int, ...]  # changes when a model that the function names is trained in this process
    weights: list[Any] = field(compare=False)  # held, so that their ids are not used again


class Identity:
    """Reads each file once, since a file may be edited while its old code still runs."""

    def __init__(self, function: Any) -> None:
        self._function, self._files, self._values = function, cache(source_file), dict[int, Any]()

    def read(self, quickly: bool) -> Reading:
        """A quick reading trusts that large values have not been changed in place since the last."""
        kept = {at: each for at, each in self._values.items() if quickly and not _is_small(each[0])}
        walk = Walk(self._files, kept, without_source=_compiled_text)
        digest, self._values = digest_of(repr(walk.of(self._function))), kept
        weights = list(_weights(walk.named))
        steps = [
            each._version
            for each in weights
            if isinstance(each, torch.nn.Parameter) and not each.is_inference()
        ]
        return Reading(digest, (*map(id, weights), *steps), weights)


def _is_small(value: Any) -> bool:
    if isinstance(value, np.ndarray | torch.Tensor):
        return math.prod(value.shape) <= _SMALL
    return not isinstance(value, list | tuple | dict | set) or len(value) <= _SMALL


def _weights(named: list[Any]) -> Iterator[Any]:
    """The arrays and tensors that some values hold, the nearest first."""
    queue = deque(named)
    for _ in range(_MAX_SEARCHED):
        if not queue:
            return
        match each := queue.popleft():
            case np.ndarray() | torch.Tensor():
                yield each
            case dict() | list() | tuple():
                queue += islice(each.values() if isinstance(each, dict) else each, _SMALL)
            case _ if not isinstance(each, ModuleType | type) and hasattr(each, "__dict__"):
                queue.append(vars(each))


def _compiled_text(code: CodeType) -> Text:
    """For code that was typed at a prompt, or given to `exec`."""
    steps = [step for each in nested_codes(code) for step in dis.get_instructions(each)]
    operands = (plain_digests(step.argval) for step in steps)
    names = [*code.co_freevars, *(step.argval for step in steps if step.opname == "LOAD_GLOBAL")]
    text = repr(list(zip((step.opname for step in steps), operands, strict=True)))
    return Text(digest_of(text), [(name,) for name in dict.fromkeys(names)])

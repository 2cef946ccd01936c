"""The refined parameters as Python, ready to paste into the rules file."""

import json
import keyword
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

DIGITS = 8


def refined_values(lfs: Sequence[Any]) -> str:
    """One `params={...}` line for each rule that has any, keeping bounds and shared `Param`s."""
    rules = [lf for lf in lfs if getattr(lf, "params", None)]
    uses = Counter(id(param) for lf in rules for param in lf.declared.values())
    shared: dict[int, str] = {}
    definitions, blocks = [], []
    for lf in rules:
        lines, entries = [f"# {_one_line(lf.name)}"], []
        for name, value in lf.params.items():
            param = lf.declared.get(name)
            if isinstance(value, torch.nn.Module):
                code = _variable(name)
                weights = _code(value.state_dict())
                lines.append(f"# After building the module: {code}.load_state_dict({weights})")
            elif param is None:
                code = _code(value)
            elif uses[id(param)] == 1:
                code = _param(value, param)
            else:
                if id(param) not in shared:
                    shared[id(param)] = _variable(f"shared_{name}_{len(shared) + 1}")
                    definitions.append(f"{shared[id(param)]} = {_param(value, param)}")
                code = shared[id(param)]
            entries.append(f"{_code(name)}: {code}")
        blocks.append("\n".join([*lines, f"params={{{', '.join(entries)}}}"]))
    if definitions:
        blocks.insert(0, "\n".join(["# Several rules share these. Put them above the rules.", *definitions]))
    return "\n\n".join(blocks)


def _param(value: Any, param: Any) -> str:
    # Bounds and guesses keep every digit, and rounding must not carry the value past a bound.
    arguments = [_code(value, exact=param.choices is not None, limits=param.limits)]
    if param.bounds is not None:
        arguments.append(f"bounds={_code(tuple(param.bounds), exact=True)}")
    if param.choices is not None:
        arguments.append(f"choices={_code(list(param.choices), exact=True)}")
    if param.answers is not None:
        arguments += [f"guess={_code(param.guess, exact=True)}", f"answers={_code(param.answers)}"]
    return f"Param({', '.join(arguments)})"


def _code(value: Any, *, exact: bool = False, limits: tuple[float, float] = (-math.inf, math.inf)) -> str:
    def inner(item: Any) -> str:
        return _code(item, exact=exact, limits=limits)

    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float):
        if not math.isfinite(value):
            return f'float("{value}")'
        rounded = round(value, 2) if abs(value) >= 1e6 else float(f"{value:.{DIGITS}g}")
        return repr(float(value if exact or not limits[0] <= rounded <= limits[1] else rounded))
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_code(key, exact=True)}: {inner(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(inner, value))}]"
    if isinstance(value, tuple):
        maker = type(value).__name__ if hasattr(value, "_fields") else ""
        comma = "," if len(value) == 1 else ""
        return f"{maker}({', '.join(map(inner, value))}{comma})"
    if isinstance(value, torch.Tensor):
        return f"torch.tensor({inner(value.tolist())}, dtype={value.dtype})"
    if isinstance(value, np.ndarray | np.generic):
        return f"np.array({inner(value.tolist())})" if value.ndim else inner(value.tolist())
    return repr(value)


def _variable(name: str) -> str:
    plain = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def _one_line(name: str) -> str:
    """A line break in a name would end the comment and turn the rest into code."""
    return " ".join(str(name).split())

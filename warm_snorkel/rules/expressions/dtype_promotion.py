"""Let float64 parameters meet a body's float32 tensors in products, which torch refuses to mix."""

from collections.abc import Callable
from typing import Any

import torch


def call_promoting(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a torch function; if it refuses, try once more with every tensor in float64."""
    try:
        return func(*args, **kwargs)
    except RuntimeError:
        return func(*(arg.double() if isinstance(arg, torch.Tensor) else arg for arg in args), **kwargs)


class PromotingTensor(torch.Tensor):
    """A vector or matrix of parameters, as a `label=` body receives it."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = call_promoting(func, args, kwargs or {})
            return result.as_subclass(cls) if isinstance(result, torch.Tensor) and result.ndim else result

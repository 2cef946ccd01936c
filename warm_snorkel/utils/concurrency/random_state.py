"""Keeps Snorkel's `fit`, which reseeds every global generator, from leaving a trace."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_lock = threading.RLock()  # the generators are the whole process's, so borrowers take turns


@contextmanager
def global_generators_restored() -> Iterator[None]:
    with _lock:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        try:
            with torch.random.fork_rng(gpus):
                yield
        finally:
            if not gpus:  # asking one for its state would wake it, so it is left the seed to start from
                torch.cuda.manual_seed_all(torch.initial_seed())
            random.setstate(python_state)
            np.random.set_state(numpy_state)

import threading
import warnings
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from warm_snorkel import Param, SoftLabelingFunction, WARMLabelModel
from warm_snorkel.utils.concurrency.random_state import global_generators_restored

WAVES = pd.DataFrame({"wave": list(np.random.default_rng(0).normal(size=(20, 30)))})


def test_a_fit_on_a_grid_leaves_other_threads_their_warnings():
    def body(x, window):
        threads.append(threading.Thread(target=warnings.warn, args=["from elsewhere"]))
        threads[-1].start()
        threads[-1].join()
        return int(x.wave[:window].mean() > 0)

    threads = []
    lf = SoftLabelingFunction("early", body, params={"window": Param(4, choices=[4, 8])})
    with pytest.warns(UserWarning, match="elsewhere") as seen:
        WARMLabelModel(lfs=[lf]).fit(WAVES)
    assert sum("elsewhere" in str(each.message) for each in seen) == len(threads)


@pytest.mark.filterwarnings("error")
def test_the_median_of_no_elements_needs_no_filter():
    def body(x, low):
        above = x.wave[x.wave > low]
        return int(len(above) > 0 and np.median(above) > 2)

    lf = SoftLabelingFunction("high", body, params={"low": 1.9})
    model = WARMLabelModel(lfs=[lf])
    model.fit(WAVES)
    assert model.votes().ravel().tolist() == [lf(row) for row in WAVES.itertuples()]


@pytest.mark.parametrize("is_awake", [False, True])
def test_gpus_are_restored_if_in_use_and_never_woken(monkeypatch, is_awake):
    cuda = {"device_count": 2, "is_initialized": is_awake, "get_rng_state": "state", "set_rng_state": None}
    for name, result in {**cuda, "manual_seed_all": None}.items():
        monkeypatch.setattr(torch.cuda, name, Mock(return_value=result))
    seed = torch.initial_seed()
    with global_generators_restored():
        torch.manual_seed(seed // 2 + 1)
    assert torch.cuda.get_rng_state.call_count == torch.cuda.set_rng_state.call_count == 2 * is_awake
    assert is_awake or torch.cuda.manual_seed_all.call_args.args == (seed,)

import re

import numpy as np
import torch

from tests.report.support import above, patients, taught
from warm_snorkel import ColumnarLFApplier, Param, SoftLabelingFunction


def test_the_pasted_values_give_the_refined_votes(show):
    table, ill = patients()
    shared = Param(45, bounds=(0, None))
    score = SoftLabelingFunction(
        "score",
        lambda x, w, a: torch.sigmoid(w[0] * x.c + w[1] * x.d - a),
        params={"w": [0.1, 0.1], "a": 9.0},
        label=1,
    )
    model = taught([above("first", "a", shared), above("second", "b", shared), score], table, ill.head(30))
    definitions, *blocks = show(model).inner_text("#values").split("\n\n")
    pasted = {"Param": Param}
    exec(definitions, pasted)
    first, second, third = (eval(block.split("params=")[1], pasted) for block in blocks)

    assert first["limit"] is second["limit"]
    assert first["limit"].bounds == (0, None)
    score = SoftLabelingFunction("score", score._f, params=third, label=1)
    rules = [above("first", "a", first["limit"]), above("second", "b", second["limit"]), score]
    np.testing.assert_array_equal(
        ColumnarLFApplier(rules).apply(table, progress_bar=False), model.votes(table)
    )


def test_a_modules_refined_weights_can_be_pasted(show):
    table, ill = patients()
    net = torch.nn.Linear(2, 1)
    net.load_state_dict({"weight": torch.tensor([[0.1, 0.1]]), "bias": torch.tensor([-9.0])})

    def score(x, net):
        return torch.sigmoid(net(torch.tensor([x.a, x.b], dtype=torch.float32)))

    lfs = [SoftLabelingFunction("net", score, params={"net": net}, label=1), above("high", "c", 62)]
    model = taught(lfs, table, ill.head(20))
    exec(
        re.search(r"net\.load_state_dict.*", show(model).inner_text("#values"))[0],
        {"net": net, "torch": torch},
    )
    torch.testing.assert_close(net.state_dict(), model.lfs[0].params["net"].state_dict())


def test_choices_are_kept(show):
    table, ill = patients()
    table["wave"] = list(table[["a", "b", "c", "d"]].to_numpy())
    params = {
        "window": Param(1, choices=[1, 2, 4]),
        "statistic": Param("min", choices=["min", "mean"]),
        "limit": 55.0,
    }

    def high(x, window, statistic, limit):
        return int(getattr(np, statistic)(x.wave[:window]) > limit)

    model = taught([SoftLabelingFunction("high", high, params=params)], table, ill.head(40))
    pasted = eval(show(model).inner_text("#values").split("params=")[1], {"Param": Param})
    for name in ("window", "statistic"):
        assert pasted[name].choices == params[name].choices
        assert pasted[name].value == model.lfs[0].params[name]

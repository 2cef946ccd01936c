import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from tests.model.clinic import fitted, patients, rules
from warm_snorkel import Embed, LimitError, WarmError, WARMLabelModel
from warm_snorkel.model.data.features import embedding, named_models
from warm_snorkel.utils import store
from warm_snorkel.utils.serialization import from_json, to_json

TEXTS = pd.Series(
    [
        "Subscribe to my channel",
        "what a lovely song",
        "Check out my page!",
        "I never tire of this tune " * 30,
        "素晴らしい 🎵",
        "ok",
    ]
)


class Lengths:
    """An embedding function that remembers what it was given."""

    def __init__(self):
        self.seen = []

    def __call__(self, cells):
        self.seen += cells
        return [[len(cell), 1] for cell in cells]


@pytest.fixture(autouse=True)
def empty_store(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("WARM_CACHE", str(tmp_path_factory.mktemp("store")))


@pytest.fixture(params=[False, True], ids=["full", "8 bits"])
def is_quantized(request, monkeypatch):
    monkeypatch.setattr(embedding, "suits_quantized", lambda _: request.param)
    return request.param


@pytest.fixture(scope="module")
def transformer():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(embedding.DEFAULT_MODEL, device="cpu")


@pytest.mark.slow
def test_the_default_model_gives_the_vectors_of_sentence_transformers(transformer, is_quantized):
    vectors = Embed("text").vectors(TEXTS)
    assert (vectors.shape, vectors.dtype) == ((6, 384), np.float32)
    assert (vectors * transformer.encode(TEXTS.tolist())).sum(axis=1).min() > (
        0.97 if is_quantized else 0.999
    )
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)


def test_a_vector_does_not_depend_on_the_other_rows(monkeypatch, is_quantized):
    monkeypatch.setattr(store, "MAX_BYTES", 0)
    texts = pd.Series([f"{text} number {number}" for text in TEXTS for number in range(3)])
    with ThreadPoolExecutor(2) as threads:
        alone = list(threads.map(lambda text: Embed("text").vectors(pd.Series([text]))[0], texts))
    np.testing.assert_allclose(Embed("text").vectors(texts[::-1])[::-1], alone, atol=1e-5)


def test_untidy_text_is_embedded_and_missing_values_are_nan(is_quantized):
    cells = pd.Series(["12", 12, None, np.nan, " \n", "", "half a pair \ud83d"], [3] * 7, object)
    vectors = Embed("text").vectors(cells)
    assert np.isnan(vectors).all(axis=1).tolist() == [False, False, True, True, True, True, False]
    assert (vectors[0] == vectors[1]).all()
    assert Embed("text").vectors(cells.iloc[2:6]).shape == (4, 0)
    assert Embed("text").vectors(cells.iloc[:0]).shape == (0, 0)


def test_a_folder_is_read_again_once_it_is_rewritten(transformer, tmp_path):
    transformer.save(str(tmp_path))
    before = Embed("text", tmp_path).vectors(TEXTS[:2])
    np.testing.assert_allclose(before, transformer.encode(TEXTS[:2].tolist()), atol=5e-3)
    type(transformer)(modules=list(transformer)[:2], device="cpu").save(str(tmp_path))  # not normalised
    os.utime(tmp_path / "modules.json", ns=(2**62, 2**62))
    assert np.linalg.norm(Embed("text", tmp_path).vectors(TEXTS[:2]), axis=1).min() > 2


@pytest.mark.slow
def test_another_model_in_the_same_folder_is_refused_until_the_next_fit(transformer, tmp_path):
    transformer.save(str(folder := tmp_path / "encoder"))
    df, new = patients(40)[0], patients(10)[0].assign(note="never seen")
    model, later = fitted(df, features=[Embed("note", folder)]), WARMLabelModel(lfs=rules())
    model.save(tmp_path / "model.json")
    later.load(tmp_path / "model.json")
    assert (later.predict_proba(new) == model.predict_proba(new)).all()
    retrained = copy.deepcopy(transformer)
    layer = retrained[0].auto_model.encoder.layer[-1].output.dense
    layer.bias = torch.nn.Parameter(torch.linspace(-3, 3, 384))
    retrained.save(str(folder))
    for each in (later, model):
        with pytest.raises(WarmError, match="is not the embedding"):
            each.predict_proba(new)
    model.fit(df)
    assert model.predict_proba(new).shape == (10, 2)


@pytest.mark.slow
def test_a_saved_model_keeps_its_embedding_on_another_kind_of_machine(tmp_path, monkeypatch, is_quantized):
    model, new = fitted(patients(40)[0], features=[Embed("note")]), patients(10)[0].assign(note="never seen")
    model.save(tmp_path / "model.json")
    expected, here = model.predict_proba(new), Embed("note").vectors(new.note)
    monkeypatch.setattr(embedding, "suits_quantized", lambda _: not is_quantized)
    assert abs(Embed("note").vectors(new.note) - here).max() > 0.005
    (later := WARMLabelModel(lfs=rules())).load(tmp_path / "model.json")
    assert (later.predict_proba(new) == expected).all()


def test_only_the_default_model_on_an_ordinary_processor_runs_in_8_bits(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(named_models, "has_native_bfloat16", lambda: False)
    assert named_models.suits_quantized(embedding.DEFAULT_MODEL)
    assert not named_models.suits_quantized("all-MiniLM-L6-v2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert not named_models.suits_quantized(embedding.DEFAULT_MODEL)


@pytest.mark.slow
def test_a_second_process_loads_no_model_for_stored_cells():
    code = (
        "import sys, pandas, warm_snorkel as w\n"
        "model = w.WARMLabelModel(classes=['music', 'money'], features=[w.Embed('text')])\n"
        "model.fit(pandas.DataFrame({'text': ['a fine song', 'pay the bill', 'sing along']}))\n"
        "print(model.labels().p_1.tolist())\n"
        "print(bool({'transformers', 'onnxruntime'} & set(sys.modules)))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() for _ in "12"
    )
    assert (first[0], first[1], second[1]) == (second[0], "True", "False")


def test_a_loaded_transformer_serves_as_a_function(transformer):
    assert Embed("text", transformer).vectors(TEXTS[:2]).shape == (2, 384)


def test_each_distinct_cell_is_embedded_once():
    function = Lengths()
    first = Embed("text", function).vectors(pd.Series(["a", "bb", "a", None] * 300))
    again = copy.deepcopy(Embed("other", function)).vectors(pd.Series(["ccc", "bb"], dtype="category"))
    assert function.seen == ["a", "bb", "bb", "ccc"]  # a stored cell is checked
    assert first[:3, 0].tolist() == [1, 2, 1]
    assert again[:, 0].tolist() == [3, 2]


@pytest.mark.slow
def test_another_process_embeds_only_a_few_cells_again_unless_the_function_is_edited(tmp_path):
    def cells_embedded(factor):
        (script := tmp_path / "job.py").write_text(
            "import pandas, warm_snorkel\n"
            "def embed(cells):\n"
            "    print(len(cells))\n"
            f"    return [[cell * ({factor} if cell == 7 else 1)] for cell in cells]\n"
            "warm_snorkel.Embed('n', embed).vectors(pandas.Series(range(100)))\n"
        )
        return sum(map(int, subprocess.check_output([sys.executable, script]).split()))

    first, again, edited = map(cells_embedded, (1, 1, 2))
    assert (first, edited) == (100, 100) and 1 <= again <= 3


def test_a_retrained_function_is_not_served_old_vectors_among_its_new_ones():
    layer, cells = torch.nn.Linear(1, 4), pd.Series(range(100))
    embed = Embed("n", lambda numbers: layer(torch.tensor(numbers).float()[:, None]))
    embed.vectors(cells[40:45])
    with torch.no_grad():
        layer.weight += 1
    embed.vectors(cells.drop(range(40, 45)))
    np.testing.assert_allclose(embed.vectors(cells), embed.model(cells.tolist()).detach(), atol=1e-4)


def test_a_function_of_paths_is_not_served_a_changed_file_s_vector(tmp_path):
    paths = [tmp_path / f"{n}.wav" for n in range(20)]
    for path in paths:
        path.write_text("one")
    embed = Embed("sound", lambda names: [[os.path.getsize(name)] for name in names])
    embed.vectors(cells := pd.Series(map(str, paths)))
    paths[9].write_text("three")
    assert embed.vectors(cells)[8:11, 0].tolist() == [3, 5, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    "start", ["I never tire of this tune. " * 50, "素晴らしい" * 70], ids=["spaces", "none"]
)
def test_the_end_of_a_long_text_counts_unless_an_earlier_file_cut_it(start, is_quantized):
    ends = ["My card was stolen. " * 30, "The striker scored a goal. " * 30]
    texts = pd.Series([start + ends[0], ends[0], start + ends[1], ends[1]])
    vectors = Embed("text").vectors(texts)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert (vectors[0] - vectors[2]) @ (vectors[1] - vectors[3]) > 0.5
    saved = to_json(Embed("text").for_saving())
    assert (from_json(saved).restored([]).vectors(texts) == vectors).all()
    earlier = from_json(saved.replace(', "cuts": false', ""))
    cut = from_json(to_json(earlier.restored([]).for_saving())).restored([]).vectors(texts)
    np.testing.assert_allclose(cut[0], cut[2], atol=1e-5)


@pytest.mark.slow
def test_a_prefix_goes_before_each_text_and_is_saved(is_quantized):
    embed = Embed("text", prefix="query: ")
    expected = Embed("text").vectors("query: " + TEXTS[:3])
    assert abs(Embed("text").vectors(TEXTS[:3]) - expected).max() > 0.01
    for each in (
        embed,
        from_json(to_json(embed.for_saving())).restored([]),
        pickle.loads(pickle.dumps(embed)),
    ):
        np.testing.assert_allclose(each.vectors(TEXTS[:3]), expected, atol=1e-5)
    assert Embed("text", Lengths(), prefix="q: ").vectors(pd.Series(["a"]))[0, 0] == 4
    with pytest.raises(WarmError, match="prefix takes over half"):
        Embed("text", prefix="so " * 300).vectors(TEXTS)
    assert embed.reads_names and not Embed("text", Lengths()).reads_names


def test_arrays_are_told_apart_by_their_content():
    function, waves = Lengths(), [np.zeros(2_000), np.zeros(2_000), np.eye(2_000)[1_000], np.zeros(3)]
    assert Embed("wave", function).vectors(pd.Series(waves))[:, 0].tolist() == [2_000, 2_000, 2_000, 3]
    assert len(function.seen) == 3


def test_the_cache_is_bounded_and_a_larger_job_is_still_whole(monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 40_000)
    function, cells = Lengths(), pd.Series(["x" * length for length in range(1, 601)])
    for _ in range(2):
        assert Embed("text", function).vectors(cells)[:, 0].tolist() == list(range(1, 601))
    assert 900 < len(function.seen) < 1_200


def test_a_failed_run_keeps_the_batches_that_it_finished():
    seen = []

    def flaky(cells):
        seen.append(len(cells))
        if len(seen) == 2:
            raise TimeoutError("no reply")
        return np.ones((len(cells), 2))

    embed, cells = Embed("text", flaky), pd.Series(range(300))
    with pytest.raises(WarmError, match=r"Embed\('text', flaky\) failed: TimeoutError: no reply"):
        embed.vectors(cells)
    embed.vectors(cells)
    assert (seen[:2], seen[3:]) == ([256, 44], [44]) and seen[2] <= 3


@pytest.mark.parametrize("kind", [sparse.csr_array, lambda ones: torch.tensor(ones, requires_grad=True)])
def test_a_function_may_return_a_tensor_or_a_sparse_matrix(kind):
    assert Embed("text", lambda cells: kind(np.ones((len(cells), 3)))).vectors(TEXTS).sum() == 18


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda cells: [1.0] * len(cells), r"gave the shape \(256,\)"),
        (lambda cells: np.ones((1, 4)), r"for 256 cells it gave the shape \(1, 4\)"),
        (lambda cells: [[0] * cell for cell in cells], "all of one length"),
        (lambda cells: np.eye(len(cells)), "vectors of 44 and of 256 numbers"),
    ],
)
def test_a_function_that_gives_no_vectors_is_named(function, message):
    with pytest.raises(WarmError, match=message):
        Embed("text", function).vectors(pd.Series(range(300)))


def test_bad_arguments_name_their_cause(tmp_path, monkeypatch):
    with pytest.raises(WarmError, match="name of one column"):
        Embed(["title", "body"])
    with pytest.raises(WarmError, match="hub name, a folder, or a function"):
        Embed("text", None)
    with pytest.raises(WarmError, match="is not a folder"):
        Embed("text", tmp_path / "absent").vectors(TEXTS)
    with pytest.raises(WarmError, match="Cannot load the embedding model"):
        Embed("text", tmp_path).vectors(TEXTS)
    with pytest.raises(WarmError, match="holds a ndarray"):
        Embed("text").vectors(pd.Series([np.ones(3)]))
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(WarmError, match=r"warm-snorkel\[embed\]"):
        Embed("text", tmp_path).vectors(TEXTS)
    monkeypatch.setattr(embedding, "MAX_EMBEDDED_ROWS", 5)
    with pytest.raises(LimitError, match="rows to embed"):
        Embed("text").vectors(TEXTS)


def test_it_is_a_value_that_pickles():
    assert len({Embed("text"), Embed("text"), Embed("text", "other/model"), "text"}) == 3
    assert pickle.loads(pickle.dumps(Embed("text"))) == Embed("text")
    restored = pickle.loads(pickle.dumps(Embed("text", lambda cells: [[len(cell)] for cell in cells])))
    assert restored.vectors(TEXTS[5:]).tolist() == [[2]]


def test_a_file_holds_a_name_but_never_a_function():
    assert from_json(to_json(Embed("text").for_saving())).restored([]) == Embed("text")
    embed = Embed("text", partial(print, key="secret"))
    text = to_json(embed.for_saving())
    assert "secret" not in repr(embed) + text
    assert from_json(text).restored(["age", embed]) is embed
    with pytest.raises(WarmError, match="before `load`"):
        from_json(text).restored(["text"])

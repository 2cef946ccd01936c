import multiprocessing
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.utils import store
from warm_snorkel.utils.store import Store, cell_digest, store_path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WARM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize(
    "result",
    [
        None,
        True,
        2**70,
        float("nan"),
        "a\nline \ud83d",
        b"\n\0",
        np.float32(0.1),
        np.arange(6.0).reshape(2, 3).T,
        np.empty((0, 3), np.int8),
        np.array(["a", "bc"]),
        np.array(["a", None, [1]], object),
        {"array": [np.ones(2), (1, np.zeros(1, np.uint8))], 3: {}, (1, 2): []},
    ],
    ids=ascii,
)
def test_a_result_comes_back_as_it_was(result):
    Store("f").put({b"key": result})
    assert repr(Store("f").get([b"key", b"other"])) == repr({b"key": result})


def test_a_batch_with_an_object_is_refused_whole():
    with pytest.raises(TypeError, match="a set is not plain data"):
        Store("f").put({b"a": 1, b"b": [set()]})
    assert Store("f").get([b"a"]) == {}


def test_names_keep_results_apart():
    keys = [cell_digest(n) for n in range(1_200)]
    for version in (1, 2):
        Store("f", version).put(dict.fromkeys(keys, version))
    assert Store("f", 1).get(keys) == dict.fromkeys(keys, 1)
    assert Store("f", 2).get(keys) == dict.fromkeys(keys, 2)


def test_the_file_is_its_owners_and_holds_no_name_or_cell(folder):
    Store("secret name").put({cell_digest("secret cell"): 1})
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    assert b"secret" not in store_path().read_bytes()


def test_turned_off_it_lasts_for_the_process(tmp_path, monkeypatch):
    monkeypatch.setenv("WARM_CACHE", "OFF")
    monkeypatch.chdir(tmp_path)
    Store(tmp_path).put({b"key": 1})
    assert Store(tmp_path).get([b"key"]) == {b"key": 1}
    assert store_path() is None and not list(tmp_path.iterdir())


def test_a_full_store_drops_the_oldest_of_the_unpaid_results(monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 200_000)
    Store("paid").put({b"key": 1})
    vectors, keys = Store("vectors", is_paid=False), [cell_digest(n) for n in range(400)]
    for start in range(0, 400, 20):
        vectors.put(dict.fromkeys(keys[start : start + 20], np.zeros(200)))
    assert store_path().stat().st_size < 260_000
    assert list(vectors.get([keys[0], keys[-1]])) == [keys[-1]]
    assert Store("paid").get([b"key"]) == {b"key": 1}


def test_a_damaged_file_stops_only_what_is_paid_for(folder):
    folder.mkdir()
    store_path().write_text("not a database, " * 100)
    with pytest.raises(WarmError, match=r"results\.sqlite.*delete it.*WARM_CACHE"):
        Store("paid").get([b"key"])
    with pytest.warns(WarmWarning, match="WARM_CACHE"):
        Store(folder, is_paid=False).put({b"key": 1})
        assert Store(folder, is_paid=False).get([b"key"]) == {b"key": 1}


def _write(writer):
    for n in range(10):
        Store("shared").put({cell_digest((writer, n)): n})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_and_forks_write_at_once():
    children = [multiprocessing.get_context("fork").Process(target=_write, args=[n]) for n in (2, 3)]
    with ThreadPoolExecutor() as pool:
        written = pool.map(_write, (0, 1))
        for child in children:
            child.start()
        list(written)
    for child in children:
        child.join(60)
    assert len(Store("shared").get(cell_digest((writer, n)) for writer in range(4) for n in range(10))) == 40


@pytest.mark.parametrize("kind", [str, lambda path: path], ids=["text", "path"])
def test_the_digest_of_a_path_follows_what_its_file_holds(tmp_path, kind):
    path, digests = tmp_path / "photo.png", []
    for content in ("a", "b", "a"):
        path.write_text(content)
        digests.append(cell_digest(kind(path)))
    assert digests[0] == digests[2] != digests[1]

"""A real cluster of worker processes on loopback, and Snorkel's own Dask and Spark appliers."""

import os
import shutil
import signal
import sys
import time

import dask
import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster
from snorkel.labeling.apply.dask import DaskLFApplier, PandasParallelLFApplier

from tests.model.clinic import (
    FEATURES,
    assert_same_model,
    fitted,
    interview,
    network_rule,
    patients,
    rules,
    score_rule,
    write_parquet,
)
from warm_snorkel import WarmError, WARMLabelModel

# A worker keeps 2 MB of results in memory, and the pool is several times that.
SPILLING = {"distributed.worker.memory.target": 0.0005, "distributed.worker.memory.spill": False}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        dask.config.set(SPILLING),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="4GB",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("spilled")),
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture
def refined(df, gold):
    return interview(fitted(df, lfs=[*rules(), score_rule(), network_rule()]), gold)


def kill(client, addresses):
    for pid in client.run(os.getpid, workers=addresses).values():
        os.kill(pid, signal.SIGKILL)
    while set(addresses) & set(client.nthreads()):
        time.sleep(0.05)


def test_a_spilled_pool_agrees_with_pandas_though_a_worker_is_killed(client, tmp_path):
    df, gold = patients(60_000)
    frame, lfs = dd.read_parquet(write_parquet(df, tmp_path, 8)), [*rules(), score_rule()]
    ours = interview(fitted(frame, lfs=lfs, features=FEATURES), gold, 2)
    assert sum(client.run(lambda dask_worker: len(dask_worker.data.slow)).values()) >= 8
    held = client.has_what()
    kill(client, [max(held, key=lambda worker: len(held[worker]))])
    theirs = interview(fitted(df, lfs=lfs, features=FEATURES), gold, 4)
    assert_same_model(interview(ours, gold, 2), theirs, frame, df)


def test_files_that_change_before_a_worker_is_lost_are_noticed(client, df, gold, tmp_path):
    model = interview(fitted(dd.read_parquet(write_parquet(df, tmp_path, 4))), gold, 2)
    write_parquet(df[::-1], tmp_path, 4)
    kill(client, list(client.has_what()))  # a survivor could still hold the rows as they were
    with pytest.raises(WarmError, match="no longer has the same rows"):
        model.labels().compute()
    model.fit(dd.read_parquet(write_parquet(df, tmp_path, 4)))
    assert len(interview(model, gold, 1).answers) == 3


def test_answers_outlive_the_client(cluster, tmp_path):
    df, gold = patients(90_000)
    with Client(cluster):
        model = interview(fitted(dd.from_pandas(df, npartitions=3)), gold, 2)
        model.save(tmp_path / "model.json")
        for row in range(10):
            model.explain(row)
    model.fit(df)
    loaded = WARMLabelModel(lfs=rules())
    loaded.load(tmp_path / "model.json")
    assert len(model.answers) == 2 and (loaded.predict(df) == model.predict(df)).all()


def test_refined_rules_run_under_snorkels_dask_appliers(client, df, refined):
    votes = DaskLFApplier(refined.lfs).apply(dd.from_pandas(df, npartitions=3), scheduler=client)
    assert (votes == refined.votes()).all()
    assert (PandasParallelLFApplier(refined.lfs).apply(df, scheduler=client) == refined.votes()).all()


@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_refined_rules_run_under_snorkels_spark_applier(df, refined, monkeypatch, tmp_path):
    from pyspark import Row, SparkConf, SparkContext
    from snorkel.labeling.apply.spark import SparkLFApplier

    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": str(tmp_path),
    }
    with SparkContext("local[1]", conf=SparkConf().setAll(list(settings.items()))) as spark:
        rows = spark.parallelize([Row(**record) for record in df.to_dict("records")], 2)
        assert (SparkLFApplier(refined.lfs).apply(rows) == refined.votes()).all()

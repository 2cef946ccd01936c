"""A rule gives the same votes on dates, times and durations, whichever format they were saved in."""

import datetime
import pickle

import openpyxl
import pandas as pd
import pytest
from snorkel.labeling import PandasLFApplier

from warm_snorkel.files import load_rules, read_table
from warm_snorkel.rules import ParameterSet, trace_rules
from warm_snorkel.utils.times import as_times

TABLE = pd.DataFrame(
    {
        "day": pd.to_datetime(["2023-12-30", "2024-01-31", "2024-03-15"]),
        "end": pd.to_datetime(["2023-12-31 08:00", None, "2024-03-25 17:30"]),
        "clock": [datetime.time(8, 30), datetime.time(9), datetime.time(17, 45, 10)],
        "stay": pd.to_timedelta(["00:45:00", "02:00:00", "36:15:00"]),
    }
)
RULES = """
from datetime import date, datetime, time, timedelta
import pandas as pd
from warm_snorkel import SoftLabelingFunction
lfs = [SoftLabelingFunction("rule", lambda x, t: 1 if {} else 0, params={{"t": 3}})]
"""


@pytest.fixture(scope="module", params=["csv", "us.csv", "xlsx", "jsonl", "parquet"])
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("times") / f"t.{request.param}"
    if request.param == "csv":
        TABLE.to_csv(path, index=False)
    elif request.param == "us.csv":
        path.write_text(
            "day,end,clock,stay\n12/30/2023,12/31/2023 8:00 AM,8:30 AM,0:45:00\n"
            "1/31/2024,n/a,9:00 AM,2:00:00\n3/15/2024,3/25/2024 5:30 PM,5:45:10 PM,36:15:00\n"
        )
    elif request.param == "xlsx":
        book = openpyxl.Workbook()
        for row in [TABLE.columns, *TABLE.astype(object).where(TABLE.notna(), None).to_numpy()]:
            book.active.append(list(row))
        book.save(path)
    elif request.param == "jsonl":
        TABLE.astype({"day": str}).to_json(path, orient="records", lines=True, date_format="iso")
    else:
        TABLE.to_parquet(path)
    return path


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("(x.end - x.day).days > t", [0, 0, 1]),
        ("x.end > x.day + timedelta(days=t)", [0, 0, 1]),
        ("x.day + timedelta(days=t) < x.end", [0, 0, 1]),
        ("x.end.hour > 3 * t", [0, 0, 1]),
        ("x.day.weekday() > t", [1, 0, 1]),
        ("x.day >= pd.Timestamp('2024-01-31')", [0, 1, 1]),
        ("x.day >= date(2024, 1, 31)", [0, 1, 1]),
        ("datetime(2024, 1, 31) > x.day", [1, 0, 0]),
        ("pd.isna(x.end)", [0, 1, 0]),
        ("x.day >= '2024-01-31'", [0, 1, 1]),
        ("x.day <= '2024-01-31'", [1, 1, 0]),
        ("x.day == '2024-01-31'", [0, 1, 0]),
        ("x.day in {'2024-01-31'}", [0, 1, 0]),
        ("x.end > '2024'", [0, 0, 1]),
        ("x.end >= '2024-03-25 17:30'", [0, 0, 1]),
        ("x.day.startswith('2024')", [0, 1, 1]),
        ("x.day[:4] == '2023'", [1, 0, 0]),
        ("int(x.day[5:7]) > t", [1, 0, 0]),
        ("date.fromisoformat(x.day).month > t", [1, 0, 0]),
        ("datetime.strptime(x.day, '%Y-%m-%d').month > t", [1, 0, 0]),
        ("(pd.to_datetime(x.end) - pd.Timestamp(x.day)).days > t", [0, 0, 1]),
        ("x.clock.hour >= 3 * t", [0, 1, 1]),
        ("x.clock >= time(9)", [0, 1, 1]),
        ("x.clock > '09:00'", [0, 0, 1]),
        ("x.stay > timedelta(hours=t)", [0, 0, 1]),
        ("x.stay.total_seconds() > 1000 * t", [0, 1, 1]),
        ("x.stay / timedelta(hours=1) > t", [0, 0, 1]),
        ("x.day + x.stay > x.day + timedelta(days=1)", [0, 0, 1]),
    ],
)
def test_a_rule_votes_alike_from_every_source(path, tmp_path, test, expected):
    (tmp_path / "rules.py").write_text(RULES.format(test))
    rules = load_rules(tmp_path / "rules.py")
    table = pickle.loads(pickle.dumps(read_table(path, rules=rules)))
    assert PandasLFApplier(rules.lfs).apply(table, progress_bar=False)[:, 0].tolist() == expected
    parameters = ParameterSet(rules.lfs)
    assert trace_rules(parameters, table)[0].votes(parameters.initial).tolist() == expected


def test_features_get_the_same_times_from_every_source(path):
    table = read_table(path)
    for name in ("day", "end", "stay"):
        assert as_times(table[name]).tolist() == TABLE[name].tolist()
    assert as_times(table["clock"]).dt.total_seconds().tolist() == [30600, 32400, 63910]


def test_stored_days_compare_with_a_timestamp(tmp_path):
    TABLE.assign(day=TABLE["day"].dt.date).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "rules.py").write_text(RULES.format("x.day > pd.Timestamp('2024-01-01')"))
    rules = load_rules(tmp_path / "rules.py")
    assert read_table(tmp_path / "t.parquet", rules=rules).apply(rules.lfs[0], axis=1).tolist() == [0, 1, 1]

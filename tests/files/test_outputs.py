import openpyxl
import pandas as pd
import pytest

from warm_snorkel import WarmError
from warm_snorkel.files import read_table, write_labels
from warm_snorkel.files.overwriting import check_writable

LABELS = pd.DataFrame(
    {"label": [1, -1], "p_0": [0.25, 0.5], "p_1": [0.75, 0.5], "source": ["model", "no evidence"]},
    index=["007", "=1+1"],
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "xlsx", "parquet", "jsonl", "json"])
def test_labels_are_written_in_the_format_of_their_name(tmp_path, suffix):
    write_labels(LABELS, tmp_path / f"labels.{suffix}", classes=["well", "ill"], id_name="patient")
    written = read_table(tmp_path / f"labels.{suffix}", id_column="patient")
    assert list(written) == ["patient", "label", "p_well", "p_ill", "source"]
    assert written.iloc[0].tolist() == ["007", "ill", 0.25, 0.75, "model"]
    assert pd.isna(written["label"].iloc[1])
    assert len(list(tmp_path.iterdir())) == 1


def test_without_names_labels_are_ids(tmp_path):
    write_labels(LABELS, tmp_path / "labels.csv", classes=None, id_name="id")
    assert pd.read_csv(tmp_path / "labels.csv")["label"].tolist() == [1, -1]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    for name in ("labels.csv", "labels.xlsx"):
        write_labels(LABELS, tmp_path / name, classes=["-ve", "+ve"], id_name="@id")
    lines = (tmp_path / "labels.csv").read_text().splitlines()
    assert [line.split(",")[:2] for line in lines] == [["'@id", "label"], ["007", "'+ve"], ["'=1+1", ""]]
    cell = openpyxl.load_workbook(tmp_path / "labels.xlsx").active["A3"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_ids_with_separators_quotes_and_line_breaks_come_back(tmp_path, suffix):
    ids = ['a,"b"\tc', "two\nlines"]
    write_labels(
        LABELS.set_axis(ids), tmp_path / f"o.{suffix}", classes=["well, mostly", "ill"], id_name="id"
    )
    written = pd.read_csv(tmp_path / f"o.{suffix}", sep="," if suffix == "csv" else "\t")
    assert (written["id"].tolist(), written["p_well, mostly"].tolist()) == (ids, [0.25, 0.5])


def test_an_output_never_replaces_an_input(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("age\n63\n")
    (tmp_path / "soft.csv").symlink_to(table)
    (tmp_path / "hard.csv").hardlink_to(table)
    for output in ("table.csv", "soft.csv", "hard.csv", f"../{tmp_path.name}/table.csv"):
        with pytest.raises(WarmError, match="would overwrite an input"):
            check_writable([tmp_path / output], [None, table])


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [(["a.csv", "a.csv"], "another output"), (["nowhere/a.csv"], "does not exist"), (["."], "is a folder")],
)
def test_outputs_that_cannot_be_written_are_refused_early(tmp_path, outputs, cause):
    with pytest.raises(WarmError, match=cause):
        check_writable([tmp_path / name for name in outputs], [])

import gzip
import json
import sys
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from warm_snorkel import WarmError, WarmWarning
from warm_snorkel.files import RulesFile, load_rules, read_table
from warm_snorkel.files.rules_source import RuleSource

pytestmark = pytest.mark.filterwarnings("error::warm_snorkel.WarmWarning")

CLEAN = """\
id,age,chol,dip,sex,visit,smokes
007,63,1233,2.3,male,2024-01-15,true
012,41,204,1.45,female,2024-02-03,false
120,56,,-0.8,None,2024-03-21,true
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "012", "120"],
        "age": [63, 41, 56],
        "chol": [1233, 204, np.nan],
        "dip": [2.3, 1.45, -0.8],
        "sex": ["male", "female", "None"],
        "visit": pd.Series(["2024-01-15", "2024-02-03", "2024-03-21"], dtype=object),
        "smokes": [True, False, True],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(*dates):
    text = CLEAN
    for old, new in zip(EXPECTED["visit"], dates, strict=True):
        text = text.replace(old, new)
    return text


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted after a space": CLEAN.replace(",male", ', "male"'),
    "gap as a german error": EUROPEAN.replace("56;;", "56;#WERT!;"),
    "gap as a russian error": EUROPEAN.replace("56;;", "56;#ДЕЛ/0!;"),
    "german flags": EUROPEAN.replace("true", "WAHR").replace("false", "FALSCH"),
    "spanish flags": EUROPEAN.replace("true", "VERDADERO").replace("false", "FALSO"),
    "turkish flags": EUROPEAN.replace("true", "DOĞRU").replace("false", "YANLIŞ"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "thousands points": EUROPEAN.replace("1233", "1.233"),
    "thousands spaces": EUROPEAN.replace("1233", "1\xa0233"),
    "thousands commas": CLEAN.replace("1233", '"1,233"'),
    "title": "Ward 3, January\n\n" + CLEAN,
    "padded title": "Ward 3;;;;;;\n;;;;;;\n" + EUROPEAN,
    "export details": "Exported,2024-05-01\nRows,3\n\n" + CLEAN,
    "group names": ",body,,,,clinic,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n012", "\n\n,,,,,,\n   \n012") + ",,,,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "repeated header": CLEAN.replace("\n012", f"\n{CLEAN.splitlines()[0]}\n012"),
    "gap as n/a": CLEAN.replace("56,,", "56,n/a,"),
    "gap as an error": CLEAN.replace("56,,", "56,#DIV/0!,"),
    "typographic minus": CLEAN.replace("-0.8", "\u22120.8"),
    "capital flags": CLEAN.replace("true", "TRUE"),
    "day first": dated("15/01/2024", "03/02/2024", "21/03/2024"),
    "month first": dated("1/15/24", "2/3/24", "3/21/24"),
    "dotted dates": dated("15.01.2024", "03.02.2024", "21.03.2024"),
    "month names": dated("15 Jan 2024", "3 Feb 2024", "21 Mar 2024"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / name, **options)

    return read


def rules_reading(*words, text_columns=()):
    return RulesFile(Path("rules.py"), [], None, list(text_columns), [RuleSource(frozenset(words))])


def rules_with(folder, *tests, top=""):
    lfs = ", ".join(f"LF('rule{at}', lambda x: 1 if {test} else 0)" for at, test in enumerate(tests))
    imports = "import json, pandas as pd\nfrom datetime import date, datetime"
    (folder / "rules.py").write_text(
        f"{imports}\nfrom snorkel.labeling import LabelingFunction as LF\n{top}\nlfs = [{lfs}]\n"
    )
    return load_rules(folder / "rules.py")


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(read, saved):
    assert_frame_equal(read(SAVED[saved]), EXPECTED)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        (
            "t.XLSX",
            lambda path: EXPECTED.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl"),
        ),
        ("t.xlsx", lambda path: EXPECTED.astype({"visit": "datetime64[s]"}).to_excel(path, index=False)),
        ("t.parquet", lambda path: EXPECTED.to_parquet(path)),
        ("t.parquet", lambda path: EXPECTED.set_index("id").to_parquet(path)),
        ("t.parquet", lambda path: EXPECTED.convert_dtypes().to_parquet(path)),
        ("t.parquet", lambda path: EXPECTED.convert_dtypes(dtype_backend="pyarrow").to_parquet(path)),
        ("t.jsonl", lambda path: EXPECTED.to_json(path, orient="records", lines=True)),
        ("t.json", lambda path: EXPECTED.to_json(path, orient="records", indent=2)),
        ("t.csv.gz", lambda path: path.write_bytes(gzip.compress(CLEAN.encode()))),
    ],
)
def test_every_format_gives_the_same_table(tmp_path, name, write):
    write(tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name), EXPECTED)


def test_the_id_column_is_text_and_the_index(read):
    table = read("Patient,age\n1,63\n20,41\n", id_column="patient")
    assert table.index.tolist() == table["Patient"].tolist() == ["1", "20"]


def test_ids_that_look_like_fractions_keep_their_spelling(read):
    assert read("ID,age\n3.1,63\n3.10,41\n")["ID"].tolist() == ["3.1", "3.10"]


def test_long_ids_keep_their_last_digits(read):
    assert read("n,age\n90071992547409931,63\n,41\n")["n"][0] == "90071992547409931"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("1.45", "about 1.45"), "line 3: column 'dip' holds 'about 1.45'.*text_columns"),
        (CLEAN.replace("1.45", '"1,45"'), "line 3: column 'dip' holds '1,45'.*decimal point"),
        ("id;dose\n1;1.250\n2;2.500\n", "line 2: column 'dose'.*1.25 or 1250"),
        ('id,dose\n1,"1,250"\n2,30\n', "line 2: column 'dose'.*1.25 or 1250"),
        ("id,fat\n1,12%\n2,30%\n", "'12%', a number with a unit"),
        ("id,dose\n1,12 mg\n2,30 mg\n", "'12 mg', a number with a unit"),
        ("id,age\n-,years\n1,63\n2,41\n", "line 2: column 'age' holds 'years'"),
        (dated("01/02/2024", "03/02/2024", "04/03/2024"), "line 2: column 'visit'.*day or the month"),
        (dated("15/01/2024", "16/01/2024", "01/17/2024"), "line 4: column 'visit'.*not a date like"),
        (CLEAN.replace("female,", ""), "line 3 has 6 cells, but the header has 7"),
        (CLEAN.replace("female", "female,pregnant"), "line 3 has 8 cells, but the header has 7"),
        ("name,note\nann,fine\nbo,well, mostly\n", "line 3 has 3 cells, but the header has 2"),
        (CLEAN.replace("female", '"female'), "line 3: a quotation mark"),
        ('id\tnote\n1\t"so it\n2\tfine\n3\tgrew 5"\n4\tbad\n', "line 2: a quotation mark joins.*line 4"),
        (CLEAN.replace("chol", "age"), "more than one column named 'age'"),
        (CLEAN.encode("utf-16")[:-1], "not valid utf-16"),
        ("row,label\n1,yes\n2,no\n12 yes\n", "line 4 has 1 cells"),
        ("n,v\n1,[0.1 0.2 ... 0.9]\n", "line 2: column 'v'.*cut short"),
        ("63,233\n41,204\n", "no header"),
        ("id,age\n", "no rows below its header"),
        ("", "no rows"),
    ],
)
def test_an_unclear_file_gets_a_message_that_names_the_cause(read, text, cause):
    with pytest.raises(WarmError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("012", "007"), "line 3: the id '007' is repeated from .*line 2"),
        (CLEAN.replace("012", ""), "line 3: the id column 'id' is empty"),
        (CLEAN.replace("id,", "ids,"), "no column 'id'.*Did you mean 'ids'"),
    ],
)
def test_ids_must_name_one_row_each(read, text, cause):
    with pytest.raises(WarmError, match=cause):
        read(text, id_column="id")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.xlsx", CLEAN, "not a workbook"),
        ("t.parquet", CLEAN, "not a Parquet file"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2 is not JSON"),
        ("t.jsonl", '{"a": 1}\n3\n', "row 2 is not an object"),
        ("t.jsonl", '{"a": "cut \\ud83d"}\n', "ud83d', half of a character"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged"),
        ("t.docx", CLEAN, "Cannot tell the format"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(read, name, text, cause):
    with pytest.raises(WarmError, match=cause):
        read(text, name)


def test_a_missing_package_gives_the_install_command(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(WarmError, match=r"pip install 'warm-snorkel\[files\]'"):
        read(CLEAN, "t.xlsx")


def test_an_unclear_column_stops_the_reading_only_when_it_is_in_use(read):
    dirty = CLEAN.replace("1.45", "<2")
    for features in (None, "all"):
        with pytest.warns(WarmWarning, match="column 'dip' holds '<2'"):
            assert read(dirty, rules=rules_reading("age"), features=features)["dip"][1] == "<2"
    for rules, features in [(["dip"], None), (["age"], "dip")]:
        with pytest.raises(WarmError, match="column 'dip'"):
            read(dirty, rules=rules_reading(*rules), features=features)
    assert read(dirty, rules=rules_reading("dip", text_columns=["dip"]))["dip"].tolist() == [
        "2.3",
        "<2",
        "-0.8",
    ]


def test_columns_take_the_letter_case_of_the_rules(read):
    assert list(read("AGE,Chol\n63,233\n", rules=rules_reading("age"))) == ["age", "Chol"]
    assert list(read("T,t\n63,233\n", rules=rules_reading("t"))) == ["T", "t"]


def test_diagnosis_codes_are_text(read):
    codes = ["250.83", "V57", "428", "E909", "V45", "414", "401", "38"]
    with pytest.warns(WarmWarning, match="'code' is read as text"):
        assert read("code\n" + "\n".join(codes))["code"].tolist() == codes


@pytest.mark.parametrize(
    "cells", [["<5", "<5", "<5", "12", "<5"], ["12 mg", "3 g", "40 mg"], ["12", "9", *["not done"] * 40]]
)
def test_text_that_resembles_numbers_is_pointed_out(read, cells):
    with pytest.warns(WarmWarning, match="'dose' is read as text"):
        assert read("dose\n" + "\n".join(cells))["dose"].tolist() == cells


def test_padded_categories_are_not_read_as_text_in_silence(read):
    with pytest.warns(WarmWarning, match="'month' is read as text"):
        assert read("month,n\n01,1\n01,2\n12,3\n")["month"].tolist() == ["01", "01", "12"]


def test_two_spellings_of_a_category_are_pointed_out_and_kept(read):
    with pytest.warns(WarmWarning, match="'Aa', 'AA'"):
        assert read("gene,n\nAa,1\nAA,2\n")["gene"].tolist() == ["Aa", "AA"]


@pytest.mark.parametrize(
    "row",
    [
        "Total,160,1437,2.95,,,",
        "Sum,160,1437,2.95,,,",
        "Average,53.3,719,1.0,,,",
        ",160,1437,2.95,,,",
        ",160,,,,,",
    ],
)
def test_a_totals_row_is_left_out(read, row):
    with pytest.warns(WarmWarning, match="line 5 is left out"):
        assert_frame_equal(read(f"{CLEAN}{row}\n"), EXPECTED)


@pytest.mark.parametrize(
    "text", ["grade,age\ngood,63\npoor,41\naverage,70\n", "word\none\ntwo\nsum\n", "word\none\nword\ntwo\n"]
)
def test_a_value_that_sounds_like_a_total_or_the_header_is_kept(read, text):
    assert len(read(text)) == 3


@pytest.mark.parametrize("values", [(1, 2, 3), (0, 1, 0, 0, 1), (2, -1, -1, 0), (0, 0, 0, 0)])
def test_a_last_row_that_is_a_sum_by_chance_is_kept(read, values):
    assert read("a,b\n" + "".join(f"{value},{value}\n" for value in values))["a"].tolist() == list(values)


def test_numbers_stored_as_text_in_parquet_are_pointed_out(tmp_path):
    pd.DataFrame({"stage": ["4", "2", None]}).to_parquet(path := tmp_path / "t.parquet")
    with pytest.warns(WarmWarning, match="'stage' is stored as text"):
        read_table(path, rules=rules_reading("stage"))
    assert read_table(path, rules=rules_reading("stage", text_columns=["stage"]))["stage"][0] == "4"


def test_times_of_day_are_kept(read):
    table = read("n,seen\n1,1/15/2024 12:05 AM\n2,1/16/2024 3:30:09 PM\n")
    assert table["seen"].tolist() == ["2024-01-15T00:05:00", "2024-01-16T15:30:09"]


@pytest.mark.parametrize("note", ["list:\n\tone\n\ttwo", "a\tb\nc"])
def test_a_quoted_value_in_tsv_may_hold_tabs_and_line_breaks(read, note):
    assert read(f'id\tnote\n1\t"{note}"\n2\tfine\n3\tbad\n')["note"].tolist() == [note, "fine", "bad"]


def test_a_single_column_of_text_is_not_split(read):
    notes = ["good", "so; so", "a|b", "c; d", "fine", "bad", "ok", "poor"]
    assert read("note\n" + "\n".join(notes))["note"].tolist() == notes


def test_the_first_sheet_with_a_table_is_read_and_the_others_are_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["From ward 3"]}).to_excel(book, sheet_name="Cover", index=False)
        EXPECTED.to_excel(book, sheet_name="January", index=False)
        EXPECTED.head(2).to_excel(book, sheet_name="February", index=False)
    with pytest.warns(WarmWarning, match="'January', not 'February'"):
        assert_frame_equal(read_table(tmp_path / "t.xlsx"), EXPECTED)


def test_numbers_stored_as_text_in_a_workbook(tmp_path):
    path = tmp_path / "t.xlsx"
    pd.DataFrame({"dip": ["2,3", "1,45"], "chol": ["1.233", "204"]}).to_excel(path, index=False)
    assert read_table(path).to_dict("list") == {"dip": [2.3, 1.45], "chol": [1233, 204]}
    pd.DataFrame({"dip": ["2,3", "1,45"], "dose": [1.233, 204]}).to_excel(path, index=False)
    assert read_table(path)["dose"].tolist() == [1.233, 204]


def test_parquet_decimals_are_numbers(tmp_path):
    pd.DataFrame({"dose": [Decimal("1.25"), None]}).to_parquet(tmp_path / "t.parquet")
    assert_frame_equal(read_table(tmp_path / "t.parquet"), pd.DataFrame({"dose": [1.25, np.nan]}))


def test_json_may_quote_numbers_omit_keys_and_nest(read):
    table = read('{"age": "63", "tags": ["a"]}\n\n{"age": 41.5}\n', "t.jsonl")
    assert table["age"].tolist() == [63, 41.5]
    assert table["tags"].tolist() == [["a"], None]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    rows=st.lists(
        st.tuples(
            st.integers(-(10**9), 10**9),
            st.floats(-1e12, 1e12),
            # With both tabs and line breaks, a value could pass for several rows of a TSV file.
            (st.text('ab ,;"\t|', max_size=8) | st.text('ab ,;"|\n', max_size=8)).map("x{}y".format),
        ),
        min_size=1,
        max_size=8,
    ),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    title=st.sampled_from(["", "Export\n\n", "Ward 3, May\n"]),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, rows, dialect, title):
    warnings.filterwarnings("ignore", ".*holds both")  # as a mark, it would lose to the module's own
    # Enough plain rows that the text of one value cannot outvote the real separator.
    table = pd.DataFrame([*rows, (1, 0.5, "z"), *[(2, np.nan, "z")] * 20], columns=["count", "level", "note"])
    path = tmp_path_factory.mktemp("tables") / "t.csv"
    path.write_text(title + table.to_csv(index=False, sep=dialect[0], decimal=dialect[1]))
    assert_frame_equal(read_table(path), table, check_exact=True)


@pytest.mark.parametrize("rare", ["1.250,5", "1 250,5", "1250,5"])
def test_a_spelling_that_occurs_once_in_a_long_column_is_read_right(read, rare):
    cells = ["12", rare, "?", *["12", "NA", "7"] * 1000]
    table = read("n;dose\n" + "".join(f"1;{cell}\n" for cell in cells))
    np.testing.assert_array_equal(table["dose"][:6], [12, 1250.5, np.nan, 12, np.nan, 7])


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp1252", "Genève Orléans"),
        ("cp1250", "Plzeň Győr"),
        ("cp1250", "Kočevje"),
        ("cp1251", "да"),
        ("cp1253", "Αθήνα"),
        ("cp1254", "Muş"),
        ("cp1257", "Rīga"),
        ("mac_roman", "Köln España"),
        ("cp850", "Köln"),
        ("shift_jis", "男 東京"),
        ("iso2022_jp", "東京"),
        ("gbk", "北京"),
        ("big5", "台北"),
        ("utf-16-le", "Bonn"),
    ],
)
def test_an_encoding_that_the_file_does_not_show_must_be_stated(read, encoding, towns):
    saved = ("town;n\r\n" + "".join(f"{town};1\r\n" for town in towns.split())).encode(encoding)
    with pytest.raises(WarmError, match=r"line [12] is not UTF-8.*--encoding"):
        read(saved)
    assert read(saved, encoding=encoding)["town"].tolist() == towns.split()


def test_western_text_that_no_other_code_page_could_mean_is_read(read):
    cells = ["Größe", "Ärzte", "café", "Orléans", "bei 5 °C", "nur 9€"]
    assert read("\n".join(["word", *cells]).encode("cp1252"))["word"].tolist() == cells


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1251"])
def test_the_encoding_in_the_settings_spares_unicode_files(read, tmp_path, saved_as):
    rules = rules_with(tmp_path, "x.town", top="settings = {'encoding': 'cp1251'}")
    assert read("town,n\nОмск,1\n".encode(saved_as), rules=rules)["town"][0] == "Омск"  # noqa: RUF001


@pytest.mark.parametrize(("encoding", "cause"), [("klingon", "is unknown"), ("ascii", "another --encoding")])
def test_an_encoding_that_does_not_fit_is_named(read, encoding, cause):
    with pytest.raises(WarmError, match=cause):
        read("town,n\nGenève,1\n".encode("cp1252"), encoding=encoding)


def test_a_lone_accent_far_down_is_read(read):
    assert read("town,n\n" + "Bonn,1\n" * 40_000 + "Köln,2\n")["town"].iloc[-1] == "Köln"


def test_a_translated_boolean_that_a_rule_compares_as_text_stays_text(read):
    table = read("n;ok\n1;WAHR\n2;FALSCH\n", rules=rules_reading("ok", "WAHR"))
    assert table["ok"].tolist() == ["WAHR", "FALSCH"]


def test_an_error_cell_among_text_is_missing(read):
    assert read("n,tag\n1,#WOW!\n2,#NV\n3,#N/A\n")["tag"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize("quote", ["", '"'])
def test_lines_are_counted_past_empty_lines_and_breaks_in_values(read, quote):
    text = f'Title\n\nn,note\n1,"a\nb"\n\n2,c{quote}\n3,d\nx y,e\n4,f\n'
    with pytest.raises(WarmError, match="line 9: column 'n'"):
        read(text)


SCHOOLS = "region,pupils,staff\nNorth,120,9\nSouth East,340,21\nWest,95,7\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Footnote: some pupils are counted twice.,,\n",
        "Source: ONS\n",
        "\nSource: ONS, Ofsted, DfE, 2024\nCrown copyright\n",
        "Source:,ONS,\n",
        ",,\n* provisional,,\n(1) rounded,,\n",
        "\nFigures are rounded to the nearest five,,\n",
        ",Counted in May,\n",
        "Total,555,37\n\nQuelle: Destatis,,\n",
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_notes_under_a_table_are_left_out(read, tmp_path, footer, name):
    rows = [dict(enumerate(line.split(","))) for line in (SCHOOLS + footer.replace(", ", " ")).splitlines()]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    (tmp_path / "t.csv").write_text(SCHOOLS + footer)
    with pytest.warns(WarmWarning, match="left out"):
        assert_frame_equal(read_table(tmp_path / name), read(SCHOOLS, "clean.csv"))


@pytest.mark.parametrize(
    "text",
    [
        SCHOOLS + "Isle of Man,,\n",
        SCHOOLS + ",12,\n",
        "text,gold\nit was long and rather dull,0\nfine,1\nok,1\nI would see it again and again.,\n",
        "text\ngood\nbad\nfine\nthe best that I ever saw\n",
    ],
)
def test_a_last_row_with_one_value_is_kept(read, text):
    assert len(read(text)) == 4


def test_a_short_row_inside_the_table_is_no_note(read):
    with pytest.raises(WarmError, match="line 5 has 1 cells"):
        read(SCHOOLS + "Note: estimates\nEast,,4\n")


@pytest.mark.parametrize("name", ["t.csv", "numpy.csv", "t.parquet"])
def test_vectors_are_arrays(tmp_path, name):
    vectors = [[0.5, -1e-05, 3.0], None, [1.0, 2.0, 0.25]]
    table = pd.DataFrame({"n": [1, 2, 3], "v": vectors})
    table.to_csv(tmp_path / "t.csv", index=False)
    table.assign(v=[v and np.array(v) for v in vectors]).to_csv(tmp_path / "numpy.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    assert [v if v is None else v.tolist() for v in read_table(tmp_path / name)["v"]] == vectors


@pytest.mark.parametrize("word", ["loads()", "[]", "[1, 2]"])
def test_vectors_that_a_rule_handles_as_text_stay_text(read, word):
    assert read('n,v\n1,"[1, 2]"\n', rules=rules_reading("v", word))["v"][0] == "[1, 2]"


def test_a_word_among_dates_is_pointed_out(read):
    with pytest.warns(WarmWarning, match="line 3: 'soon' is not a date"):
        assert read(dated("2024-01-15", "soon", "2024-03-21"))["visit"][1] == "soon"


def test_a_totals_row_in_json_is_left_out(read):
    with pytest.warns(WarmWarning, match="row 3 is left out"):
        table = read('[{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "Total", "n": 3}]', "t.json")
    assert table["n"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "values",
    [
        ["", " padded ", "a\xa0b", "#N/A", "NA", "e\u0301"],
        ["true", "false"],
        ["007", "012"],
        ["[1, 2]", "[3, 4]"],
        ["15/01/2024", "16/01/2024"],
        ["$4.50", "$12.00"],
        [[2, 4], [0, 1], None],
        [[0.5, 1], [], ["a"]],
        [{"a": 1}, {"a": [2]}],
        [2**60 + 1, 7],
        [1.0, 2.0],
        [42, "", "some words"],
    ],
)
@pytest.mark.parametrize("text_columns", [(), ("note",)])
def test_json_values_are_taken_as_they_are(read, values, text_columns):
    text = json.dumps([{"v": value, "note": " "} for value in values])
    table = read(text, "t.json", rules=rules_reading(text_columns=text_columns))
    assert repr(table["v"].tolist()) == repr(values)
    assert set(table["note"]) == {" "}


def test_gaps_in_json_are_missing_and_cost_no_digits(read):
    table = read(
        f'[{{"n": {2**60 + 1}, "age": 63, "s": "a"}}, {{"n": null, "age": "", "s": null}}]', "t.json"
    )
    assert table.iloc[0].tolist() == [2**60 + 1, 63, "a"]
    assert table.iloc[1].isna().all()


def test_whole_numbers_in_a_csv_vector_stay_whole(read):
    table = read('span,v\n"[2, 4]","[2, 4]"\n"[0, 1]","[0, 1.5]"\n')
    assert "abcde"[slice(*table["span"][0])] == "cd"
    assert table["v"][0].dtype == float


@pytest.mark.parametrize(
    "unrelated",
    ["x.zip == '2024'", "x.zip[:2] == '12:30'", "date(2024, 1, 1)", "json.loads(x.zip)", "x.zip == 'WAHR'"],
)
def test_no_type_depends_on_a_rule_about_another_column(read, tmp_path, unrelated):
    pd.DataFrame({"day": pd.to_datetime(["2024-01-31"]), "zip": ["a"]}).to_parquet(tmp_path / "t.parquet")
    rules = rules_with(tmp_path, "x.day > pd.Timestamp('2024-01-01')", "x.ok", "x.v.sum()", unrelated)
    assert read_table(tmp_path / "t.parquet", rules=rules)["day"].dtype.kind == "M"
    table = read("ok;v;zip\nWAHR;[1, 2];a\nFALSCH;[3, 4];b\n", rules=rules)
    assert table["ok"].tolist() == [True, False]
    assert table["v"][1].tolist() == [3, 4]


def test_a_rule_has_its_say_through_helpers_and_constants(read, tmp_path):
    top = "COLUMN, YES = 'ok', 'WAHR'\ndef first(text):\n    return json.loads(text)[0]"
    rules = rules_with(tmp_path, "x[COLUMN] == YES", "first(x.v)", top=top)
    assert read("ok;v\nWAHR;[1, 2]\nFALSCH;[3, 4]\n", rules=rules).iloc[0].tolist() == ["WAHR", "[1, 2]"]


DAYS = "day,n\n15/01/2024,1\nn/a,2\n03/02/2024,3\n"


@pytest.mark.parametrize(
    "test",
    [
        "datetime.strptime(x.day, '%d/%m/%Y').month > 1",
        "pd.to_datetime(x.day, format='%d/%m/%Y', errors='coerce').month > 1",
        "pd.to_datetime(x.day, dayfirst=True).month > 1",
        "x.day.split('/')[-1] == '2024'",
        "int(x.day[6:]) > int(x.day[3:5])",
        "x.day == '15/01/2024'",
    ],
)
def test_a_rule_that_expects_the_files_own_dates_is_told_of_text_columns(read, tmp_path, test):
    with pytest.raises(WarmError, match=r"'15/01/2024' as the date '2024-01-15'.*text_columns = \['day'\]"):
        read(DAYS, rules=rules_with(tmp_path, test))
    assert (
        read(DAYS, rules=rules_with(tmp_path, test, top="text_columns = ['day']"))["day"][0] == "15/01/2024"
    )


@pytest.mark.parametrize(
    "test", ["x.day.strftime('%d/%m/%Y')", "x.day.startswith('2024-01')", "x.day and x.gone"]
)
def test_other_rules_get_respelled_dates(read, tmp_path, test):
    assert read(DAYS, rules=rules_with(tmp_path, test, "'/' in str(x.n)"))["day"][0] == "2024-01-15"


def test_dates_stored_as_text_are_respelled_for_a_rule_that_compares_them(read, tmp_path):
    rules = rules_with(tmp_path, "x.day >= '2024-02-01'")
    table = read('[{"day": "15/01/2024"}, {"day": "03/02/2024"}]', "t.json", rules=rules)
    assert table.apply(rules.lfs[0], axis=1).tolist() == [0, 1]


@pytest.mark.parametrize(
    "row",
    [
        "Total,218,12",
        "Total,555,20",
        "Total,555,100%",
        "Figures are rounded to the nearest five,,",
        "*NSYNC,,",
        "\nNew York,,",
    ],
)
def test_a_last_row_that_may_be_no_row_stops_the_reading(read, row):
    with pytest.raises(WarmError, match=r"line [56].* may .*delete it.*move it up"):
        read(f"{SCHOOLS}{row}\n")


def test_sums_need_no_english_name(read):
    with pytest.warns(WarmWarning, match="line 5 is left out"):
        assert len(read(f"{SCHOOLS}Gesamt,555,37\n")) == 3


@pytest.mark.parametrize(
    "text",
    [
        "firm,land,n\nBP,UK,1\nEni,Italy,2\nOMV,Austria,4\nTotal,France,7\n",
        "name,n\na,1\nb,2\nc,4\nd,7\n",
        "a,b\n1,0\n1,0\n1,0\n3,0\n",
        "word\none\ntwo\nthree\ntotal\n",
        "text\nit was fine\nit was dull\nit was long\nSource: my own eyes\n",
        "text\ngood\nbad\nfine\n* never again\n",
        "text,gold\ngood,1\nbad,\nfine,1\nNote: too small,\n",
    ],
)
def test_a_last_row_is_kept_without_proof(read, text):
    assert len(read(text)) == 4


def test_a_heading_alone_does_not_make_a_note_of_a_sentence(read):
    with pytest.raises(WarmError, match="line 4: 'Note: too small for me' may be a note"):
        read("text,gold\nit fits me well,1\nit tore at once,0\nNote: too small for me,\n")


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formulas_that_were_never_calculated_are_named(tmp_path, engine):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine=engine) as book:
        pd.DataFrame({"Notes": ["From ward 3"]}).to_excel(book, sheet_name="Cover", index=False)
        pd.DataFrame({"kg": [70, 80], "bmi": ["=A2/3", "=A3/3"]}).to_excel(
            book, sheet_name="A&B", index=False
        )
    for options in ({"rules": rules_reading("bmi")}, {"features": "bmi"}, {"id_column": "bmi"}):
        with pytest.raises(WarmError, match="row 2: column 'bmi' holds formulas that were never calculated"):
            read_table(path, **{"rules": rules_reading("kg")} | options)
    with pytest.warns(WarmWarning, match="never calculated"):
        assert read_table(path, rules=rules_reading("kg"), features="all")["bmi"].isna().all()


def test_formulas_with_stored_results_are_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["kg", "excess"])
        for row, kg in enumerate([70, 80], 1):
            page.write(row, 0, kg)
            page.write_formula(row, 1, f"=A{row + 1}-70", value=kg - 70)
    assert read_table(tmp_path / "t.xlsx")["excess"].tolist() == [0, 10]


def test_a_note_is_found_under_rows_with_gaps(read):
    with pytest.warns(WarmWarning, match="line 4 and below is left out"):
        assert len(read("region,pupils,staff\nNorth,,9\nWest,95,\nSource: ONS\n")) == 2


def test_a_cell_that_spells_a_name_is_not_the_header_above_an_unnamed_index(tmp_path):
    (path := tmp_path / "rows.csv").write_text(",id,kind\n0,7,id\n1,8,other\n")
    assert read_table(path, id_column="id")["kind"].tolist() == ["id", "other"]

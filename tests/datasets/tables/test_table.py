import pandas as pd
import pytest

import repr_jax
from repr_jax.datasets.tables.table import read_table

ROWS = [
    (20 + i, 1000.5 + i, ("Köln", "New York")[i // 4], ("ill", "well")[i % 2]) for i in range(8)
]
DATAFRAME = pd.DataFrame(ROWS, columns=["age", "pay", "town", "class"])
CSV = DATAFRAME.to_csv(index=False)


def write_and_read(tmp_path, content, **data_overrides):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, repr_jax.get_config("table", tasks=[path], data=data_overrides).data)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace(",100", ',"1,00').replace(".5", '.5"'),
        DATAFRAME.to_csv(index=False, sep=";", decimal=","),
        DATAFRAME.to_csv(index=False, sep=";", decimal=",").replace(";100", ";1.00"),
        DATAFRAME.to_csv(index=False, sep=";", decimal=",", header=False),
        DATAFRAME.to_csv(index=False, decimal=","),
        DATAFRAME.to_csv(),
        DATAFRAME.set_axis(range(4), axis=1).to_csv(index=False),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "\n\nMy patients,,,\n" + CSV.replace("\n", "\n\n,,,\n"),
        CSV.replace("\n", ",\n"),
        CSV.replace("l\n", "l,\n"),
        CSV.replace("class\n", "class,\n"),
        "Clinic, floor 2\n" + CSV,
        "Clinic, floor 2, east\n\nExported on Monday\n" + CSV,
        "Age, pay, town, class, and more, by year\n" + CSV,
        "Clinic, floor 2\n" + DATAFRAME.to_csv(index=False, sep=";", decimal=","),
        DATAFRAME.to_csv(index_label=False),
        DATAFRAME.rename("patient {}".format).to_csv(index_label=False, sep="\t", quoting=2),
    ],
)
def test_csv_dialects(content, tmp_path):
    table = write_and_read(tmp_path, content)
    assert table.inputs.to_numpy().tolist() == [list(row[:3]) for row in ROWS]
    assert table.labels.tolist() == ["ill", "well"] * 4


def test_incomplete_rows_dropped_and_logged(tmp_path, capsys):
    table = write_and_read(tmp_path, CSV + "?,1,Köln,ill\n,2,Köln,ill\n3,3,Köln,\n")
    assert len(table.labels) == 8
    assert "dropped 3 of 11 rows for a missing value, 2 in 'age'" in capsys.readouterr().err


def test_column_selection(tmp_path):
    table = write_and_read(tmp_path, CSV.replace("ill", "?"), label="town", columns="pay,1")
    assert list(table.inputs) == ["pay", "age"] and list(table.labels[3:5]) == ["Köln", "New York"]
    assert list(write_and_read(tmp_path, CSV, ignore="age").inputs) == ["pay", "town"]


@pytest.mark.parametrize("labels", [["2.1", "2.10", "2.2"], ["007", "7", "7e0"], ["0.0", "1.0"]])
def test_labels_keep_their_spelling(labels, tmp_path):
    content = "x,y\n" + "".join(f"{index},{label}\n" for index, label in enumerate(labels * 2))
    assert write_and_read(tmp_path, content).labels.tolist() == labels * 2


@pytest.mark.parametrize("header", ["x,tags,y\n", "Visits; final\nx,tags,y\n", ""])
@pytest.mark.parametrize("tags", ["red;blue", "red|blue", "red\tblue"])
def test_other_separator_in_cells(header, tags, tmp_path):
    content = header + "".join(f"{index}.5,{tags},{'ab'[index % 2]}\n" for index in range(8))
    table = write_and_read(tmp_path, content)
    assert table.inputs.to_numpy().tolist() == [[index + 0.5, tags] for index in range(8)]


AMBIGUOUS_CSV = "x;y\n1,250;a\n950;b\n3,500;a\n7;b\n"


def test_explicit_decimal_mark(tmp_path):
    assert list(write_and_read(tmp_path, AMBIGUOUS_CSV, decimal=".").inputs.x) == [
        1250,
        950,
        3500,
        7,
    ]
    assert list(write_and_read(tmp_path, AMBIGUOUS_CSV, decimal=",").inputs.x) == [
        1.25,
        950,
        3.5,
        7,
    ]


@pytest.mark.parametrize(
    ("content", "data_overrides", "message"),
    [
        (AMBIGUOUS_CSV, {}, "'1,250' is ambiguous"),
        (AMBIGUOUS_CSV.replace(",", "."), {}, "'1.250' is ambiguous"),
        ("\n" + CSV.replace("22,", "2x,"), {}, "'age' is numeric, but on line 5 it has '2x'"),
        ("1x,2,0\n" + "1,2,0\n1,2,1\n" * 2, {}, "line 1 has both '2' and '1x'"),
        ("400,410,class\n" + "1,2,0\n1,2,1\n" * 2, {}, "may be a header or data"),
        ("1,2,rare\n" + "1,2,a\n1,2,b\n" * 2, {}, "may be a header or data"),
        (CSV + "1,2,Köln,-\n", {}, "'-' only on line 10"),
        ("Clinic, floor, wing, bed\n" + CSV, {}, "line 2 looks like a second header"),
        (CSV.replace("Köln", '"Köln', 2), {}, "quote in column 3 of line 2"),
        (CSV.replace("1001.5", "inf"), {}, "line 3 it has 'inf'"),
        (CSV + "1,2,Köln,ill,5\n", {}, "Expected 4 fields in line 10"),
        (CSV + "1,2,Köln,Ill\n", {}, "'ill' and, on line 10, 'Ill'"),
        (CSV + "1,2,Ko\u0308ln,ill\n", {}, "on line 10, .* Unicode form"),
        (CSV.replace(".5", ".5 kg"), {}, "'pay' has text such as '1000.5 kg'"),
        (CSV.replace("pay", "age"), {}, "column 2 needs a unique name"),
        (CSV.replace("Köln", "").replace("20,", ","), {"label": "Class"}, "Did you mean 'class'"),
        (CSV.replace("ill", "?").replace("21,", ","), {}, "5 of 8 rows have a missing value"),
        (CSV, {"label": "pay"}, "too many for classes"),
        (CSV.encode("cp1252"), {}, "not UTF-8"),
        (CSV.replace(",", " "), {}, "commas, semicolons or tabs"),
        ("", {}, "is empty"),
        ("a b\n1 2", {}, "not a table"),
        ("a,b\n", {}, "rows of data"),
    ],
)
def test_invalid_table_errors(content, data_overrides, message, tmp_path):
    with pytest.raises(repr_jax.UserError, match=message):
        write_and_read(tmp_path, content, **data_overrides)

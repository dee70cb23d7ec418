import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stimuli.conditions import read_conditions
from stimuli.tables import MAX_BYTES, as_text, read_table


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        "name,surround_phase\na,-1.5\nb,2.125\n",
        "name;surround_phase\r\na;-1,5\r\nb;2,125\r\n",
        'name,surround_phase\na,"-1,5"\nb,"2,125"',
        "\ufeffNAME\tSurround Phase \ra\t−1.5°\rb\t2.125\r",
        'Pilot, 24" screen;;\n"Day 1\n;;\nname;surround_phase;\n;;\na;-1.5;\n\nb;2125e-3;\n',
        "sep=;\n# name : x\n name ; surround_phase\n a ; -1.5\nname;surround_phase\nb;+2.125\n",
        ',name,surround_phase\n0,a,\'-1.5\n1, "b",2.125,,\n',
    ],
)
def test_every_way_of_saving_reads_the_same(saved, content):
    table = read_table(saved(content), ["name", "surround_phase"])
    assert table.text("name") == ["a", "b"]
    assert table.numbers("surround_phase") == [-1.5, 2.125]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\nx;1,234\n", "line 2: b '1,234' could be 1.234 or 1234"),
        ("a;b\nx;0,5\ny;1.234\n", "line 3: b '1.234' could be"),
        ("a,b\nx,1,5\n", "line 2 has 3 cells under 2"),
        ("title\na,b\nx,big\n", "line 3: b must be a number, not 'big'"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like a summary"),
        ("a,b\nx,1e999\n", "must be a number"),
        ("a,b,B\nx,1,2\n", "more than one column"),
        ("a,bb\nx,1\n", "No column 'b' .* Nearest: bb"),
        ('a,b\n"x,1\ny,2\n', "line 2 is not valid CSV"),
        ("\n,,\n", "No column|empty"),
        ("a,b\né,1\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(content), ["a", "b"]).numbers("b")


def test_an_accent_typed_either_way_is_one_name(saved):
    assert read_table(saved("name\nZo\u00eb\nZoe\u0308\n"), ["name"]).text("name") == ["Zo\u00eb"] * 2


def test_size_limit(saved):
    with pytest.raises(ValueError, match="25 MB"):
        read_table(saved(bytes(MAX_BYTES + 1)), ["a"])
    with pytest.raises(ValueError, match="250,000 lines"):
        read_table(saved("a\n" * 250_001), ["a"])


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("'=+-@ a1,\"é", min_size=1).map(str.strip))
def test_text_is_safe_in_a_spreadsheet_and_reads_back(tmp_path, text):
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["n", "text"], [1, as_text(text)]])
    assert not as_text(text).startswith(tuple("=+-@")) or set(text[1:]) <= set("1,")
    assert read_table(tmp_path / "t.csv", ["text"]).text("text") == [text]


def test_as_text_leaves_other_values_alone():
    assert [as_text(value) for value in (-1.5, None, "-5", "-5+1")] == [-1.5, None, "-5", "'-5+1"]


@pytest.mark.parametrize(
    ("columns", "rows", "message"),
    [
        ("file", ["../a"], "line 2: file must be a short, plain name"),
        ("file", ["a", "A.PNG"], "line 3: another row is also called"),
        ("contast", ["0.5"], "none called 'contrast'"),
        ("delta (deg)", ["20"], "none called 'delta'"),
        ("contrast", ["1", "2"], "line 3: contrast must be from 0 to 1"),
        ("size", ["20"], "line 2: .* alias"),
        ("size", [], "0 conditions"),
    ],
)
def test_bad_conditions_are_named(saved, columns, rows, message):
    lines = [f"radius,wavelength,orientation,{columns}", *(f"100,40,0,{row}" for row in rows)]
    with pytest.raises(ValueError, match=message):
        read_conditions(saved("\n".join(lines)))

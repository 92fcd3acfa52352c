import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.files import read_table
from hpc_coevo.errors import UserError

VALUES = [[1.5, -2, 1000], [0.25, 4, 2500]]
ROWS = np.random.default_rng(0).random((8, 3)).round(2)


def table(folder, content, name="x.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    chosen = UserData(source=folder / name, **options)
    return read_table(chosen.source, chosen)


def read(folder, content, **options):
    return table(folder, content, **options).rows.tolist()


def lines(template, rows=ROWS):
    """A line for each row. The template may use its values, and its number from 0 or 1."""
    return "".join(
        template.format(*row, zero=at, one=at + 1) + "\n" for at, row in enumerate(rows.tolist())
    )


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,1000\n0.25,4,2500",
        "\ufeffa,b,c\r\n1.5,-2,1000\r\n\r\n0.25,4,2500\r\n,,\r\n",
        "a;b;c\r1,5;-2;1.000\r0,25;4;2.500\r",
        "sep=;\na;b;c;\n1,5;\u22122;1 000;\n0,25;4;2 500;\n",
        'My table, 2024\n\n"a","b","c"\n"1.5", -2 ,"1,000"\n.25,+4,2.5E3\n',
        "Results;;\nExported;2024;\na;b;c\n1.5;-2;1000\n0.25;4;2500\n",
        "Results\n1.5\t-2\t1000\n0.25\t4\t2500\n",
        "  1.5   -2  1000\n  0.25   4  2500\n",
        "The second run of 2024\n1.5 -2\t1000\n0.25 4\t2500\n",
        "My 2 runs\na b c\n1.5 -2 1000\n0.25 4 2500\n",
        "Second run\n1.5 -2 1000\n0.25 4 2500\n",
        "|a|b|c|\n|1.5|-2|1000|\n|0.25|4|2500|\n",
        "a,b,c\n1.5,-2,1000\n0.25,4,2500,,,\n",
        '# 5" disks\n# 1 2 3\n1.5 -2 1000\n# 7 8 9\n0.25 4 2500\n# the end\n',
        '"a\nin metres",b,c\n1.5,-2,1000\n0.25,4,2500\n',
        "1,5 -2 1000\n0,25 4 2500\n",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == VALUES


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("row.names,a,b,c\n" + lines("{one},{},{},{}"), "abc"),
        ("Unnamed: 0,a,b,c\n" + lines("{zero},{},{},{}"), "abc"),
        ("Unnamed: 0.1,Unnamed: 0,a,b,c\n" + lines("{zero},{zero}0,{},{},{}"), "abc"),
        (",a,b,c\n" + lines("{zero},{},{},{}"), "abc"),
        (",a,b,c\n" + lines("cell{zero},{},{},{}"), "abc"),
        ("#,a,b,c\n" + lines("{one},{},{},{}"), "abc"),
        ("a,b,c,ID\n" + lines("{},{},{},10{zero}"), "abc"),
        (",0,1,2\n" + lines("{zero},{},{},{}"), "012"),
        ('"a" "b" "c"\n' + lines('"{one}" {} {} {}'), "abc"),
        ("a\tb\tc\n" + lines("gene{one}\t{}\t{}\t{}"), "abc"),
        ("# a b c\n" + lines("{} {} {}"), "abc"),
        ("# made today\n# a,b,c\n" + lines("{},{},{}"), "abc"),
        ("# positions from the second run\n" + lines("{} {} {}"), ""),
        (lines("{:.2E} {:.2E} {:.2E}").replace("E", "D"), ""),
        ("a,b,c\n" + lines("{},{},{}\t"), "abc"),
        (lines("{},{},{}\t"), ""),
        ("a b c\n" + lines("{} {} {}").replace(".", ","), "abc"),
    ],
)
def test_counters_comments_and_other_programs_habits(tmp_path, text, names):
    found = table(tmp_path, text, "table.data")
    assert (found.rows.tolist(), "".join(found.names)) == (ROWS.tolist(), names)


@pytest.mark.parametrize("tags", ["red|blue", "red;blue", "1|22|333|4444", "I paid 1000000 euros"])
def test_marks_inside_an_ignored_column_do_not_split_it(tmp_path, tags):
    text = "tags,a,b,c\n" + lines(tags + ",{},{},{}")
    assert read(tmp_path, text, ignore=["tags"]) == ROWS.tolist()


def test_labels_are_left_out_by_name_or_number(tmp_path):
    text = 'id,400,410,420, Kind \n7,1.5,-2,1000,"a, b"\n8,0.25,4,2500,\n'
    assert read(tmp_path, text, ignore=["ID", "kind"]) == VALUES
    assert read(tmp_path, text, ignore=[1, 5], header=True) == VALUES


@pytest.mark.parametrize("ignore", [[], [1]])
def test_years_above_labelled_rows_are_a_header(tmp_path, ignore):
    counts = np.random.default_rng(0).integers(500, 9000, (8, 4))
    text = ",2019,2020,2021,2022\n" + lines("r{one},{},{},{},{}", counts)
    assert read(tmp_path, text, ignore=ignore) == counts.tolist()


def test_truth_values_are_ones_and_zeros(tmp_path):
    assert read(tmp_path, "a,b\nTRUE,1\nfalse,True\n,\n") == [[1, 1], [0, 1]]


WIDE = np.random.default_rng(0).integers(500, 9000, (8, 3))
SPACED = "1,5 200,5 310,2\n2,5 210,1 320,7\n"
SUMMED = [[1, 2], [3, 4], [5, 0.5]]


@pytest.mark.parametrize(
    ("text", "question", "answer", "expected"),
    [
        ("0,1\n" + lines("{},{}"), "line 1: .* names or data", {"header": True}, ROWS[:, :2]),
        ("0\n" + lines("{}"), "line 1: .* names or data", {"header": True}, ROWS[:, :1]),
        ("0,1\n" + lines("{},{}", WIDE), "names or data", {"header": True}, WIDE[:, :2]),
        ("1990,2000,2005\n" + lines("{},{},{}", WIDE), "names or data", {"header": True}, WIDE),
        ("0,1,2\n4,5,6\n", "names or data", {"header": False}, [[0, 1, 2], [4, 5, 6]]),
        (
            SPACED,
            "line 1: the commas",
            {"decimal": ","},
            [[1.5, 200.5, 310.2], [2.5, 210.1, 320.7]],
        ),
        (SPACED, "line 1: the commas", {"decimal": "."}, [[1, 5200, 5310, 2], [2, 5210, 1320, 7]]),
        ("x\n1,5\n2,25\n", "line 2: the commas", {"decimal": ","}, [[1.5], [2.25]]),
        ("1,05\n2,5\n", "line 1: the commas", {"decimal": ","}, [[1.05], [2.5]]),
        ("a;b\n1,234;5\n", "could be 1234 or 1.234", {"decimal": ","}, [[1.234, 5]]),
        (lines("{one},{},{},{}"), "column 1 may only number", {"ignore": [1]}, ROWS),
        ("t,a\n" + lines("{zero},{}"), r"\(t\) may only", {"keep": ["t"]}, np.c_[:8, ROWS[:, 0]]),
        ("id,a\n7,1.5\n3,2.5\n", r"\(id\) may only", {"ignore": ["id"]}, [[1.5], [2.5]]),
        (",a\n7,1.5\n3,2.5\n", "column 1 has no name", {"keep": [1]}, [[7, 1.5], [3, 2.5]]),
        ("a,b\n1,2\n3,4\n5,0.5\n9,6.5\n", "line 5: .* the total", {"totals": True}, SUMMED),
        (",a\nx,1\ny,4\nMean,2.5\n", "line 4: .* summary", {"totals": True}, [[1], [4]]),
        ("5,10,50\n" + lines("{},{},{}", WIDE / 64), "names or data", {"header": True}, WIDE / 64),
        ("a\n3\n7\n2\n12\n", "line 5: .* the total", {"totals": False}, [[3], [7], [2], [12]]),
    ],
)
def test_each_question_has_an_answer(tmp_path, text, question, answer, expected):
    with pytest.raises(UserError, match=question):
        read(tmp_path, text)
    assert read(tmp_path, text, **answer) == np.asarray(expected).tolist()


def test_the_separator_can_be_given(tmp_path):
    assert read(tmp_path, "7|8|9|9,1\n3|4|5|6,2\n", separator=",", ignore=[1]) == [[1], [2]]


@pytest.mark.parametrize(
    "values",
    [
        [[1], [1], [2], [4], [8]],
        [[1, 3], [1, 3], [2, 6], [4, 12], [8, 24]],
        [[2**power] for power in range(20)],
        [[2, 3, 4], [5, 1, 2], [1, 4, 4], [3, 3, 5]],
        [[0, 1], [1, 0], [1, 1], [0, 0], [0, 1]],
    ],
)
def test_what_only_resembles_a_total_or_a_header_is_data(tmp_path, values):
    assert read(tmp_path, "".join(",".join(map(str, row)) + "\n" for row in values)) == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,\n5,6\n", r"line 3: column 2 \(b\) is empty"),
        ("a,b\n1,2\n3,NaN\n", "line 3: column 2 .* holds 'NaN'"),
        ("a,b\n1,2\n3,1e999\n", "line 3: column 2 .* holds '1e999'"),
        ("a,b\n1,2\n3,1_0\n", "holds '1_0'"),
        ("1,2,4\n4,5\n6,7,8\n", "line 2: it has 2 cells"),
        ("1,2\n4,5,6\n6,7\n", "line 2: it has 3 cells"),
        ("1,2\n4,5\n6\n", "line 3: it has 1 cell"),
        ("4,,\n1,2,3\n4,5,6\n", "line 1: column 2 is empty"),
        ("x,2,\n1,2,3\n4,5,6\n", "line 1"),
        ("1,oops,3\n4,5,6\n", "line 1: .* could be column names or data"),
        ("a;b\n1,5;2.5\n", "holds '2.5'"),
        ("a,b\n#DIV/0!,#DIV/0!\n1,2\n3,4\n", "line 2: column 1 .* holds '#DIV/0!'"),
        ("400,410\n0.1,0.2\n0.3,0.1\n", "could be column names or data"),
        (",a\n1,3\n2,7\n3,2\n4,12\n", "line 5: this row is the total"),
        ("a,b\n", "no row of numbers"),
        ("", "is empty"),
        ("a,b\n1,2\n".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_bad_text_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1,,x\n", r"line 302: column 2 \(b\) is empty"),
        ("1,2\n", "line 302: it has 2 cells"),
        ("1,2,x,4\n", "line 302: it has 4 cells"),
        (",,x\n", r"line 302: column 1 \(a\) is empty"),
        ('1,2,"x\n3,4,"y\n', "line 302: the quotation marks"),
        ("1,2\0\0\0007,x\n", "is not UTF-8"),
    ],
)
def test_a_fault_below_the_first_rows_is_found(tmp_path, fault, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, "a,b,c\n" + "5,3,x\n" * 300 + fault + "5,3,x\n", ignore=["c"])


def test_a_surplus_cell_is_found_where_pandas_begins_a_block(tmp_path):
    with pytest.raises(UserError, match=f"line {2**18 + 2}: it has 3 cells"):
        read(tmp_path, "a,b\n" + "5,3\n" * 2**18 + "1,2,9\n5,3\n")


def test_a_row_may_be_longer_than_any_cell_may(tmp_path):
    wide = np.random.default_rng(0).random((3, 8000))
    assert read(tmp_path, lines(",".join(["{}"] * 8000), wide)) == wide.tolist()


def test_a_late_decimal_comma_counts_for_all_rows(tmp_path):
    text = "a;b\n" + "5;3\n" * 300 + "1.000;3\n0,5;3\n"
    assert read(tmp_path, text)[-2:] == [[1000, 3], [0.5, 3]]


@pytest.mark.parametrize("name", ["x.csv.gz", "x.csv"])
@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_compressed_text_is_known_by_its_content(tmp_path, library, name):
    packed = library.compress(("Title\na,b,c\n" + lines("{},{},{}")).encode())
    assert read(tmp_path, packed, name=name) == ROWS.tolist()
    with pytest.raises(UserError, match="cut short"):
        read(tmp_path, packed[:-9], name=name)


STYLES = st.sampled_from(
    [(",", "."), (";", ","), ("\t", "."), ("\t", ","), (";", "."), ("|", "."), (" ", ".")]
)
TABLES = arrays(
    np.float64,
    st.tuples(st.integers(2, 7), st.integers(2, 4)),
    elements=st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 4).map(float),
)


@st.composite
def saved(draw, cells):
    """The rows of cells as some program would save them. Also gives the line of each row."""
    separator, decimal = draw(STYLES)
    quote = draw(st.sampled_from(["", '"']))
    last = draw(st.sampled_from(["", separator]))
    text = draw(st.lists(st.sampled_from(["Results", "", "# made in 2024"]), max_size=2))
    places = []
    for row in [list("abcd"[: len(cells[0])]), *cells]:
        spelt = (quote + cell.replace(".", decimal) + quote for cell in row)
        text.append(separator.join(spelt) + last)
        places.append(len(text))
        text += draw(st.sampled_from([[], [], [], [""], [separator * (len(row) - 1)]]))
    line_end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    content = (draw(st.sampled_from(["", "\ufeff"])) + line_end.join(text)).encode()
    return draw(st.sampled_from([bytes, gzip.compress]))(content), places[1:]


@settings(max_examples=150)
@given(TABLES, st.data())
def test_any_table_comes_back_to_the_last_bit(tmp_path_factory, values, data):
    content, _ = data.draw(saved([[f"{value:.17e}" for value in row] for row in values]))
    folder = tmp_path_factory.mktemp("table")
    assert read(folder, content, totals=False, keep=[1]) == values.tolist()
    # Left to itself, the reader may ask only about a true sum or a true count.
    try:
        assert read(folder, content) == values.tolist()
    except UserError as error:
        if "the total" in str(error):
            assert np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-4, atol=0)
        else:
            assert (np.diff(values[:, 0]) == 1).all(), error


@settings(max_examples=100)
@given(TABLES, st.sampled_from(["oops", "NaN", "-", "inf", "1e", "#N/A"]), st.data())
def test_any_spoilt_cell_is_refused_with_its_place(tmp_path_factory, values, spoilt, data):
    cells = [[f"{value:.5e}" for value in row] for row in values]
    row, column = (data.draw(st.integers(0, size - 1)) for size in values.shape)
    cells[row][column] = spoilt
    content, places = data.draw(saved(cells))
    with pytest.raises(UserError, match=f"line {places[row]}: column {column + 1} "):
        read(tmp_path_factory.mktemp("table"), content)


@given(st.lists(st.from_regex(r"\A-?[0-9]{1,25}\.[0-9]{4,40}\Z"), min_size=1, max_size=9))
def test_long_numerals_are_the_nearest_float(tmp_path_factory, numerals):
    found = read(tmp_path_factory.mktemp("table"), "a\n" + "\n".join(numerals), totals=False)
    assert found == [[float(numeral)] for numeral in numerals]


@settings(max_examples=200)
@given(st.text('01.,;"a\n\r\t #-', max_size=30))
def test_any_text_gives_finite_numbers_or_a_message(tmp_path_factory, text):
    try:
        assert np.isfinite(read(tmp_path_factory.mktemp("table"), text)).all()
    except UserError as error:
        assert "x.csv" in str(error)
        assert error.__cause__ is None  # the message is ours, not a library's


def test_what_pandas_writes_is_read_as_the_frame(tmp_path):
    frame = pd.DataFrame(ROWS, columns=list("abc"))
    for index in True, False:
        assert read(tmp_path, frame.to_csv(index=index)) == ROWS.tolist()

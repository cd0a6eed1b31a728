import pytest

from tallywood.limits import Limits
from tallywood.tables.options import ReadOptions

CLEAN = "city,size,price\nMálaga,3,1.5\nOslo,14,20.25\nOslo,5,7.0\n"
TABLE = {"city": ["Málaga", "Oslo", "Oslo"], "size": [3, 14, 5], "price": [1.5, 20.25, 7.0]}
QUOTED = "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in (",", ";", "\t", "|", ", ", " ; ")),
        "sep=;\n" + CLEAN.replace(",", ";"),
        QUOTED,
        QUOTED.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r", 2),
        CLEAN.rstrip(),
        CLEAN + "\n\n",
        CLEAN.replace("Málaga", "Ma\u0301laga"),
        CLEAN.replace("Málaga", "Málaga\0"),
    ],
)
def test_dialects_give_the_same_table(read, values, text):
    assert values(text) == TABLE
    assert read(text).warnings == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings_give_the_same_text(values, encoding):
    assert values(CLEAN.encode(encoding)) == TABLE


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("before", ["", "ca", "caf"])
def test_an_accent_far_into_the_file_decides_the_encoding(values, encoding, before):
    # The accent falls on and around the last byte of a block of the sample.
    text = "a,b\n" + "x,1\n" * (2**16 - 2) + f"{before}é,2\n" + "x,1\n" * 2**14
    assert f"{before}é" in values(text.encode(encoding))["a"]


def test_other_encodings_are_read_when_named(values, refused):
    data = "a,b\n東京,1\n".encode("shift_jis")
    assert values(data, encoding="shift_jis")["a"] == ["東京"]
    assert "`encoding`" in refused(data, encoding="utf-8").detail


def test_other_separators_are_read_when_named(values):
    assert values(CLEAN.replace(",", "   "), separator="space") == TABLE
    assert values(CLEAN.replace(",", ":"), separator=":") == TABLE


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Sales report\n\n" + CLEAN, "above the table"),
        ("Sales report,,\n,,\n" + CLEAN, "above the table"),
        ("Sales, by city\n" + CLEAN, "above the table"),
        ("Exported,2024-01-05\nRows,3\n\n" + CLEAN, "above the table"),
        ("Exported,2024-01-05,\nRows,3,\n,,\n" + CLEAN, "above the table"),
        ("X1,X2,Y\n" + CLEAN, "above the table"),
        (",X1,Y\n" + CLEAN, "above the table"),
        ("A\nlong\ntitle\nof\nlines\n" + CLEAN, "above the table"),
        (CLEAN.replace("\nOslo,14", "\n\nOslo,14"), "1 blank row"),
        (CLEAN.replace("price\n", "price\n----,----,-----\n"), "dashes on line 2"),
        (CLEAN.replace("price\n", "price\n,-,-\n"), "dashes on line 2"),
        (CLEAN.replace(",", " | ").replace("price\n", "price\n-----+------+------\n") + "(3 rows)\n\n", "(3 rows)"),
        (CLEAN + "\n(3 rows affected)\n", "(3 rows affected)"),
        (CLEAN + ",,\n,,\n", "2 blank rows"),
        (CLEAN.replace("\n", ",,\n"), "2 empty columns"),
        (CLEAN.replace("\n", ",\n").replace("price,", "price"), "1 empty column"),
        (CLEAN + "Total,22,28.75\n", "totals on line 5"),
        (CLEAN + "Gesamtergebnis,22,28.75\n", "totals on line 5"),
        (CLEAN + "Total,22,28.75\nAverage,7.3,9.6\n", "totals on lines 5 to 6"),
        (CLEAN + "Average,7.3,9.6\nTotal,22,28.75\n", "totals on lines 5 to 6"),
        (CLEAN + "Total,22,28.75\nPrices in euros,,\n", "totals on lines 5 to 6"),
        (CLEAN + "Source: the census,,\n", "notes or totals on line 5"),
        (CLEAN + ",,\nPrices in euros,,\nAll rights reserved,,\n", "notes or totals on lines 6 to 7"),
    ],
)
def test_what_surrounds_the_table_is_skipped_with_a_warning(read, values, text, warning):
    assert values(text) == TABLE
    assert warning in " ".join(read(text).warnings)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.partition("\n")[2],
        "1,2,3\n4,5,6\n7,8,9\n",
        "a,?,\nb,2,3\nc,4,5\n",
        ",,1\nb,2,3\nc,4,5\n",
        "red,round\nred,flat\nblue,round\n",
        "1.5\n2.5\n3\n",
    ],
)
def test_without_a_header_no_row_is_lost(read, text):
    table = read(text)
    assert len(table) == 3
    assert table.columns[0].name == "column_1"
    assert "No header" in table.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "land,2019,2020\nPeru,1.5,2.5\nChad,3,4\n",
        "0,1,2,label\n0.5,1.5,2.5,a\n1,2,3,b\n",
        "0,1,2,3,4,label\n0.5,1.5,2.5,1,1,0\n1,2,3,1,1,1\n",
        "colour,shape\nred,round\nblue,flat\n",
        "a,b,c\nx,,\ny,1,2\n",
        "a,b,c,d,e\n1,,,,\n1,2,3,4,5\n",
        "a,b\nx,NA\ny,2\n",
    ],
)
def test_the_first_row_is_kept_as_the_header(read, text):
    table = read(text)
    assert [column.name for column in table.columns] == text.partition("\n")[0].split(",")
    assert len(table) == 2


def test_the_header_option_overrides_detection(values):
    assert values("5,7\n1,2\n", header=True) == {"5": [1], "7": [2]}
    assert values("a,b\nc,d\n", header="false") == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert values("t,u\na,b\nc,d\n", header="2") == {"a": ["c"], "b": ["d"]}


@pytest.mark.parametrize("row", ["x,1", "x,1,2,3", "x", "x,1,2,"])
@pytest.mark.parametrize("before", [0, 1, 500])
def test_a_ragged_row_is_refused_with_its_line(refused, row, before):
    error = refused("a,b,c\n" + "x,1,2\n" * before + row + "\nx,1,\nx,3,4\n")
    assert error.faults[0]["line"] == before + 2
    assert f"Line {before + 2}" in error.detail


def test_rows_that_are_all_longer_than_the_header_are_refused(refused):
    assert refused("a,b\n1,2,3\n4,5,6\n").faults[0]["line"] == 2


def test_an_unclosed_quote_is_refused_and_swallows_no_rows(refused):
    assert refused("a,b\n" + "1,x\n" * 200 + '2,"y\n3,z\n').faults[0]["line"] == 202


def test_quotes_keep_separators_and_line_breaks(values):
    text = 'a,b\r\n"x, ""y""",1\r\n"two\r\nlines",\r\n'
    assert values(text) == {"a": ['x, "y"', "two\nlines"], "b": [1, None]}


def test_inch_marks_are_text(values):
    assert values('a,b\n5" nail,1\n6" nail,2\nbolt,3\n')["a"] == ['5" nail', '6" nail', "bolt"]


def test_lines_are_counted_through_cells_with_line_breaks(refused):
    assert refused('a,b\n"x\ny",1\nz,2\nz,3\nz,oops\n').faults[0]["line"] == 6


def test_names_are_trimmed_and_made_distinct(read):
    table = read(" mass (g) ,a,a,,a_2,^a.*$,*\n1,2,3,4,5,6,x\n")
    assert [column.name for column in table.columns] == ["mass (g)", "a", "a_3", "column_4", "a_2", "^a.*$", "*"]
    assert "a_3" in table.warnings[0]


@pytest.mark.parametrize("data", [b"", b"\n\n", b"a,b\n", b"a,b\n,\n", b"[]", bytes(range(256)) * 4, b"hello"])
def test_no_rows_or_no_table_is_refused(refused, data):
    assert refused(data).code in ("no_rows", "unreadable_file")


def test_an_empty_line_neither_hides_a_short_row_nor_shifts_line_numbers(refused):
    rows = "a,b\n" + "1,2\n" * 200
    assert refused(rows + "\n3\n1,2\n").faults[0]["line"] == 203
    assert refused(rows + '1,"two\n\nlines"\n3\n1,2\n').faults[0]["line"] == 205
    assert refused(rows + "\n\n3,oops\n").faults[0]["line"] == 204


@pytest.mark.parametrize("separator", ["\x01", "\x1f"])
def test_a_control_character_can_be_the_separator(values, separator):
    assert values(CLEAN.replace(",", separator), separator=separator) == TABLE
    assert values(f"a{separator}b\n" + f"1{separator}2\n" * 20, separator=separator) == {"a": [1] * 20, "b": [2] * 20}


@pytest.mark.parametrize("inner", ["|", ";"])
def test_lists_inside_a_column_do_not_decide_the_separator(values, inner):
    genres = [inner.join(["Action", "Comedy", "Drama", last]) for last in ("War", "Crime")] * 10
    text = "genres,y\n" + "".join(f"{each},a\n" for each in genres)
    assert values(text) == {"genres": genres, "y": ["a"] * 20}


@pytest.mark.parametrize("row", ["New York,,", "Average,7,9.5", "Max,,", "\nNew York,2,"])
def test_a_last_row_that_may_be_data_is_kept(values, row):
    assert values(CLEAN + row + "\n")["city"] == [*TABLE["city"], row.strip().partition(",")[0]]


def test_last_rows_of_text_alone_are_no_footer(read):
    assert len(read('note,n,y\nso so,1,a\nquite good,2,b\n"two\nlines",3,a\nnot rated yet,,\n')) == 4
    assert len(read("note,y\nso so,a\nquite good,b\n\nnot rated,\nnor this one,\n")) == 4


@pytest.mark.parametrize("separator", [",", "\t", ", "])
@pytest.mark.parametrize("before", [0, 500])
@pytest.mark.parametrize(
    "rows", ['2,"Heroes,a\n3,Low,b\n\n4,Single 12",a\n', '2,",a\n3,",b\n', '2,"Heroes,a\n3,the "Low" one,b\n4,12",a\n']
)
def test_rows_between_stray_quotes_do_not_vanish(refused, separator, before, rows):
    text = "n,title,y\n" + "1,x,a\n" * before + rows + "5,z,b\n"
    error = refused(text.replace(",", separator))
    assert error.faults[0]["line"] == before + 2
    assert "quote" in error.detail


def test_stray_quotes_among_words_alone_are_refused_until_they_are_doubled(values, refused):
    assert "line 3" in refused('title,y\n"Heroes,a\nLP 12",b\n').detail
    assert values('title,y\n"""Heroes",a\nLP 12",b\n', header=True)["title"] == ['"Heroes', 'LP 12"']


@pytest.mark.parametrize("first", ["7", "Ann"])
@pytest.mark.parametrize("before", [1, 500])
@pytest.mark.parametrize("cell", ["12 Main St\nSalem, OR", "Hello,\nworld", "a\n\nb, c, d"])
def test_a_cell_with_line_breaks_and_commas_is_one_cell(values, first, before, cell):
    text = "who,note\n" + f"{first},x\n" * before + f'{first},"{cell}"\n'
    assert values(text)["note"] == ["x"] * before + [cell]


def test_a_comma_in_a_quoted_title_is_not_the_separator(values):
    assert values('"Sales, 2024"\na;b\n1;2\n3;4\n') == {"a": [1, 3], "b": [2, 4]}


def test_a_row_named_max_is_data_unless_it_comes_with_min(values):
    assert values(CLEAN + "Max,3,4\nTotal,25,32.75\n")["city"] == [*TABLE["city"], "Max"]
    assert values(CLEAN + "\nMax,3,4\n")["city"] == [*TABLE["city"], "Max"]
    assert values(CLEAN + "Min,3,1.5\nMax,14,20.25\nTotal,22,28.75\n") == TABLE
    assert values(CLEAN + "Total,22,28.75\nMax,14,20.25\n") == TABLE


def test_a_first_row_of_dashes_is_data_where_later_rows_have_them(values):
    assert values("a,b\n-,-\n+,+\n+,-\n+,+\n") == {"a": ["-", "+", "+", "+"], "b": ["-", "+", "-", "+"]}


ANSWERS = [f"{3001 + row},{'Yes' if row % 3 else 'No'},{'North' if row % 2 else 'South'}\n" for row in range(12)]


@pytest.mark.parametrize(
    "more",
    [
        "Number,Response,Response\n",
        "(count),(yes/no),(name)\n",
        ",Response,Response\n",
        ",Do you cycle?,Where do you live?\n",
        ",Pick one,Pick one\n,QID1,QID2\n",
    ],
)
def test_a_second_header_row_is_skipped_at_upload_and_at_prediction(read, values, prepared, more):
    text, clean = ("id,cycles,region\n" + rows + "".join(ANSWERS) for rows in (more, ""))
    assert values(text) == values(clean)
    assert "line 2 as a second header" in read(text).warnings[0]
    trained = prepared(text, target="region")
    matrix, warnings = trained.schema.encode_csv(text.encode(), ReadOptions(), Limits())
    assert matrix.tolist() == trained.examples.matrix.tolist()
    assert "second header" in warnings[0]


@pytest.mark.parametrize("first", [",Yes,East", "3000,Maybe,East", ",,East"])
def test_a_first_row_with_gaps_or_rare_categories_is_data(read, first):
    assert len(read(f"id,cycles,region\n{first}\n" + "".join(ANSWERS))) == 13


def test_a_sorted_table_of_words_may_start_with_a_group_of_one(read):
    assert len(read("country,capital\nChad,N'Djamena\n" + "Peru,Lima\n" * 10 + "Togo,Lomé\n" * 10)) == 21

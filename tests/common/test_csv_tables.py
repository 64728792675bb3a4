from pathlib import Path

import pytest

from wayout.common.csv_tables import read_csv_table
from wayout.common.errors import InputError

UNITS = {"start_x": "m", "level": ""}


def read_table(text, max_rows=10):
    Path("table.csv").write_bytes(text.encode())
    return read_csv_table(Path("table.csv"), UNITS, max_rows)


def read_numbers(text):
    return read_table(text).parse_numbers(list(UNITS), 1e6).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "start_x,level\n1.234,-2\n1200.5,3\n",
        "\ufeffstart_x,level\r\n1.234,-2\r\n1200.5,3",
        "start_x;level\n1,234;-2\n1200,5;3\n",
        "start_x\tlevel\r1,234\t\u22122\r1\xa0200,5\t3\r",
        "start_x;level\n1,234;-2\n1.200,5;3\n",
        'start_x,level\n"1,234","-2"\n"1200,5","3"\n',
        'start_x,level\n1.234,-2\n"1,200.5",3\n',
        "sep=;\nstart_x;level\n1.234;-2\n1.2005E3;3\n",
        'A "survey, of level 2\n\n Start X (m) , LEVEL,,\n1.234, -2,,\n,,,\n\n1200.5,3\n',
        'note,level,StartX\n"two\nlines, quoted",-2,1.234\n,3,1200.5\n',
    ],
)
def test_spreadsheet_variants_give_the_same_numbers(text):
    assert read_numbers(text) == [[1.234, -2], [1200.5, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected a header with the columns start_x, level"),
        ("title\nstart_x (ft),level\n1,2", "line 2: has no column start_x"),
        ("start_x,level,Level\n1,2,3", "line 1: has the column level twice"),
        ("start_x,level\n", "has no rows"),
        ("start_x,level\n\n1,5,2", "line 3: has 3 values, but the header has 2"),
        ("start_x,level\n1", "line 2: level is empty"),
        ("start_x,level\n1,2\n1,n/a", "line 3: level 'n/a' is not a finite number"),
        ("start_x,level\n1,nan", "line 2: level 'nan' is not a finite number"),
        ("start_x,level\n1_0,2", "line 2: start_x '1_0' is not a finite number"),
        ("start_x,level\n2e6,2", "line 2: start_x '2e6' exceeds the limit"),
        ("start_x;level\n1,234;2", "line 2: start_x '1,234' is ambiguous"),
        ("start_x;level\n0.5;2\n1,234;2", "line 3: start_x '1,234' is ambiguous"),
        ("start_x;level\n0,5;2\n1.234;2", "line 3: start_x '1.234' is ambiguous"),
        ('start_x,level,note\n1,2,"open\n3,4,\n', "line 2: check its quotes"),
        ("start_x,level\n" + "1,2\n" * 11, "line 12: exceeds the limit of 10 rows"),
    ],
)
def test_invalid_table_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_numbers(text)


def test_other_columns_keep_their_headers():
    table = read_table("AP 1,Start X,level,AP 1\n-60,1,2,-70\n")
    assert table.columns == {
        "AP 1": ("-60",),
        "start_x": ("1",),
        "level": ("2",),
        "AP 1 (4)": ("-70",),
    }

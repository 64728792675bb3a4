"""CSV tables as spreadsheets save them: any usual delimiter, decimal mark and header spelling."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from wayout.common.errors import InputError
from wayout.common.files import read_text

DELIMITERS = ",;\t|"
MAX_BYTES = 50_000_000
# The header may follow a title, comments or Excel's `sep=` line.
MAX_HEADER_LINE = 20
# Without other values, the mark in 1,234 or 1.234 may be a decimal mark or a thousands separator.
AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED_NUMBER = re.compile(r"([+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")
# Typographic minus signs, and the spaces and apostrophe of digit grouping.
ASCII_SIGNS = str.maketrans("\u2212\u2013\xa0\u202f\u2019", "--  '")


@dataclass(frozen=True)
class CsvTable:
    """The non-empty rows of a CSV file, as stripped text."""

    path: Path
    columns: Mapping[str, Sequence[str]]
    """The values by column. A required column has its requested name, any other its header."""
    line_numbers: Sequence[int]
    """The line on which each row starts."""

    def get_location(self, row_index: int) -> str:
        return f"{self.path}, line {self.line_numbers[row_index]}"

    def get_texts(self, column: str) -> Sequence[str]:
        """Returns the values of `column`, or raises an InputError if one is empty."""
        if "" in (texts := self.columns[column]):
            raise InputError(f"{self.get_location(texts.index(''))}: {column} is empty")
        return texts

    def parse_numbers(self, columns: Sequence[str], max_magnitude: float) -> np.ndarray:
        """Returns `columns` as float64 [rows, columns], each value within +-`max_magnitude`.

        The decimal mark is a point or a comma. A value such as 1,234 is accepted only if the other
        values show that its mark is the decimal one.
        """
        texts = [text for row in zip(*map(self.get_texts, columns), strict=True) for text in row]
        try:
            numbers = np.array(texts, float)
        except ValueError:
            numbers = self._parse_localized_numbers(texts, columns)
        # Python, unlike a spreadsheet, reads 1_0 as a number.
        is_invalid = ~np.isfinite(numbers) | ["_" in text for text in texts]
        for index in np.flatnonzero(is_invalid | (np.abs(numbers) > max_magnitude))[:1]:
            problem = f"exceeds the limit of {max_magnitude:g}"
            problem = "is not a finite number" if is_invalid[index] else problem
            raise InputError(f"{self._describe_value(index, columns)} {problem}")
        return numbers.reshape(-1, len(columns))

    def _parse_localized_numbers(self, texts: list[str], columns: Sequence[str]) -> np.ndarray:
        """Returns the value of each text; NaN if it is not a number."""
        numbers = np.full(len(texts), math.nan)
        decimal_marks: set[str] = set()
        first_ambiguous_indices: dict[str, int] = {}
        for index, text in enumerate(texts):
            text = text.translate(ASCII_SIGNS)
            is_ambiguous = bool(AMBIGUOUS_NUMBER.fullmatch(text))
            if not is_ambiguous and (match := GROUPED_NUMBER.fullmatch(text)):
                text = match[1].replace(match[2], "") + (match[3] or "")
            try:
                numbers[index] = float(text.replace(",", "."))
            except ValueError:
                return numbers
            if is_ambiguous:
                first_ambiguous_indices.setdefault(text[-4], index)
            else:
                decimal_marks.update(mark for mark in ".," if mark in text)
        for mark, index in first_ambiguous_indices.items():
            if {mark} != (decimal_marks or {"."}):
                raise InputError(
                    f"{self._describe_value(index, columns)} is ambiguous: '{mark}' may be a "
                    "decimal mark or a thousands separator; save the file with decimal points "
                    "only, and without thousands separators"
                )
        return numbers

    def _describe_value(self, flat_index: int, columns: Sequence[str]) -> str:
        row_index, column_index = divmod(flat_index, len(columns))
        column = columns[column_index]
        return f"{self.get_location(row_index)}: {column} {self.columns[column][row_index][:40]!r}"


def read_csv_table(path: Path, required_units: Mapping[str, str], max_rows: int) -> CsvTable:
    """Reads a table that has at least one row, and the columns that key `required_units`.

    A header matches regardless of letter case, spaces and punctuation, and may end in the column's
    unit: with {"start_x": "m"}, both `StartX` and `Start X (m)` are the column `start_x`.
    """
    text = read_text(path, MAX_BYTES)
    delimiter, header_line, names = _find_header(path, text, required_units)
    rows: list[tuple[str, ...]] = []
    line_numbers = []
    for line_number, row in _iter_rows(path, text, delimiter, header_line):
        if any(row[len(names) :]):
            raise InputError(
                f"{path}, line {line_number}: has {len(row)} values, but the header has "
                f"{len(names)}; quote any value that contains {delimiter!r}"
            )
        if len(rows) == max_rows:
            raise InputError(f"{path}, line {line_number}: exceeds the limit of {max_rows:,} rows")
        rows.append((*row[: len(names)], *[""] * (len(names) - len(row))))
        line_numbers.append(line_number)
    if not rows:
        raise InputError(f"{path}: has no rows below its header")
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    columns.pop("", None)
    return CsvTable(path, columns, line_numbers)


def _iter_rows(
    path: Path, text: str, delimiter: str, skipped_line_count: int
) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and the stripped values of each non-empty row."""
    lines = islice(io.StringIO(text), skipped_line_count, None)
    # Without `strict`, an unclosed quote would take all the following rows into one value.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = skipped_line_count + 1
    try:
        for fields in reader:
            if any(row := [field.strip() for field in fields]):
                yield line_number, row
            line_number = skipped_line_count + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line_number}: check its quotes: {error}") from None


def _find_header(
    path: Path, text: str, required_units: Mapping[str, str]
) -> tuple[str, int, list[str]]:
    """Returns the delimiter, line number and names of the line with the most required columns."""
    names_by_key = {
        _normalize_name(name + suffix): name
        for name, unit in required_units.items()
        for suffix in ("", unit)
    }
    candidates = []
    for line_number, line in enumerate(islice(io.StringIO(text), MAX_HEADER_LINE), start=1):
        lines = [line[: csv.field_size_limit()]]
        for delimiter in DELIMITERS:
            fields = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
            names = [names_by_key.get(_normalize_name(field), field.strip()) for field in fields]
            candidates.append((delimiter, line_number, names))
    expected = f"expected a header with the columns {', '.join(required_units)}"
    header = max(candidates, key=lambda row: len(required_units.keys() & row[2]), default=None)
    if header is None or required_units.keys().isdisjoint(header[2]):
        raise InputError(f"{path}, line 1: {expected}")
    _, line_number, names = header
    if missing := [name for name in required_units if name not in names]:
        raise InputError(
            f"{path}, line {line_number}: has no column {', '.join(missing)}; {expected}, and got "
            f"{', '.join(names)[:200]}"
        )
    if repeated := [name for name in required_units if names.count(name) > 1]:
        raise InputError(f"{path}, line {line_number}: has the column {repeated[0]} twice")
    # Other repeated headers get their column's number, so that no column is lost.
    for index, name in enumerate(names):
        if name and names.index(name) != index:
            names[index] = f"{name} ({index + 1})"
    return header


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))

"""Long predictions as CSV, TSV or a TREC run, compressed or not."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from goso_bench.arrays import to_arrow, to_numpy
from goso_bench.errors import GosoError
from goso_bench.scoring.columns import find_columns, plain_name
from goso_bench.scoring.numerals import with_decimal_points
from goso_bench.scoring.sources import Shapes, Source, reading

_HEAD_BYTES = 1 << 16
_MAX_LINES_ABOVE_HEADER = 50
_BLOCK_BYTES = 1 << 22
_MAX_MEAN_ROW_BYTES = 1 << 16
_SEPARATORS = ",\t;| "
_TREC_FIELDS = {"query_id": 0, "image_id": 2, "score": 4}
_TREC_WIDTH = 6
_TREC_LINE = re.compile(r"\s*\d+\s+(Q0|q0|0)\s+\S+\s+\S+\s+\S+\s+\S+\s*")


def open_text(path: Path, shapes: Shapes) -> Source:
    with reading(path), pa.input_stream(path) as stream:
        head = stream.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    lines = [line.rstrip("\r\n") for line in io.StringIO(head, newline="")]
    types = dict.fromkeys(_TREC_FIELDS, pa.string())
    if "\0" not in head:
        first = next((line for line in lines if line.strip()), "")
        if _TREC_LINE.fullmatch(first) and tuple(_TREC_FIELDS) in map(tuple, shapes):
            return Source(str(path), types, 0, lambda names, _: _dense(path, _read_trec(path, names)))
        # The header is the line that names the most columns; a title above it may name one too.
        names = {name for shape in shapes for name in shape}
        named = {
            (number, separator): len(names & set(map(plain_name, _cells(line, separator))))
            for number, line in enumerate(lines[:_MAX_LINES_ABOVE_HEADER])
            for separator in _SEPARATORS
        }
        if any(named.values()):
            return Source(str(path), types, 0, _layout(path, lines, *max(named, key=named.__getitem__), shapes).read)
    raise GosoError(
        f"{path} is neither Parquet, nor a TREC run, nor UTF-8 text with a header row that names query_id, image_id "
        "and score. Add the header, or save the file as Parquet or UTF-8 CSV."
    )


@dataclass(frozen=True)
class _Layout:
    path: Path
    header_line: int
    separator: str
    width: int
    positions: Mapping[str, int]
    decimal_comma: bool

    def read(self, names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        return with_decimal_points(_dense(self.path, self._blocks(names)), self.decimal_comma, self.path)

    def _blocks(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        every = [str(position) for position in range(self.width)]
        wanted = [str(self.positions[name]) for name in names]
        with reading(self.path):
            for batch in pyarrow.csv.open_csv(
                self.path,
                pyarrow.csv.ReadOptions(skip_rows=self.header_line + 1, column_names=every, block_size=_BLOCK_BYTES),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=self._on_ragged_row
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string()), strings_can_be_null=True
                ),
            ):
                if all(column.null_count for column in batch.columns):
                    batch = batch.filter(reduce(pc.or_, map(pc.is_valid, batch.columns)))
                yield pa.record_batch(dict(zip(names, map(pc.utf8_trim_whitespace, batch.columns), strict=True)))

    def _on_ragged_row(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(_SEPARATORS) else "skip"


def _layout(path: Path, lines: Sequence[str], header_line: int, separator: str, shapes: Shapes) -> _Layout:
    headers = _cells(lines[header_line], separator)
    positions = {name: headers.index(header) for name, header in find_columns(headers, shapes, path).items()}
    if "score" not in positions:
        raise GosoError(
            f"{path} is text, which cannot hold lists. Save it as Parquet, or as query_id, image_id, score."
        )
    below = lines[header_line + 1 :]
    if not any(line.strip(_SEPARATORS) for line in below):
        raise GosoError(f"{path} has no scores below its header. Save it again, with a row for each pair.")
    rows = (_cells(line, separator) for line in below)
    decimal_comma = any(len(row) == len(headers) and "," in row[positions["score"]] for row in rows)
    return _Layout(path, header_line, separator, len(headers), positions, decimal_comma)


def _dense(path: Path, blocks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A small compressed file can unpack to any amount of nothing."""
    rows = 0
    try:
        for number, batch in enumerate(blocks):
            rows += len(batch)
            if number * _BLOCK_BYTES > rows * _MAX_MEAN_ROW_BYTES:
                raise GosoError(
                    f"{path} has more than {_MAX_MEAN_ROW_BYTES:,} bytes for each row of scores. "
                    "Remove its empty lines and its other columns."
                )
            yield batch
    except GosoError as error:
        if "straddl" not in str(error):  # Arrow's word for it
            raise
        raise GosoError(
            f"{path} has a line of more than {_BLOCK_BYTES:,} bytes, or a quote that never closes."
        ) from None


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator))


def _read_trec(path: Path, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Like trec_eval, go by the scores and ignore the ranks."""
    with reading(path):
        for batch in pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=["line"], block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter="\x1f", quote_char=False),
            pyarrow.csv.ConvertOptions(column_types={"line": pa.string()}),
        ):
            lines = pc.ascii_trim_whitespace(batch["line"])
            lines = lines.filter(pc.binary_length(lines).cast(pa.bool_()))
            fields = pc.ascii_split_whitespace(lines)
            if len(ragged := np.flatnonzero(to_numpy(fields.value_lengths()) != _TREC_WIDTH)):
                raise GosoError(
                    f"{path} is a TREC run, but the line {lines[ragged[0]].as_py()[:80]!r} does not have six fields: "
                    "query, Q0, image, rank, score and tag."
                )
            cells, starts = fields.flatten(), np.arange(len(lines)) * _TREC_WIDTH
            yield pa.record_batch({name: cells.take(to_arrow(starts + _TREC_FIELDS[name])) for name in names})

"""Tables to read in batches: in memory, in Parquet files, or in text files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from goso_bench.errors import GosoError
from goso_bench.scoring.columns import find_columns
lazy from goso_bench.scoring.text import open_text

Shapes = Sequence[Sequence[str]]
_TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".trec", ".run"}
MAX_LIST_LENGTH = 1 << 26


@dataclass(frozen=True)
class Source:
    """One table or shard, with its columns under their plain names."""

    origin: str
    types: Mapping[str, pa.DataType]
    rows: int  # 0 if not known before reading
    read: Callable[[Sequence[str], int], Iterator[pa.RecordBatch]]  # from column names and a batch's rows
    metadata: Mapping[bytes, bytes] = field(default_factory=dict)


def is_table(given: object) -> bool:
    return isinstance(given, str | PathLike | Mapping) or any(
        hasattr(given, sign) for sign in ("__arrow_c_stream__", "with_format")
    )


def open_sources(given: Any, shapes: Shapes) -> list[Source]:
    """`given` is a file, a folder of shards, or a table of pyarrow, pandas, polars or datasets."""
    if not isinstance(given, str | PathLike):
        return [_in_memory(given, shapes)]
    path = Path(given)
    if not path.exists():
        raise GosoError(f"{path} does not exist.")
    sources = [_in_file(file, shapes) for file in (_shards(path) if path.is_dir() else [path])]
    for source in sources:
        if source.types.keys() != sources[0].types.keys():
            raise GosoError(f"{source.origin} and {sources[0].origin} have different shapes. Keep one in the folder.")
    return sources


def _shards(folder: Path) -> list[Path]:
    """Writers mark what is not data, such as Spark's _SUCCESS, with a leading underscore or dot."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    ]
    for suffixes in ({".parquet", ".pq"}, _TEXT_SUFFIXES):
        if shards := [path for path in files if suffixes & {suffix.lower() for suffix in path.suffixes}]:
            return shards
    raise GosoError(f"The folder {folder} holds no Parquet, CSV or TSV files.")


def _in_memory(given: Any, shapes: Shapes) -> Source:
    if hasattr(given, "with_format") and (isinstance(given, Mapping) or not hasattr(given, "__len__")):
        raise GosoError(f"A {type(given).__name__} is not one table. Load a single split of it, without streaming.")
    try:
        table = given.with_format("arrow")[:] if hasattr(given, "with_format") else pa.table(given)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise GosoError(f"The table cannot be read: {error}.") from None
    headers = find_columns(table.column_names, shapes, "The table")
    plain = table.select(list(headers.values())).rename_columns(list(headers))
    return Source(
        "the table",
        dict(zip(plain.schema.names, plain.schema.types, strict=True)),
        len(table),
        lambda names, rows: iter(plain.select(names).to_batches(rows)),
        table.schema.metadata or {},
    )


def _in_file(path: Path, shapes: Shapes) -> Source:
    if not path.is_file():
        raise GosoError(f"{path} is not a regular file, and predictions are read more than once. Save them first.")
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1" or path.suffix.lower() == ".parquet"
    if not is_parquet:
        return open_text(path, shapes)
    with reading(path):
        metadata = pq.read_metadata(path.absolute())  # Arrow would take `run:1/a.parquet` for an address.
        schema = metadata.schema.to_arrow_schema()
    headers = find_columns(schema.names, shapes, path)
    types = {name: schema.field(header).type for name, header in headers.items()}
    return Source(str(path), types, metadata.num_rows, partial(_read_parquet, path, headers), metadata.metadata or {})


def _read_parquet(path: Path, headers: Mapping[str, str], names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
    # Without these options Arrow holds a whole row group, which may be the whole file.
    options = {"buffer_size": 1 << 20, "pre_buffer": False}
    with reading(path), pq.ParquetFile(path.absolute(), page_checksum_verification=True, **options) as file:
        wanted = [headers[name] for name in names]
        length = _longest_mean_list(file.metadata, wanted)
        if length > MAX_LIST_LENGTH:
            raise GosoError(f"{path} has lists of {length:,} numbers; a list may have {MAX_LIST_LENGTH:,} at most.")
        for batch in file.iter_batches(min(rows, MAX_LIST_LENGTH // length), columns=wanted, use_threads=False):
            yield batch.select(wanted).rename_columns(names)


def _longest_mean_list(metadata: pq.FileMetaData, headers: Sequence[str]) -> int:
    """Of any row group, from the footer: a small file can hold lists that no memory does."""
    leaves = [leaf for leaf in range(metadata.num_columns) if metadata.schema.column(leaf).max_repetition_level]
    leaves = [leaf for leaf in leaves if metadata.schema.column(leaf).path.partition(".")[0] in headers]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return max([1, *(group.column(leaf).num_values // max(group.num_rows, 1) for group in groups for leaf in leaves)])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise GosoError(f"{path} cannot be read: {error}") from None

"""Writing tables so that Hugging Face `datasets` opens them."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from goso_bench.arrays import to_binary
from goso_bench.files import file_sha256
from goso_bench.parallel import thread_map
from goso_bench.progress import Progress
from goso_bench.splits.assembly import Content
from goso_bench.splits.tables import TableName, file_name

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
# A row group is the least that can be read, so one of a few megabytes keeps random access cheap.
_PHOTOGRAPHS_PER_GROUP, _CROPS_PER_GROUP = 16, 64
_BYTES_THAT_END_A_GROUP = 1 << 25


def write_tables(folder: Path, contents: Mapping[TableName, Content]) -> dict[TableName, str]:
    """Write each table, with an `image` column if it has images, and return the files' SHA-256."""
    with tempfile.TemporaryFile(dir=folder) as spool:
        for name, (table, images, crop_rows) in contents.items():
            (path := folder / file_name(name)).parent.mkdir(exist_ok=True)
            if images is None:
                pq.write_table(table, path)
            elif crop_rows is None:
                _write_with_images(path, table, images.of_photographs(), _PHOTOGRAPHS_PER_GROUP)
            else:
                _write_with_images(path, table, images.of_crops(crop_rows, spool), _CROPS_PER_GROUP)
    return dict(zip(contents, thread_map(file_sha256, (folder / file_name(name) for name in contents)), strict=True))


def _write_with_images(path: Path, table: pa.Table, contents: Iterator[bytes], group_size: int) -> None:
    schema = table.schema.append(pa.field("image", _IMAGE))
    features = {field.name: _feature(field.type) for field in schema}
    schema = schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    with (
        pq.ParquetWriter(path, schema, compression="none", use_dictionary=False, write_statistics=False) as writer,
        Progress(f"Writing {path.parent.name}/{path.name}", len(table)) as progress,
    ):
        for files in map(to_binary, _groups(contents, group_size)):
            column = pa.StructArray.from_arrays([files, pa.nulls(len(files), pa.string())], fields=list(_IMAGE))
            writer.write_table(table.slice(progress.done, len(files)).append_column("image", column))
            progress.advance(len(files))


def _groups(contents: Iterator[bytes], size: int) -> Iterator[list[bytes]]:
    group: list[bytes] = []
    for content in contents:
        group.append(content)
        if len(group) == size or sum(map(len, group)) >= _BYTES_THAT_END_A_GROUP:
            yield group
            group = []
    if group:
        yield group


def _feature(arrow_type: pa.DataType) -> Any:
    """The type as `datasets` serialises it. Importing `datasets` for this would take longer than a whole build."""
    if arrow_type == _IMAGE:
        return {"_type": "Image"}
    if pa.types.is_list(arrow_type):
        return [_feature(arrow_type.value_type)]
    if pa.types.is_struct(arrow_type):
        return {field.name: _feature(field.type) for field in arrow_type}
    return {"dtype": str(arrow_type), "_type": "Value"}

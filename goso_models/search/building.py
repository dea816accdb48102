"""Building an index, and bringing it up to date."""

import hashlib
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from goso_bench.data.pixels import Size, decode_reduced
from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_bench.parallel import thread_map
from goso_models import runs
from goso_models.model import Model, load_model
from goso_models.regions.untrained import Regions
from goso_models.runtime import Runtime
from goso_models.search import storage
from goso_models.search.photos import Listing, list_photos, read_photo, reason
from goso_models.search.storage import Catalogue, File, Rows
from goso_models.weights import digest_of, save_tensors

SAVE_SECONDS = 60.0


@dataclass(frozen=True)
class IndexUpdate:
    images: int  # in the index now
    encoded: int  # went through the backbone this time
    removed: int
    skipped: dict[str, str]  # why, by path within the folder


class _Read(NamedTuple):
    sha256: str
    decoded: tuple[Tensor, Size] | None  # None if the index has this content already


def build_index(
    photos: StrPath, index: StrPath, model: Model | StrPath | None = None, *, runtime: Runtime | None = None
) -> IndexUpdate:
    """Bring `index` up to date with `photos`. `model` defaults to the index's own, else to untrained `regions`."""
    root, folder, runtime = Path(photos).resolve(), Path(index), runtime or Runtime()
    if runtime.accelerator.num_processes > 1:
        raise GosoError("An index is built by one process. Run the command without accelerate or torchrun.")
    if not root.is_dir():
        raise GosoError(f"{photos} is not a folder.")
    listing = list_photos(root)
    if not listing.files:  # An unmounted drive must not empty its index.
        raise GosoError(f"There are no image files under {photos}.")
    with runtime.sole_user_of(folder):
        earlier = _earlier_files(folder, root, listing)
        method = _settle_model(folder, root, model).method.to(runtime.device)
        extractor, writer = method.new_extractor(runtime), _Writer(folder, root, earlier)
        states = {name: (status.st_size, status.st_mtime_ns) for name, status in listing.files.items()}
        changed = [name for name in states if not writer.is_current(name, *states[name])]

        def read(name: str) -> _Read | str:
            try:
                content = read_photo(root / name)
                if (digest := hashlib.sha256(content).hexdigest()) in writer.stored:
                    return _Read(digest, None)
                image, size = decode_reduced(content, name, 2 * method.backbone.image_size)
                return _Read(digest, (extractor.pixels(image), size))
            except (OSError, ValueError) as error:
                return reason(error)

        skipped, encoded = dict(listing.skipped), 0
        try:
            with runtime.progress("Indexing", len(changed)) as progress, runtime.inference():
                for name, found in zip(changed, thread_map(read, changed), strict=True):
                    if isinstance(found, str):
                        skipped[name] = found
                    else:
                        if found.decoded and found.sha256 not in writer.stored:
                            features = extractor([found.decoded[0]])
                            encoding = method.encode(features)
                            writer.add(storage.new_rows([found.sha256], [found.decoded[1]], features, encoding))
                            encoded += 1
                        writer.files[name] = File(*states[name], found.sha256)
                    progress.advance()
        finally:
            writer.save()
        # What lies in a folder that could not be listed may well be there still.
        unlisted = tuple(name for name in skipped if name.endswith("/"))
        writer.keep_only(
            {name for name in states if name not in skipped} | {n for n in earlier if n.startswith(unlisted)}
        )
    return IndexUpdate(
        len(writer.files), encoded, len(earlier.keys() - writer.files.keys()), dict(sorted(skipped.items()))
    )


class _Writer:
    """Rows are written before the catalogue names them, and deleted after it has ceased to, so a kill does no harm."""

    def __init__(self, folder: Path, root: Path, files: dict[str, File]) -> None:
        self._folder, self._root, self.files = folder, root, dict(files)
        self.stored: set[str] = set()
        self._unsaved: list[Rows] = []
        self._open_shard, self._open_rows, self._saved_at = storage.new_shard_path(folder), 0, time.monotonic()
        for path in storage.shard_paths(folder):
            try:
                digests = storage.digests_of(storage.read_shard(path))
            except GosoError:
                path.unlink()
                continue
            self.stored.update(digests)
            if len(digests) < storage.SHARD_ROWS:
                self._open_shard, self._open_rows = path, len(digests)

    def is_current(self, name: str, size: int, modified_ns: int) -> bool:
        file = self.files.get(name)
        return file is not None and (file.size, file.modified_ns) == (size, modified_ns) and file.sha256 in self.stored

    def add(self, row: Rows) -> None:
        self._unsaved.append(row)
        self.stored.update(storage.digests_of(row))
        full = self._open_rows + len(self._unsaved) >= storage.SHARD_ROWS
        if full or time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            # Copied, so that the file is no longer mapped when it is replaced.
            rows = storage.joined(
                [*([storage.read_shard(self._open_shard)] if self._open_rows else []), *self._unsaved]
            )
            save_tensors(self._open_shard, rows)
            self._unsaved, self._open_rows = [], len(rows["scale"])
            if self._open_rows >= storage.SHARD_ROWS:
                self._open_shard, self._open_rows = storage.new_shard_path(self._folder), 0
        _write_catalogue(self._folder, self._root, self.files)
        self._saved_at = time.monotonic()

    def keep_only(self, names: Collection[str]) -> None:
        self.files = {name: file for name, file in self.files.items() if name in names and file.sha256 in self.stored}
        self.save()
        wanted = {file.sha256 for file in self.files.values()}
        for path in storage.shard_paths(self._folder):
            kept = torch.tensor([digest in wanted for digest in storage.digests_of(storage.read_shard(path))])
            if not kept.any():
                path.unlink()
            elif not kept.all():
                save_tensors(path, {name: column[kept] for name, column in storage.read_shard(path).items()})


def _earlier_files(folder: Path, root: Path, listing: Listing) -> dict[str, File]:
    if not (folder / storage.CATALOGUE).exists():
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise GosoError(f"{folder} exists and is not an index. Choose another --index.")
        return {}
    catalogue = storage.read_catalogue(folder)
    if catalogue.photos == str(root) or not catalogue.files:
        return catalogue.files
    # Another path is taken for the same folder, moved or copied, only if most of the files are there.
    found = [
        name
        for name, file in catalogue.files.items()
        if name in listing.files and listing.files[name].st_size == file.size
    ]
    if 2 * len(found) <= len(catalogue.files):
        raise GosoError(f"{folder} is the index of another folder, {catalogue.photos}. Choose another --index.")
    return catalogue.files


def _settle_model(folder: Path, root: Path, asked: Model | StrPath | None) -> Model:
    """An index keeps its own copy, so that its vectors and a query's always come from the same weights."""
    own = load_model(folder / storage.MODEL) if runs.is_finished(folder / storage.MODEL) else None
    if own is None and storage.shard_paths(folder):
        raise GosoError(f"{folder} has lost its model. Delete the index, and build it again.")
    model = asked if isinstance(asked, Model) else load_model(asked) if asked else own or load_model("regions")
    if not isinstance(model.method, Regions):
        raise GosoError(f"An index needs the method `regions`, and this model is `{model.config.method}`.")
    if own is None:
        _write_catalogue(folder, root, {})
        runs.start(folder / storage.MODEL, model.config, model.training_images)
        runs.finish(folder / storage.MODEL, model.method)
    elif model is not own and _identity(model) != _identity(own):
        raise GosoError(
            f"{folder} was built with another model. Name none to keep that one, or choose another --index."
        )
    return model


def _identity(model: Model) -> tuple[str, int]:
    return digest_of(model.method), model.method.backbone.image_size


def _write_catalogue(folder: Path, root: Path, files: dict[str, File]) -> None:
    storage.write_catalogue(folder, Catalogue(photos=str(root), files=files))

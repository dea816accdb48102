"""From a benchmark's name or a user's files to what a build works on."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from os.path import normpath
from pathlib import Path

import numpy as np

from goso_bench.data import toy
from goso_bench.data.annotations import Annotations, ImageRecord, check_box_format, parse_annotations
from goso_bench.data.archives import AnnotationFile, Archive, find_annotation_file
from goso_bench.data.image_sources import Download, Drawn, Folder, ImageSource
from goso_bench.data.pixels import ExifRule, measure
from goso_bench.errors import GosoError, some_of
from goso_bench.parallel import thread_map
from goso_bench.progress import Progress
from goso_bench.splits import classes as class_rules
from goso_bench.splits import rules
from goso_bench.splits.content import Classes
from goso_bench.splits.definitions import PartDefinition, definition
from goso_bench.splits.labelling import Part
lazy from goso_bench.data.downloads import fetch_archive


@dataclass(frozen=True)
class Side:
    """The test or the training side of a benchmark."""

    part: Part
    source: ImageSource
    image_archive: Archive | None = None  # worth downloading when all of its images are wanted
    from_official_archive: bool = False


@dataclass(frozen=True)
class Benchmark:
    classes: Classes
    test: Side
    train: Side | None


@dataclass(frozen=True)
class Reading:
    """How to read annotation files."""

    with_masks: bool
    exif: ExifRule | None

    def read(
        self, file: AnnotationFile, path_of: Callable[[ImageRecord], str | None], source: ImageSource
    ) -> Annotations:
        annotations = parse_annotations(file.read(), str(file), path_of, self.with_masks)
        unsized = np.flatnonzero((annotations.sizes <= 0).any(axis=1))
        paths = [annotations.paths[row] for row in unsized]
        if paths:
            try:
                source.prepare(paths)
            except GosoError as error:
                raise GosoError(f"{file} lacks width and height, so they must come from the images. {error}") from None
            sizes = thread_map(lambda path: measure(source.read(path), path, self.exif), paths)
            with Progress("Measuring images", len(paths)) as progress:
                for row, size in zip(unsized, sizes, strict=True):
                    annotations.sizes[row] = size
                    progress.advance()
        check_box_format(annotations)
        return annotations


def named_benchmark(name: str, root: Path | None, seed: int, reading: Reading) -> Benchmark:
    """`coco-60-20` or `lvis-400`, from `root` or else downloaded. A root may lack the training file."""
    defined = definition(name)
    assert defined.test and defined.train
    source = Folder(str(root.resolve())) if root else Download(defined.images_url)

    def side(part: PartDefinition) -> Side | None:
        if root:
            file = find_annotation_file(root, part.member, part.archive)
        else:
            file = AnnotationFile(fetch_archive(part.archive), part.member)
        if file is None:
            return None
        annotations = reading.read(file, lambda image: _official_path(image, part.image_folder), source)
        verified = not root or (file.member is not None and part.archive.matches(file.path))
        return Side(_whole(annotations), source, part.image_archive, verified)

    test = side(defined.test)
    if test is None:
        raise GosoError(
            f"{root} holds neither {Path(defined.test.member).name} nor {defined.test.archive.name}, itself or under "
            "annotations/. Point --root at the data set, or leave it out to download."
        )
    train = side(defined.train)
    if name == "lvis-400" and train:
        classes = class_rules.most_frequent(train.part.file, defined, seed)
    else:
        classes = class_rules.from_definition(defined, seed if name == "lvis-400" else None)
    for read in filter(None, (test, train)):
        class_rules.check_numbering(read.part.file, classes, name, exhaustive=name == "coco-60-20")
    return Benchmark(classes, test, train)


def toy_benchmark(reading: Reading) -> Benchmark:
    test, train = (
        Side(_whole(parse_annotations(toy.annotations(part), f"toy {part}", _own_path, reading.with_masks)), Drawn())
        for part in ("test", "train")
    )
    return Benchmark(class_rules.from_definition(definition("toy")), test, train)


def custom_benchmark(
    test_file: Path,
    root: Path | None,
    train_file: Path | None,
    train_root: Path | None,
    unknown: Sequence[str],
    reading: Reading,
) -> Benchmark:
    def side(file: Path, folder: Path | None) -> Side:
        source = Folder(str((folder or file.parent).resolve()))
        annotations = reading.read(AnnotationFile(file), _own_path, source)
        _refuse_repeated_photographs(annotations)
        return Side(_whole(annotations), source)

    test = side(test_file, root)
    classes = class_rules.from_file(test.part.file, unknown)
    if train_file is None:
        return Benchmark(classes, test, None)
    train = side(train_file, train_root or root)
    _refuse_shared_photographs(test, train)
    matched = replace(train.part, class_ids=class_rules.match_by_name(train.part.file, test.part.file))
    return Benchmark(classes, test, replace(train, part=matched))


def validation_benchmark(benchmark: Benchmark, seed: int, fold: int) -> Benchmark:
    """A benchmark made of another's training file and known classes alone."""
    train = benchmark.train
    if train is None:
        raise GosoError("--validation cuts its split from the training file, and there is none. Provide one.")
    known = benchmark.classes.subset(benchmark.classes.known)
    unknown_ids = rules.validation_unknown_ids(known.ids.tolist(), seed, fold)
    image_ids = train.part.file.image_ids
    held_out = np.isin(image_ids, rules.validation_image_ids(image_ids.tolist(), seed))
    return Benchmark(
        replace(known, known=~np.isin(known.ids, unknown_ids)),
        Side(replace(train.part, image_rows=np.flatnonzero(held_out)), train.source),
        Side(replace(train.part, image_rows=np.flatnonzero(~held_out)), train.source, train.image_archive),
    )


def _whole(file: Annotations) -> Part:
    return Part(file, np.arange(len(file.image_ids)), {category.id: category.id for category in file.categories})


def _own_path(image: ImageRecord) -> str:
    return image.file_name or image.url_path()


def _official_path(image: ImageRecord, folder: str | None) -> str:
    return f"{folder}/{image.file_name}" if folder and image.file_name else image.url_path()


def _refuse_repeated_photographs(file: Annotations) -> None:
    """Under a second id, a query's own photograph would count as a hit, or as a miss."""
    if repeated := [path for path, count in Counter(map(normpath, file.paths)).items() if count > 1]:
        raise GosoError(
            f"{file.name} lists {len(repeated):,} image(s) under more than one id: {some_of(repeated, 3)}. "
            "Keep one record of each. If they are different files, put their folders into file_name."
        )


def _refuse_shared_photographs(test: Side, train: Side) -> None:
    def located(side: Side) -> Iterable[str]:
        assert isinstance(side.source, Folder)
        return (normpath(f"{side.source.root}/{path}") for path in side.part.file.paths)

    shared = sorted(set(located(test)) & set(located(train)))
    if shared:
        raise GosoError(
            f"The test and the training file both list {len(shared):,} image(s): {some_of(shared, 3)}. Remove them "
            "from one file, or give the training images' own folder with --train-root."
        )

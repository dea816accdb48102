"""A split's dataset card."""

from collections.abc import Mapping

import yaml

from goso_bench.splits.manifest import Manifest
from goso_bench.splits.rules import digest
from goso_bench.splits.tables import LARGE_QUERIES, TableName, file_name

_COCO = "COCO (Lin et al., 2014)"
_CREDITS = {"coco-60-20": _COCO, "lvis-400": f"LVIS (Gupta et al., 2019), on the photographs of {_COCO}"}


def dataset_card(manifest: Manifest, file_hashes: Mapping[TableName, str]) -> str:
    configs = []
    for config in dict.fromkeys(config for config, _ in file_hashes):
        tables = [table for table in file_hashes if table[0] == config]
        configs.append(
            {
                "config_name": config,
                # `datasets` keys its cache on this YAML and not on the files, so it must change with them.
                "description": f"content {digest(*(file_hashes[table] for table in tables))}",
                "data_files": [{"split": table[1], "path": file_name(table)} for table in tables],
            }
            | ({"default": True} if LARGE_QUERIES in tables else {})
        )
    header = {"pretty_name": f"GOSO {manifest.name}", "tags": ["goso", "image-retrieval"], "configs": configs}
    standing = "an official split" if manifest.official else "**not an official split**"
    return (
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n"
        f"# GOSO `{manifest.name}`\n\n"
        "General Object Search in Open Reality: given the crop of an object, rank the gallery's photographs by "
        "whether they show an object of its class. The task is from Shen, Ma, Chen and Tian (2025, "
        "doi:10.1038/s41598-025-97251-5); the split is goso-bench's own, so its scores are not the paper's.\n\n"
        f"This is {standing}, with fingerprint `{manifest.fingerprint}`. It has {manifest.gallery_images:,} gallery "
        f"images, {manifest.queries['small']:,} queries in the small set and {manifest.queries['large']:,} in the "
        "large one.\n\n"
        "```python\nfrom datasets import load_dataset\n\n"
        'queries = load_dataset(FOLDER, "queries", split="small")\n'
        'gallery = load_dataset(FOLDER, "gallery", split="test")\n```\n\n'
        "A method may use the `image` columns and the training tables. The other columns of `queries` and `gallery` "
        "are the answers. Score predictions with `goso-bench score`.\n" + _licence(manifest)
    )


def _licence(manifest: Manifest) -> str:
    if manifest.benchmark not in _CREDITS:
        return ""
    photographs = (
        "This folder holds no photographs."
        if manifest.images == "none"
        else "The embedded photographs keep their own Flickr licences, most of which forbid redistribution: "
        "share a split built with `--images none`."
    )
    return f"\nThe labels come from {_CREDITS[manifest.benchmark]}, under CC BY 4.0. {photographs}\n"

import json

import goso_bench
from goso_bench.data import toy

UNKNOWN = {1: "red triangle", 5: "yellow disc"}


class ToyFiles:
    """Part of toy as a user's own data set, whose annotations a test can change before it builds a split."""

    def __init__(self, root):
        self.root = root
        self.test, self.train = self._part("test", 60), self._part("train", 100)

    def _part(self, name, count):
        file = json.loads(toy.annotations(name))
        file["images"] = file["images"][:count]
        file["annotations"] = [box for box in file["annotations"] if box["image_id"] <= file["images"][-1]["id"]]
        (self.root / name).mkdir(parents=True)
        for image in file["images"]:
            (self.root / image["file_name"]).write_bytes(toy.draw(image["file_name"]))
        return file

    def federate(self, every):
        """Judge one test image in `every` negative for each class."""
        for image in self.test["images"]:
            image["neg_category_ids"] = [id_ for id_ in range(1, 13) if (id_ + image["id"]) % every == 0]

    def build(self, name, unknown=UNKNOWN, **options):
        files = {"test": self.root / "test.json", "train": self.root / "train.json"}
        for part, path in files.items():
            path.write_text(json.dumps(getattr(self, part)))
        out = self.root.parent / "splits"
        return goso_bench.build_split("custom", name=name, out=out, unknown=list(unknown.values()), **files, **options)

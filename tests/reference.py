"""docs/protocol.md and the fingerprints of docs/formats.md, transcribed plainly. Shares no code with goso_bench."""

import hashlib
import math
import struct
from collections import defaultdict
from fractions import Fraction


def digest(*values):
    return hashlib.sha256(":".join(str(value) for value in values).encode()).hexdigest()


def pixel_box(bbox, image):
    x, y, w, h = (Fraction(round(value * 100), 100) for value in bbox)
    corners = math.floor(x), math.floor(y), math.ceil(x + w), math.ceil(y + h)
    return tuple(min(max(c, 0), side) for c, side in zip(corners, [image["width"], image["height"]] * 2, strict=True))


def area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def size_name(pixels):
    return "small" if pixels <= 32**2 else "large" if pixels >= 96**2 else "medium"


class Labels:
    """`positive[class][image]` is the target's size or "crowd"; candidates are (image, class, x0, y0, x1, y1)."""

    def __init__(self, file, class_ids):
        images = {image["id"]: image for image in file["images"]}
        self.class_ids, self.image_ids = sorted(class_ids), sorted(images)
        areas, candidates = {class_id: defaultdict(list) for class_id in class_ids}, set()
        for record in file["annotations"]:
            image_id, class_id = record["image_id"], record["category_id"]
            if class_id not in areas or image_id not in images:
                continue
            found = areas[class_id][image_id]
            if not record.get("iscrowd"):
                box = pixel_box(record["bbox"], images[image_id])
                found.append(area(box))
                if box[2] - box[0] >= 8 and box[3] - box[1] >= 8:
                    candidates.add((image_id, class_id, *box))
        self.candidates = sorted(candidates)
        self.positive = {
            class_id: {image: size_name(max(found)) if found else "crowd" for image, found in by_image.items()}
            for class_id, by_image in areas.items()
        }
        federated = any("neg_category_ids" in image for image in file["images"])
        self.negative = {
            class_id: {
                id_
                for id_, image in images.items()
                if id_ not in self.positive[class_id]
                and (not federated or class_id in image.get("neg_category_ids", []))
            }
            for class_id in class_ids
        }

    def label_bytes(self, code_of):
        return bytes(
            code_of[self.positive[c][i]] if i in self.positive[c] else int(i in self.negative[c])
            for c in self.class_ids
            for i in self.image_ids
        )


def queries(labels, seed=0, per_class=100):
    """From query id to candidate, in ascending id."""
    by_class, chosen = defaultdict(dict), {}
    for candidate in labels.candidates:
        by_class[candidate[1]][digest(seed, *candidate)] = candidate
    for class_id, by_key in by_class.items():
        if len(labels.positive[class_id]) >= 2 and labels.negative[class_id]:
            chosen |= {int(key[-12:], 16): by_key[key] for key in sorted(by_key)[:per_class]}
    return dict(sorted(chosen.items()))


def validation(train_file, known_ids, fold, seed=0):
    """The fold's test file, training file and unknown classes."""
    images = sorted(train_file["images"], key=lambda image: digest(seed, "validation", image["id"]))
    count = min(len(images) // 5, 5000)
    unknown = sorted(known_ids, key=lambda class_id: digest(seed, "fold", class_id))[fold::4]
    return train_file | {"images": images[:count]}, train_file | {"images": images[count:]}, set(unknown)


def contains_unknown(file, unknown_ids):
    showing = {record["image_id"] for record in file["annotations"] if record["category_id"] in unknown_ids}
    return [id_ in showing for id_ in sorted(image["id"] for image in file["images"])]


def fingerprint(labels, unknown_ids, seed=0, crop="box"):
    large, small = queries(labels, seed), queries(labels, seed, 20)
    more = [*large, *(id_ in small for id_ in large)]
    codes = {"crowd": 2, "small": 3, "medium": 4, "large": 5}
    return _hashed(f"goso-test-1:{crop}", labels, unknown_ids, list(large.values()), more, codes)


def training_fingerprint(file, known_ids, unknown_ids, crop="box"):
    labels, more = Labels(file, known_ids), contains_unknown(file, unknown_ids)
    return _hashed(f"goso-train-1:{crop}", labels, (), labels.candidates, more, defaultdict(lambda: 2))


def _hashed(heading, labels, unknown_ids, crops, more, codes):
    numbers = [
        *(len(labels.class_ids), len(labels.image_ids), len(crops)),
        *labels.class_ids,
        *(class_id not in unknown_ids for class_id in labels.class_ids),
        *labels.image_ids,
        *(crop[1] for crop in crops),
        *(crop[0] for crop in crops),
        *(corner for crop in crops for corner in crop[2:]),
        *more,
    ]
    content = f"{heading}\n".encode() + struct.pack(f"<{len(numbers)}q", *numbers) + labels.label_bytes(codes)
    return hashlib.sha256(content).hexdigest()

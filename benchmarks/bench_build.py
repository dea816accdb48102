"""The whole `build-splits --images none`, beside pycocotools only loading the training file."""

import sys

from benchmarks.measure import GOSO_BENCH, Setting, print_header, print_row, process_costs
from benchmarks.synthetic import write_coco_root

_LOAD_ONLY = "import sys; from pycocotools.coco import COCO; COCO(sys.argv[1])"


def run(setting: Setting) -> None:
    print_header("training file", "build, s", "pycocotools, s", "faster by", "build, GB", "pycocotools, GB", "memory")
    for root in filter(None, (setting.generated("coco", write_coco_root), setting.sample)):
        train = root / "annotations/instances_train2017.json"
        build = [GOSO_BENCH, "build-splits", "--root", root, "--images", "none", "--out", setting.work / "built"]
        ours, peer = process_costs(build, [sys.executable, "-c", _LOAD_ONLY, train], repeats=3)
        print_row(
            f"{train.stat().st_size / 1e6:.0f} MB",
            *(f"{value:.2f}" for value in (ours.seconds, peer.seconds)),
            f"{peer.seconds / ours.seconds:.1f}×",
            *(f"{value:.2f}" for value in (ours.gigabytes, peer.gigabytes)),
            f"{ours.gigabytes / peer.gigabytes:.0%}",
        )

"""How figures and declarations read, on the page and in tables alike."""

from goso_bench.leaderboard.boards import Board, Row
from goso_bench.leaderboard.entry import Entry

UNDECLARED = "undeclared"
SCALES = {"imagenet-1k": "ImageNet-1k", "larger": "larger", "none": "none", None: UNDECLARED}


def probability(p_value: float | None) -> str:
    return "n/a" if p_value is None else f"{p_value:.4f}"


def rules(board: Board) -> str:
    return (
        f"{board.queries:,} queries ({board.query_set} set), {board.gallery_images:,} gallery images, "
        f"{board.negatives} negatives, fingerprint {board.fingerprint[:12]}"
    )


def subtitle(row: Row) -> str:
    """Without the method where the name already says it."""
    method, backbone = row.description.method, row.description.backbone
    parts = [
        None if method and method.casefold() in row.name.casefold() else method or f"method {UNDECLARED}",
        "no backbone" if backbone == "none" else backbone or f"backbone {UNDECLARED}",
    ]
    return " · ".join(filter(None, parts))


def overlap(row: Row | Entry) -> str | None:
    seen = row.description.gallery_images_seen_in_training
    return f"trained on {seen:,} gallery images" if seen else None


def caveats(row: Row | Entry) -> list[str]:
    """What else a reader must know before comparing this row with another."""
    declared = row.description
    applying = {
        f"re-ranks top {declared.rerank_top_k}": declared.rerank_top_k,
        "uses other gallery images": declared.uses_other_gallery_images,
        "uses other queries": declared.uses_other_queries,
        "uses class names": declared.uses_class_names,
        "absent pairs ranked last": any(run.absent_pairs for run in row.runs),
    }
    return [text for text, applies in applying.items() if applies]


def notes(row: Row | Entry) -> list[str]:
    return [*filter(None, [overlap(row)]), *caveats(row)]

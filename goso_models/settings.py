"""Everything that decides a model and its training, and how recipes, files and options combine."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from goso_bench.errors import GosoError, check_choice
from goso_bench.files import StrPath
from goso_models.text_files import read_toml

STAGES = (1, 2, 3, 4)

_Stage = Annotated[int, Meta(ge=1, le=4)]
_Count = Annotated[int, Meta(ge=1, le=10**9)]
_Amount = Annotated[float, Meta(ge=0, le=10**6)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the paper's recipe."""

    image_size: Annotated[
        Annotated[int, Meta(ge=32, le=2048)] | None,
        Meta(description="The side that images are resized to: 224, or the backbone name's; 420 for `regions`."),
    ] = None
    head: Annotated[Literal["paper", "lite"], Meta(description="`lite` is our cheaper head.")] = "paper"
    stages: Annotated[tuple[_Stage, ...], Meta(min_length=1, description="The stages that are fused, such as 3,4.")] = (
        STAGES
    )
    osf: Annotated[bool | None, Meta(description="Add the frozen backbone's cosine. On where the method has it.")] = (
        None
    )
    pairs: Annotated[
        Literal["positive", "both"], Meta(description="`both` also trains on negative pairs, toward a no-match class.")
    ] = "positive"
    negatives: Annotated[_Count, Meta(description="Negative images a crop, for a loss that uses them.")] = 1
    epochs: Annotated[_Count, Meta(description="Passes over the crops, or over the images.")] = 10
    batch_size: Annotated[_Count, Meta(description="Samples a step, over all devices together.")] = 512
    learning_rate: Annotated[_Amount | None, Meta(description="The peak: batch size / 1024 × 0.001 if not given.")] = (
        None
    )
    final_learning_rate: Annotated[_Amount, Meta(description="Where the cosine decay ends.")] = 1e-5
    warmup_epochs: Annotated[_Amount, Meta(description="The length of the linear warm-up.")] = 1.0
    weight_decay: Annotated[_Amount, Meta(description="AdamW's, on weight matrices.")] = 0.05
    clip_norm: Annotated[_Amount, Meta(description="The largest gradient norm; 0 for no clipping.")] = 5.0
    crops_per_class: Annotated[_Count, Meta(description="The most crops of one class in an epoch.")] = 5000
    flip: Annotated[bool, Meta(description="Mirror half of the training images.")] = True
    drop_unknown: Annotated[bool, Meta(description="Leave out training images that show an unknown class.")] = False
    seed: Annotated[int, Meta(ge=0, lt=2**32, description="Decides the first weights and the order of samples.")] = 0
    options: dict[str, Any] = {}  # for a method of your own

    @property
    def peak_learning_rate(self) -> float:
        return self.batch_size / 1024 * 0.001 if self.learning_rate is None else self.learning_rate


def resolve_settings(
    method: str, recipe: str | None = None, config: StrPath | None = None, changes: Mapping[str, Any] | None = None
) -> Settings:
    """The recipe, then the TOML file, then `changes`."""
    in_file = _read_settings(Path(config)) if config else {}
    file_recipe = in_file.pop("recipe", "paper")
    recipes = tomllib.loads(files("goso_models").joinpath("recipes.toml").read_text("utf-8"))
    own = recipes.pop("methods").get(method, {})
    check_choice("The recipe", recipe or file_recipe, list(recipes))
    chosen = recipes[recipe or file_recipe]
    values = {key: value for key, value in chosen.items() if not isinstance(value, dict)} | own
    values |= chosen.get(method, {})
    given = {key: value for key, value in (changes or {}).items() if value is not None}
    values |= in_file | given
    for key in values:
        if key not in Settings.__struct_fields__:
            nearest = get_close_matches(key, Settings.__struct_fields__, 1) or Settings.__struct_fields__
            raise GosoError(f"{key!r} is not a setting. Did you mean {', '.join(nearest)}?")
    try:
        settings = msgspec.convert(values, Settings, strict=False)
        file_options = msgspec.convert({"options": in_file.get("options", {})}, Settings).options
        # Through JSON, so that they equal what a run's config gives back.
        options = msgspec.json.decode(msgspec.json.encode(file_options | settings.options))
    except (msgspec.ValidationError, TypeError) as error:
        raise GosoError(f"A setting is wrong: {error}.") from None
    return msgspec.structs.replace(settings, stages=tuple(sorted(set(settings.stages))), options=options)


def _read_settings(path: Path) -> dict[str, Any]:
    """A key may be in any letter case, and have hyphens as the options do."""
    table, spellings = read_toml(path), dict[str, str]()
    for key in table:
        if (first := spellings.setdefault(key.lower().replace("-", "_"), key)) != key:
            raise GosoError(f"{path} has both {first!r} and {key!r}, which are one setting. Keep one.")
    return {name: table[key] for name, key in spellings.items()}

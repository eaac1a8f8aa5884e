"""Search spaces: for each setting, a list of values or a range."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from tfbach.config import Settings, read_toml
from tfbach.errors import wrong_call
from tfbach.models.heads.catalogue import head_named, unused_by
from tfbach.setting_groups import OF_PIXELS, settings_under

FINE_TUNING_GRID = {"encoder_learning_rate": [3e-5, 8e-5, 2e-4]}
BAG_GRID = {"learning_rate": [2e-4, 5e-4, 1e-3], "l2": [1e-4, 1e-3, 1e-2]}
# The settings that change the model, but not the split.
SEARCHABLE = [
    name
    for name in settings_under("Features", "Model", "Training", "Fine-tuning")
    if name not in ("seed", "split", "coverage", "refit", "fine_tune")
]
_LISTS_ONLY = ("patience", *settings_under("Features"))


class Range(BaseModel):
    """Numbers from `min` to `max`. With `log`, `step` is a factor."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min: int | float
    max: int | float
    step: int | float | None = None
    log: bool = False


Space = dict[str, list[Any] | Range]


def read_space(
    space: str | Path | Mapping[str, Any] | None, fixed: Collection[str], settings: Settings
) -> Space:
    """Returns a checked space from a TOML file or a mapping, or else the head's own space.

    Args:
        space: The file or the mapping.
        fixed: The settings that the caller gave as options, which a search may not vary.
        settings: They give `fine_tune`, and the head unless the space varies it.
    """
    head, fine_tune = settings.head, settings.fine_tune
    if space is None:
        fixed = {*fixed, *unused_by(head, fine_tune=fine_tune)}
        own = FINE_TUNING_GRID if fine_tune else head_named(head).space
        if settings.on_bags and head_named(head).fitting == "epochs":
            own = BAG_GRID
        return {name: list(values) for name, values in own.items() if name not in fixed}
    source = "The search space" if isinstance(space, Mapping) else str(space)
    stated = space if isinstance(space, Mapping) else read_toml(Path(space))
    if not stated:
        raise wrong_call(f"{source}: is empty. List some values, as in dropout = [0.4, 0.6].")
    if both := [name for name in stated if name in fixed]:
        raise wrong_call(f"{source}: varies {both[0]}, which an option fixes. Drop one of them.")
    checked = {name: _checked(name, values, source) for name, values in stated.items()}
    if settings.feature_width and (idle := OF_PIXELS & checked.keys()):
        raise wrong_call(f"{source}: varies {min(idle)}, which feature files do not use. Drop it.")
    heads = listed_values(checked, "head", head)
    if unused := [name for name in checked if name in unused_by(*heads, fine_tune=fine_tune)]:
        raise wrong_call(
            f"{source}: varies {unused[0]}, which the head {' or '.join(heads)} does not use. "
            "Drop it from the space."
        )
    return checked


def listed_values(space: Space, name: str, otherwise: Any) -> list[Any]:
    """Returns the values that a space lists for a setting, or else the one given value."""
    values = space.get(name)
    return values if isinstance(values, list) else [otherwise]


def _checked(name: str, values: Any, source: str) -> list[Any] | Range:
    def check(value: Any) -> Any:
        return getattr(Settings.checked({name: value}, source), name)

    if name not in SEARCHABLE:
        raise wrong_call(f"{source}: cannot vary {name!r}. Choose from: {', '.join(SEARCHABLE)}.")
    if not isinstance(values, Mapping):
        listed = list(dict.fromkeys(map(check, values if isinstance(values, list) else [values])))
        if not listed or (
            name == "head" and any(head_named(n).fitting == "patches" for n in listed)
        ):
            raise wrong_call(f"{source}: {name} needs one or more values that `train` accepts.")
        return listed
    try:
        bounds = Range(**values)
    except ValidationError:
        bounds = None
    if not bounds or name in _LISTS_ONLY or not (0 if bounds.log else -1) < bounds.min < bounds.max:
        raise wrong_call(
            f"{source}: {name} must be a list, or a rising range such as "
            "{ min = 1e-5, max = 1e-3, log = true }. patience and the settings of the features "
            "must be lists."
        )
    return bounds.model_copy(update={"min": check(bounds.min), "max": check(bounds.max)})

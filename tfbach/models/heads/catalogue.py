"""The table of heads. Everything that differs between heads is an attribute of its entry.

It imports no TensorFlow, so that `--help` and the checks before training stay quick.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from tfbach.config import Settings
from tfbach.errors import wrong_call

if TYPE_CHECKING:
    import keras

Fitting = Literal["epochs", "solver", "patches", "end to end"]

_STEPS = ("learning_rate", "epochs", "patience", "validate_every", "keep", "batch_size", "window")
_ON_FEATURES = ("stain_copies", "scheduler")
_ON_PIXELS = ("augment", "encoder_share", "encoder_learning_rate", "token_share")
_FITTING_SETTINGS: dict[Fitting, tuple[str, ...]] = {
    "epochs": (*_STEPS, "optimizer", "l2", "refit", *_ON_FEATURES),
    "solver": ("penalty", "refit", *_ON_FEATURES),
    "patches": (*_STEPS, "optimizer", "l2"),
    "end to end": (*_STEPS, "refit", *_ON_PIXELS),
}
_ORDER = ("scan", "shuffle_patches")
_DENSE = ("initializer", "dropout")
_BILSTM = ("units", "join", "backward", *_DENSE)

PAPER_GRID: dict[str, list[Any]] = {
    "scan": [1, 2, 3],
    "learning_rate": [1e-4, 1e-3],
    "optimizer": ["sgdm", "rmsprop", "adam"],
    "dropout": [0.4, 0.5, 0.6, 0.7],
    "patience": [0, 5],
}


@dataclass(frozen=True)
class Head:
    """One way to classify a sequence of patch features.

    Attributes:
        layers: Builds the layers that follow the encoder, from the number of classes and the
            settings. `architectures.classifier` adds the usual last three to a pooling layer.
        own_settings: The settings that `layers` reads.
        passes: How often a sequence holds its grid. 0 if the order of patches does not matter.
        fitting: "epochs" of gradient descent on cached features; a "solver" for logistic
            regression; or epochs on single "patches" with the encoder, as `baseline` does.
            `fine_tune` replaces it by "end to end".
        space: What `tune` searches by default, less the settings that the head does not use.
        control_of: The head that this one is compared with by adding `--head` to the same command.
            That head's settings are then accepted, and a note names the unused ones.
    """

    layers: Callable[[int, Settings], list[keras.Layer]]
    own_settings: tuple[str, ...] = ()
    passes: int = 0
    fitting: Fitting = "epochs"
    space: Mapping[str, list[Any]] = field(default_factory=lambda: PAPER_GRID)
    control_of: str | None = None

    def fitted(self, fine_tune: bool) -> Fitting:
        """Returns how the head is fitted, with or without `fine_tune`."""
        return "end to end" if fine_tune else self.fitting

    def settings(self, fine_tune: bool = False) -> set[str]:
        """Of the settings that depend on the head, returns those that have an effect on it."""
        order = _ORDER if self.passes else ()
        return {*self.own_settings, *order, *_FITTING_SETTINGS[self.fitted(fine_tune)]}


def _architecture(name: str) -> Callable[[int, Settings], list[keras.Layer]]:
    return lambda *given: resolve_name(f"{__package__}.architectures:{name}")(*given)


HEADS: dict[str, Head] = {
    "bilstm": Head(_architecture("bilstm"), _BILSTM, passes=1),
    "lstm": Head(_architecture("lstm"), ("units", *_DENSE), passes=1, control_of="bilstm"),
    "fourway": Head(_architecture("fourway"), _BILSTM, passes=2),
    "attention": Head(_architecture("attention"), ("attention_units", *_DENSE)),
    "linear": Head(
        _architecture("linear"),
        fitting="solver",
        space={"penalty": [0.003, 0.01, 0.03, 0.1, 0.3, 1.0]},
    ),
    "mean": Head(_architecture("mean"), _DENSE, control_of="bilstm"),
    "vote": Head(_architecture("vote"), fitting="patches"),
}


def head_named(name: str) -> Head:
    """Returns a head's entry, or refuses a name that has none."""
    if name not in HEADS:
        raise wrong_call(f"Setting head cannot be {name!r}. Choose from: {', '.join(HEADS)}.")
    return HEADS[name]


def fitting_of(settings: Settings) -> Fitting:
    """Returns how the settings' head is fitted."""
    return head_named(settings.head).fitted(settings.fine_tune)


def unused_by(*heads: str, fine_tune: bool = False) -> set[str]:
    """Returns the settings that some head uses, and none of these does."""
    used = {name for head in heads for name in head_named(head).settings(fine_tune)}
    every = (head.settings(tuned) for head in HEADS.values() for tuned in (False, True))
    return set().union(*every) - used

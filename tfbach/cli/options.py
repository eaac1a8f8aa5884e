"""Gives a command an option for each setting that its Python call takes."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from tfbach.extraction.engines.catalogue import ENGINES
from tfbach.models.heads.catalogue import HEADS
from tfbach.setting_groups import DECLARED, keywords_of

Command = Callable[..., None]

_TABLES = {
    "head": [name for name, head in HEADS.items() if head.fitting != "patches"],
    "engine": list(ENGINES),
}
# These may be on without being asked for, so each also has a flag that turns it off.
_ON_BY_CONTEXT = ("augment", "class_weights", "refit", "track", "whole_slides")
_SOURCES = {
    "config": (Path, "FILE", "A TOML file of settings, such as a run's config.toml."),
    "preset": (
        str,
        "NAME",
        "A recipe. quick: a frozen ViT and logistic regression. accurate: that ViT fine-tuned. "
        "pathology: the Midnight encoder. paper: the paper's protocol, whose random split leaks "
        "patients. Without a preset: the paper's BiLSTM, with patients kept apart.",
    ),
}
_PLACEHOLDERS = {int: "N", float: "X", str: "TEXT"}


def with_settings(call: str) -> Callable[[Command], Command]:
    """Replaces a command's `**settings` by the options of the public call with this name."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = list(filter(None, map(_option_for, keywords_of(call))))
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in own + added}
        return command

    return decorate


def _option_for(name: str) -> inspect.Parameter | None:
    if name in _SOURCES:
        parsed_as, metavar, description = _SOURCES[name]
        return _option(name, parsed_as, description, metavar=metavar)
    annotation, setting = DECLARED[name]
    if isinstance(setting.default, dict):  # A mapping can be given in a file only.
        return None
    kind, choices = _plain_type(setting.stored_as or annotation)
    choices = tuple(_TABLES.get(name, choices))
    return _option(
        name,
        kind,
        f"{setting.help} One of: {', '.join(choices)}." if choices else setting.help,
        rich_help_panel=setting.heading,
        show_default=False if setting.default is None or kind is bool else str(setting.default),
        metavar="NAME" if choices else _PLACEHOLDERS.get(kind),
    )


def _option(name: str, kind: Any, description: str, **extra: Any) -> inspect.Parameter:
    flag = f"--{name.replace('_', '-')}"
    flags = f"{flag}/--no-{flag[2:]}" if name in _ON_BY_CONTEXT else flag
    option = typer.Option(flags, help=description, **extra)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _plain_type(annotation: Any) -> tuple[type, tuple[str, ...]]:
    """Returns the type that the option is parsed as, and its choices, for `Settings` to check."""
    if get_origin(annotation) is Literal:
        return str, get_args(annotation)
    return _plain_type(get_args(annotation)[0]) if get_args(annotation) else (annotation, ())

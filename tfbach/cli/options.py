"""Gives a command an option for each setting that its Python call takes."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from tfbach.extraction.engines.catalogue import ENGINES
from tfbach.models.heads.catalogue import HEADS
from tfbach.presets import PRESETS
from tfbach.setting_groups import DECLARED, keywords_of

Command = Callable[..., None]

_TABLES = {
    "head": [name for name, head in HEADS.items() if head.fitting != "patches"],
    "engine": list(ENGINES),
}
# These may be on without being asked for, so each also has a flag that turns it off.
_ON_BY_CONTEXT = ("augment", "class_weights", "refit", "track", "whole_slides")
_SOURCES = {
    "config": (Path, "A TOML file of settings, such as a run's config.toml."),
    "preset": (str, f"A named set of settings: {', '.join(PRESETS)}."),
}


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
        return _option(name, *_SOURCES[name])
    annotation, setting = DECLARED[name]
    if isinstance(setting.default, dict):  # A mapping can be given in a file only.
        return None
    kind, choices = _plain_type(setting.stored_as or annotation)
    return _option(
        name,
        kind,
        setting.help,
        rich_help_panel=setting.heading,
        show_default=False if setting.default in (None, False) else str(setting.default),
        metavar="|".join(_TABLES.get(name, choices)) or None,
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

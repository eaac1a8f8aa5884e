"""Gives a command an option for each setting, from the one place where settings are declared."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from tfbach.config import PRESETS, Settings

Command = Callable[..., None]


def with_settings(*wanted: str) -> Callable[[Command], Command]:
    """Replaces a command's `**options` by `--config` and the settings of these groups or names."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [_option("config", Path, "A TOML file of settings, such as a run's config.toml.")]
        if "Input" in wanted:
            added.append(_option("preset", str, f"A named set of settings: {', '.join(PRESETS)}."))
        for name, field in Settings.model_fields.items():
            group = Settings.group_of(name)
            if {name, group} & set(wanted) and not isinstance(field.default, dict):
                kind, choices = _plain_type(field.annotation)
                shown = False if field.default in (None, False) else str(field.default)
                extra = {"rich_help_panel": group, "show_default": shown, "metavar": choices}
                added.append(_option(name, kind, field.description or "", **extra))
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in own + added}
        return command

    return decorate


def _option(name: str, kind: Any, description: str, **extra: Any) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", help=description, **extra)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _plain_type(annotation: Any) -> tuple[type, str | None]:
    """Returns the type that the option is parsed as, and its choices, for `Settings` to check."""
    if get_origin(annotation) is Literal:
        return str, "|".join(get_args(annotation))
    return _plain_type(get_args(annotation)[0]) if get_args(annotation) else (annotation, None)

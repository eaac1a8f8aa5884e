"""Checked settings, and how a call's options, TOML file and preset become them."""

import difflib
import inspect
import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

import tomli_w
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
)

from tfbach.errors import wrong_call
from tfbach.formats import FORMAT_VERSION, check_format, current_config
from tfbach.presets import preset_values
from tfbach.setting_groups import CALLS, DECLARED, keywords_of

Call = TypeVar("Call", bound=Callable[..., Any])

if TYPE_CHECKING:

    class _Declared(BaseModel):
        def __init__(self, **settings: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

else:
    _Declared = create_model(
        "_Declared",
        **{
            name: (setting.stored_as or kind, Field(setting.default, **setting.rules))
            for name, (kind, setting) in DECLARED.items()
        },
    )


class Settings(_Declared):
    """A checked value for every setting in `tfbach.setting_groups`. Unknown names are refused.

    Example:
        >>> tfbach.Settings(downsamples=[4, "whole", 2]).factors
        (2, 4, 'whole')
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("patient_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"it is not a regular expression ({error})") from error
        return pattern

    @field_validator("folder", "clinical", mode="before")
    @classmethod
    def _is_path(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("encoder", mode="before")
    @classmethod
    def _names_encoders(cls, value: Any) -> str:
        listed = value if isinstance(value, list | tuple) else [value]
        names = (
            _encoder_names(value) if isinstance(value, str) else [str(n).strip() for n in listed]
        )
        if not names or not all(names):
            raise ValueError("an encoder's name is empty")
        return ",".join(name.replace(",", ",,") for name in dict.fromkeys(names))

    @field_validator("positive", "class_order", mode="before")
    @classmethod
    def _lists_classes(cls, value: Any) -> str | None:
        if isinstance(value, list | tuple):
            return ",".join(str(name).replace(",", ",,") for name in value)
        return None if value is None else str(value)

    @field_validator("downsamples", mode="before")
    @classmethod
    def _lists_factors(cls, value: Any) -> str:
        items = value if isinstance(value, list | tuple) else str(value).split(",")
        factors = {str(item).strip().lower() for item in items or [""]}
        numbers = factors - {"whole"}
        if not all(factor.isdecimal() and 1 <= int(factor) <= 16 for factor in numbers):
            raise ValueError("give whole numbers from 1 to 16, or the word whole, as in 2,whole")
        return ",".join(map(str, [*sorted(set(map(int, numbers))), *factors - numbers]))

    @field_validator("encoder_mean", "encoder_std", mode="before")
    @classmethod
    def _lists_channels(cls, value: Any, field: ValidationInfo) -> str | None:
        if value is None:
            return None
        text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        with suppress(ValueError):
            numbers = [float(n) for n in re.findall(r"[^\s,;()\[\]]+", text)]
            divides_by_zero = field.field_name == "encoder_std" and 0 in numbers
            if len(numbers) in (1, 3) and all(0 <= n <= 1 for n in numbers) and not divides_by_zero:
                return ",".join(map(str, numbers * (3 // len(numbers))))
        raise ValueError("give one or three numbers between 0 and 1, as in 0.485,0.456,0.406")

    @field_validator("orientations")
    @classmethod
    def _is_a_group(cls, count: int) -> int:
        if count not in (1, 2, 4, 8):
            raise ValueError("choose 1, 2, 4 or 8")
        return count

    @property
    def encoders(self) -> list[str]:
        """The encoders, in the order in which their features are joined."""
        return _split_names(self.encoder)

    def classes_in(self, name: str, classes: Sequence[str]) -> list[str]:
        """Returns the class names that the setting `positive` or `class_order` lists."""
        text = getattr(self, name)
        return [text] if text in classes else _split_names(text) if text else []

    @property
    def factors(self) -> tuple[int | Literal["whole"], ...]:
        """The downsamples, finest first."""
        return tuple("whole" if n == "whole" else int(n) for n in self.downsamples.split(","))

    @property
    def on_bags(self) -> bool:
        """Whether resolved settings are for whole slides or feature files, which are bags."""
        return bool(self.whole_slides or self.feature_width)

    def kind_settings(self) -> dict[str, Any]:
        """Returns the settings that have new data read as the same kind of sample as a run's."""
        return {
            "whole_slides": bool(self.whole_slides) if not self.feature_width else None,
            "feature_width": self.feature_width,
            "per_patient": self.per_patient,
        }

    def states(self, name: str) -> bool:
        """Tells whether a setting was given, as against left to its default."""
        return name in self.model_fields_set

    def stated(self) -> dict[str, Any]:
        """Returns the settings that were given."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def replace(self, **changes: Any) -> Self:
        """Returns a checked copy with some settings changed."""
        return self.checked(self.stated() | changes)

    @classmethod
    def checked(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Builds settings, or raises one error that names every wrong one."""
        try:
            return cls(**values)
        except ValidationError as error:
            faults = " ".join(_describe(fault) for fault in error.errors())
            raise wrong_call(f"{source}: {faults}" if source else faults) from None


def _split_names(text: str) -> list[str]:
    """Splits at single commas. A doubled comma stands for a comma within a name."""
    return [name.strip().replace(",,", ",") for name in re.split("(?<!,),(?!,)", text)]


def _encoder_names(text: str) -> list[str]:
    """Splits names as a user typed them, but not at the commas within a path that exists."""
    pieces, names = re.split("(?<!,),(?!,)", text), []
    while pieces:
        joined = (",".join(pieces[:end]) for end in range(len(pieces), 1, -1))
        path = next((p for p in joined if _exists(p.strip())), None)
        names += [path.strip()] if path else _split_names(pieces[0])
        del pieces[: path.count(",") + 1 if path else 1]
    return names


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111, as these never raise


def _describe(fault: Mapping[str, Any]) -> str:
    name = str(fault["loc"][0])
    if fault["type"] != "extra_forbidden":
        return f"Setting {name} cannot be {fault['input']!r}: {fault['msg']}."
    near = difflib.get_close_matches(name, DECLARED, n=1)
    remedy = f"Did you mean {near[0]}?" if near else "See `tfbach train --help` for the settings."
    return f"Unknown setting {name!r}. {remedy}"


def read_toml(path: Path) -> dict[str, Any]:
    """Reads a TOML file that the user named."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise wrong_call(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except ValueError as error:
        raise wrong_call(f"{path}: not valid TOML in UTF-8 ({error}). Correct it.") from error


def config_text(values: Mapping[str, Any]) -> str:
    """Returns the text of a file with these settings, which `--config` accepts."""
    return tomli_w.dumps({"format": FORMAT_VERSION, **values})


class Sources(NamedTuple):
    """The values that a call was given. Each source overrides the one before it."""

    preset: dict[str, Any]
    file: dict[str, Any]
    options: dict[str, Any]

    def settings(self) -> Settings:
        """Returns the checked settings."""
        return Settings.checked(self.preset | self.file | self.options)


def read_config(path: Path) -> Sources:
    """Returns the settings that a TOML file states, and those of any preset that it names."""
    values = read_toml(path)
    values = current_config(values, check_format(values.pop("format", FORMAT_VERSION), path))
    preset = preset_values(values.pop("preset", None))
    Settings.checked(values, str(path))
    return Sources(preset, values, {})


def sources_of(call: str, keywords: Mapping[str, Any]) -> Sources:
    """Returns the values given to a public call, and refuses an option that it would ignore.

    A preset or a file may hold settings for other calls too, and those are dropped.
    """
    accepted = keywords_of(call)
    options = {name: value for name, value in keywords.items() if value is not None}
    for name in options:
        takers = [other for other in CALLS if name in keywords_of(other)]
        if takers and name not in accepted:
            raise wrong_call(
                f"`{call}` does not use the setting {name}. Drop it. It is for {', '.join(takers)}."
            )
    path, preset = options.pop("config", None), preset_values(options.pop("preset", None))
    file = read_config(Path(path)) if path else Sources({}, {}, {})
    kept = (
        {n: v for n, v in each.items() if n in accepted}
        for each in (preset | file.preset, file.file)
    )
    return Sources(next(kept), next(kept), options)


def lists_settings(call: Call) -> Call:
    """Spells out a public call's `**settings` in its signature, for `help` and notebooks."""
    signature = inspect.signature(call)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=DECLARED[name][1].default if name in DECLARED else None,
        )
        for name in keywords_of(call.__qualname__)
    ]
    call.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    return call

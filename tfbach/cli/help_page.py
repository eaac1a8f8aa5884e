"""Each command's `--help`: an example, the everyday options, and then the others by topic."""

from collections import defaultdict
from typing import Any, NamedTuple

from typer.core import TyperCommand

_NAME_COLUMN = 26


class Guide(NamedTuple):
    """A command's examples, without `tfbach COMMAND`, and the options that most users need."""

    examples: tuple[str, ...]
    everyday: str = ""


_TRAINING = "out preset encoder head mpp sensitivity positive seed config"
GUIDES = {
    "demo": Guide(("--out my-demo",)),
    "download": Guide(("bach --out bach", "weights --encoder dino-small")),
    "inspect": Guide(
        ("cohort.csv", "slides --preview previews"),
        "rows deep preview json mpp patient_pattern patient_column label_column",
    ),
    "features": Guide(
        ("cohort.csv --out features.h5", "slides --whole-slides --out for-stamp --layout stamp"),
        "out layout embeddings preset encoder engine mpp",
    ),
    "train": Guide(
        ("cohort.csv --out runs/mine --preset quick", "cohort.csv --out runs/paper"),
        f"{_TRAINING} final",
    ),
    "crossval": Guide(
        ("cohort.csv --out runs/cv --preset quick --folds 5",), f"{_TRAINING} folds repeats group"
    ),
    "tune": Guide(
        ("cohort.csv --out runs/grid --preset quick",),
        "out space search trials preset encoder head seed config",
    ),
    "baseline": Guide(
        ("cohort.csv --out runs/vote --window 4",), "out preset encoder epochs window config"
    ),
    "evaluate": Guide(("runs/mine other.csv --out results",), "out mpp robustness"),
    "compare": Guide(("runs/mine runs/paper --out compared",)),
    "calibrate": Guide(
        ("runs/mine other.csv --out runs/ours --coverage 0.9",),
        "out coverage sensitivity specificity positive mpp",
    ),
    "predict": Guide(
        ("runs/mine photo.tif", "runs/mine cohort.csv --by patient --out answers.csv"),
        "out by explain explain_class mpp",
    ),
    "map": Guide(("runs/mine slide.svs --out maps/slide",), "out measurements side mpp"),
    "export": Guide(("runs/mine --out serving/mine",)),
    "doctor": Guide(("--encoder dino-small",)),
    "cache": Guide(("--clear",)),
}


class GuidedCommand(TyperCommand):
    """A command whose help follows its entry in `GUIDES`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return [*(_row(each)[0] for each in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        guide = GUIDES[str(self.name)]
        with formatter.section("Example"):
            for example in guide.examples:
                formatter.write(f"  tfbach {self.name} {example}\n")
        first = "Everyday options" if guide.everyday else "Options"
        named = {str(each.name): each for each in self.get_params(ctx) if each.name != "help"}
        sections: dict[str, list] = defaultdict(list, {"Arguments": [], first: []})
        sections[first] += [named.pop(name) for name in guide.everyday.split()]
        for each in named.values():
            if each.param_type_name == "argument":
                sections["Arguments"].append(each)
            elif guide.everyday:
                sections[getattr(each, "rich_help_panel", None) or "Other options"].append(each)
            else:
                sections[first].append(each)
        for heading, parameters in sections.items():
            if parameters:
                with formatter.section(heading):
                    formatter.write_dl(list(map(_row, parameters)), col_max=_NAME_COLUMN)


def _row(parameter: Any) -> tuple[str, str]:
    """Returns a parameter as it is typed, and its description with any default."""
    if parameter.param_type_name == "argument":
        typed = (parameter.metavar or parameter.name.upper()) + "..." * (parameter.nargs < 0)
        return typed, parameter.help
    typed, shown = ", ".join(parameter.opts + parameter.secondary_opts), parameter.show_default
    if parameter.is_flag:
        return typed, parameter.help
    default = shown if isinstance(shown, str) else parameter.default
    ending = " Required." if parameter.required else f" Default: {default}." * (default is not None)
    return f"{typed} {parameter.metavar}", parameter.help + ending

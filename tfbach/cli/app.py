"""The `tfbach` command. Each verb makes one call of the library and prints what comes back."""

import atexit
import gc
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option, echo

import tfbach
from tfbach.cli import output
from tfbach.cli.exit_status import explained_ending
from tfbach.cli.help_page import GuidedCommand
from tfbach.cli.inspection import cohort_json, cohort_text
from tfbach.cli.options import with_settings

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = typer.Typer(
    help="Classify breast histology photos, tiles, slide regions and whole slides.\n\n"
    "Start with `tfbach inspect DATA`, then `tfbach train DATA --out RUN --preset quick`. "
    "`tfbach COMMAND --help` has an example.\n\n"
    "Research software, not a medical device.",
    rich_markup_mode=None,
    context_settings={"max_content_width": 100},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
command = partial(app.command, cls=GuidedCommand)

Data = Annotated[Path, Argument(help="A folder of images or slides, or a CSV or Excel manifest.")]
RunOut = Annotated[Path, Option(metavar="DIR", help="The run's folder. An unfinished run resumes.")]
RunIn = Annotated[Path, Argument(help="The folder that a training command wrote.")]


@command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="A folder for its files.")] = Path(
        "tfbach-demo"
    ),
) -> None:
    """Train, evaluate, export and predict on generated images."""
    echo(tfbach.demo(out))


@command()
@with_settings("download")
def download(
    what: Annotated[
        str,
        Argument(
            metavar="bach|weights", help="The BACH data set (10.4 GB), or the weights of --encoder."
        ),
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder for BACH.", show_default="bach")
    ] = None,
    **settings: Any,
) -> None:
    """Fetch BACH or an encoder's weights."""
    echo(tfbach.download(what, out, **settings))


@command()
@with_settings("inspect")
def inspect(
    data: Data,
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    rows: Annotated[bool, Option("--rows", help="List every sample too.")] = False,
    deep: Annotated[
        bool, Option("--deep", help="Decode every sample, to find damaged files.")
    ] = False,
    preview: Annotated[
        Path | None,
        Option(metavar="DIR", help="A new folder for pictures of the samples and their patches."),
    ] = None,
    **settings: Any,
) -> None:
    """Show a cohort's classes, patients and problems, without training."""
    cohort = tfbach.inspect(data, deep=deep, preview=preview, **settings)
    echo(cohort_json(cohort) if json else cohort_text(cohort, rows=rows))
    raise typer.Exit(1 if cohort.failures() else 0)


@command()
@with_settings("features")
def features(
    data: Data,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A new HDF5 file for the features.")
    ] = None,
    layout: Annotated[
        Any,
        Option(
            parser=str,
            metavar="TOOL",
            help="Make --out a folder with a file for each slide, for trident, clam or stamp.",
        ),
    ] = None,
    embeddings: Annotated[
        Path | None, Option(metavar="FILE", help="A new CSV file with each sample's mean features.")
    ] = None,
    **settings: Any,
) -> None:
    """Encode a cohort's patches into the cache."""
    result = tfbach.features(data, out, layout=layout, embeddings=embeddings, **settings)
    echo(result)
    output.finish(result.problems, result.cohort.notes())


@command()
@with_settings("train")
def train(
    data: Data,
    out: RunOut,
    final: Annotated[
        bool, Option("--final", help="Train on the test samples too, for deployment.")
    ] = False,
    **settings: Any,
) -> None:
    """Train one model, and test it on held-out patients."""
    echo(tfbach.train(data, out, final=final, **settings))


@command()
@with_settings("crossval")
def crossval(data: Data, out: RunOut, **settings: Any) -> None:
    """Cross-validate, keeping patients apart."""
    echo(tfbach.crossval(data, out, **settings))


@command()
@with_settings("tune")
def tune(
    data: Data,
    out: RunOut,
    space: Annotated[
        Path | None,
        Option(metavar="FILE", help="A TOML search space.", show_default="the head's own"),
    ] = None,
    search: Annotated[
        Any, Option(parser=str, metavar="NAME", help="One of: grid, random, bayesian, hyperband.")
    ] = "grid",
    trials: Annotated[
        int | None, Option(metavar="N", help="Stop after this many trainings.")
    ] = None,
    **settings: Any,
) -> None:
    """Search settings with keras-tuner, and test the winner."""
    run = tfbach.tune(data, out, space=space, search=search, trials=trials, **settings)
    if run is None:
        output.say("This worker has finished. The chief writes the run.")
    else:
        echo(f"Validation accuracy, %:\n{run.trials_table.to_string(index=False)}\n\n{run}")


@command()
@with_settings("baseline")
def baseline(data: Data, out: RunOut, **settings: Any) -> None:
    """Fine-tune a patch classifier with majority vote.

    Unless told otherwise, it takes the paper's ResNet50, sgdm and no patience.
    """
    echo(tfbach.baseline(data, out, **settings))


@command()
@with_settings("evaluate")
def evaluate(
    run: RunIn,
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the results.")],
    **settings: Any,
) -> None:
    """Score a run on another cohort."""
    results = tfbach.evaluate(run, data, out, **settings)
    echo(results)
    output.finish(results.problems)


@command()
def compare(
    runs: Annotated[list[str], Argument(help="Runs or evaluations with the same test samples.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the comparison.")],
    seed: Annotated[int, Option(metavar="N", help="Seed of the bootstrap.")] = 0,
) -> None:
    """Compare models on the same test samples, by a paired bootstrap."""
    echo(tfbach.compare(runs, out, seed=seed))


@command()
@with_settings("calibrate")
def calibrate(
    run: RunIn,
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the calibrated run.")],
    **settings: Any,
) -> None:
    """Recalibrate a run on your own labelled patients, without training."""
    echo(tfbach.calibrate(run, data, out, **settings))


@command()
@with_settings("predict")
def predict(
    run: Annotated[Path, Argument(help="A run's folder, or an export's.")],
    inputs: Annotated[
        list[str], Argument(help="Images, slides, feature files, folders, manifests.")
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new CSV file.", show_default="stdout")
    ] = None,
    explain: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder for each patch's contribution.")
    ] = None,
    explain_class: Annotated[
        str | None,
        Option(
            metavar="CLASS", help="The class to explain, or all.", show_default="the predicted one"
        ),
    ] = None,
    by: Annotated[
        Any, Option(parser=str, metavar="UNIT", help="A row for each sample, or each patient.")
    ] = "sample",
    server: Annotated[str | None, Option(metavar="URL", help="Compute on TF Serving.")] = None,
    **settings: Any,
) -> None:
    """Classify images, outlined regions, whole slides or feature files."""
    from tfbach.tables import to_csv

    output.skip_unused_imports("sklearn", *([] if explain else ["matplotlib"]))
    predictions = tfbach.predict(
        run,
        inputs,
        out,
        explain=explain,
        explain_class=explain_class,
        by=by,
        server=server,
        **settings,
    )
    if out is None:
        echo(to_csv(predictions.table, line_end="\n"), nl=False)
    output.finish(predictions.problems, predictions.notes)


@command("map")
@with_settings("map")
def map_slide(
    run: Annotated[Path, Argument(help="A run's folder, or an export's.")],
    slides: Annotated[list[Path], Argument(help="Slides, folders or manifests.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="The map's folder. An unfinished map resumes.")
    ],
    side: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Patches on a side of the sliding window.",
            show_default="as in training",
        ),
    ] = None,
    measurements: Annotated[
        bool, Option("--measurements", help="Give QuPath each patch's probabilities too.")
    ] = False,
    **settings: Any,
) -> None:
    """Classify all the tissue on slides, and draw it."""
    output.skip_unused_imports("sklearn")
    echo(maps := tfbach.map(run, slides, out, side=side, measurements=measurements, **settings))
    output.finish(getattr(maps, "problems", ()))


@command()
def export(
    run: RunIn,
    out: Annotated[
        Path, Option(metavar="DIR", help="A folder that gets a numbered version, as in DIR/1.")
    ],
    format: Annotated[
        Any, Option(parser=str, metavar="NAME", help="savedmodel, or litert for phones.")
    ] = "savedmodel",
    precision: Annotated[
        str, Option(metavar="NAME", help="For a SavedModel: float32 or bfloat16.")
    ] = "float32",
    quantize: Annotated[bool, Option("--quantize", help="For LiteRT: 8-bit weights.")] = False,
    register: Annotated[
        str | None, Option(metavar="NAME", help="Register it, for `mlflow models serve`.")
    ] = None,
) -> None:
    """Export a run for TF Serving, MLflow or a phone."""
    echo(
        tfbach.export(
            run, out, format=format, precision=precision, quantize=quantize, register=register
        )
    )


@command()
@with_settings("doctor")
def doctor(**settings: Any) -> None:
    """Check the versions, device, precision, weights and cache."""
    checkup = tfbach.doctor(**settings)
    echo(checkup)
    raise typer.Exit(0 if checkup.healthy else 1)


@command()
def cache(
    clear: Annotated[bool, Option("--clear", help="Remove all but downloaded weights.")] = False,
) -> None:
    """Show what the cache holds, or clear it."""
    echo(tfbach.cache(clear=clear))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(version("tfbach"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    output.quieten()


def main() -> None:
    """Runs the command line."""
    output.guard_standard_output()
    # Importing TensorFlow and listing tiles make millions of lasting objects. At its default
    # threshold of 700, Python's garbage collector spends over a fifth of that time looking at them.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # This spares a last collection of them all.
    with explained_ending():
        app(prog_name="tfbach")

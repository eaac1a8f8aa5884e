"""Every setting, declared once, and the settings that each public call takes.

The command line's options, the TOML file's keys, `Settings` and the keywords that an editor offers
and checks all come from these classes. To add a setting, add it to the group whose calls use it.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Literal, Protocol, TypedDict, get_type_hints

SMALLEST_PATCH = 8


class Setting:
    """A setting's default, its heading and line in `--help`, and its bounds, such as `ge=1`.

    Args:
        stored_as: The type that it has in `Settings`, if callers may also give other types.
    """

    def __init__(
        self, default: Any, heading: str, help: str, stored_as: Any = None, **rules: Any
    ) -> None:
        self.default, self.heading, self.help = default, heading, help
        self.stored_as, self.rules = stored_as, rules


class KerasModel(Protocol):
    """A `keras.Model`, described without importing Keras."""

    def save(self, filepath: Any) -> None: ...


Encoder = str | PathLike[str] | KerasModel


class _Files(TypedDict, total=False):
    # `folder` and `clinical` belong to DATA, so they are not saved with a run either.
    folder: Annotated[
        str | PathLike[str] | None,
        Setting(
            None,
            "Input",
            "The folder with the manifest's files, if it is not the manifest's own.",
            str | None,
            exclude=True,
        ),
    ]
    mpp: Annotated[
        float | None,
        Setting(None, "Input", "Pixel size in µm, for files that state none.", ge=0.05, le=20),
    ]


class _Input(_Files, total=False):
    clinical: Annotated[
        str | PathLike[str] | None,
        Setting(
            None,
            "Input",
            "A table with a row for each patient, which gives the labels.",
            str | None,
            exclude=True,
        ),
    ]
    whole_slides: Annotated[
        bool | None,
        Setting(
            None,
            "Input",
            "Take each slide's tissue as one sample, and ignore outlines. By default, only slides "
            "with no outlines are read so.",
        ),
    ]
    per_patient: Annotated[
        bool, Setting(False, "Input", "Train on a patient's slides or feature files as one sample.")
    ]
    patient_pattern: Annotated[
        str | None,
        Setting(
            None,
            "Input",
            "A regular expression whose first group is the patient in a file's path, such as "
            "'case([0-9]+)'. none turns off the search for ids in names.",
        ),
    ]
    patient_column: Annotated[
        str | None,
        Setting(
            None, "Input", "Heading of the manifest's patient column, if it is not recognised."
        ),
    ]
    label_column: Annotated[
        str | None,
        Setting(None, "Input", "Heading of the manifest's label column, if it is not recognised."),
    ]
    class_level: Annotated[
        int | None,
        Setting(
            None, "Input", "Which level of folders under DATA holds the classes, from 1.", ge=1
        ),
    ]
    label_map: Annotated[
        dict[str, str], Setting({}, "Input", "New names for labels. An empty name drops the class.")
    ]
    normal: Annotated[
        Literal["none", "windows", "scattered"],
        Setting("none", "Input", "Sample a Normal class from the unannotated tissue of slides."),
    ]
    normal_samples: Annotated[
        int, Setting(8, "Input", "Normal samples to take from each slide.", ge=1)
    ]
    max_patches: Annotated[
        int | None, Setting(None, "Input", "Leave out regions with more patches than this.", ge=1)
    ]


class _FeatureFiles(TypedDict, total=False):
    extractor: Annotated[
        str | None,
        Setting(
            None, "Input", "The model that made the feature files. By default, the one they name."
        ),
    ]
    feature_width: Annotated[
        int | None,
        Setting(None, "Input", "Features of a patch that the feature files must have.", ge=1),
    ]


class _EncoderName(TypedDict, total=False):
    encoder: Annotated[
        Encoder | Sequence[Encoder],
        Setting(
            "googlenet",
            "Features",
            "A name such as googlenet, resnet50, dinov2-base or midnight; a checkpoint's hub name "
            "or folder; or a .keras file. Join several with commas.",
            str,
        ),
    ]


class _Encoder(_EncoderName, total=False):
    tokens: Annotated[
        Literal["declared", "class", "mean", "both"],
        Setting(
            "declared",
            "Features",
            "A ViT's features: its class token, its mean patch token or both.",
        ),
    ]
    encoder_size: Annotated[
        int | None,
        Setting(
            None,
            "Features",
            "The side in pixels that the encoder takes, in place of its own.",
            ge=SMALLEST_PATCH,
            le=1024,
        ),
    ]
    encoder_mean: Annotated[
        str | float | Sequence[float] | None,
        Setting(
            None,
            "Features",
            "What the encoder subtracts from RGB values of 0 to 1, in place of its own mean, such "
            "as 0.485,0.456,0.406.",
            str | None,
        ),
    ]
    encoder_std: Annotated[
        str | float | Sequence[float] | None,
        Setting(
            None,
            "Features",
            "The standard deviation that the encoder then divides by, such as 0.229,0.224,0.225.",
            str | None,
        ),
    ]
    resize: Annotated[
        Literal["bicubic", "bilinear"],
        Setting(
            "bicubic",
            "Features",
            "How patches reach the encoder's size. Only bicubic is antialiased.",
        ),
    ]
    stain: Annotated[
        Literal["none", "macenko"],
        Setting("none", "Features", "Normalise the stain of each patch."),
    ]


class _Tiling(TypedDict, total=False):
    scale: Annotated[
        float | None,
        Setting(
            None,
            "Features",
            "The model's pixel size in µm. By default the cohort's median; for slides, 0.5 or "
            "more.",
            ge=0.05,
            le=20,
        ),
    ]
    patch_size: Annotated[
        int,
        Setting(
            256,
            "Features",
            "A patch's side at the model's scale. For a cohort of smaller tiles, the default is "
            "their size.",
            ge=SMALLEST_PATCH,
            le=2048,
        ),
    ]


class _Downsamples(TypedDict, total=False):
    downsamples: Annotated[
        str | int | Sequence[int | str],
        Setting(
            "1",
            "Features",
            "Read each sample at these multiples of the scale, such as 1,2,4. whole is the sample "
            "resized to one patch.",
            str,
        ),
    ]


class _Treatments(TypedDict, total=False):
    orientations: Annotated[
        int,
        Setting(
            1, "Features", "Train and predict on 2 or 4 flips of each sample, or 8 flips and turns."
        ),
    ]
    stain_copies: Annotated[
        int,
        Setting(0, "Features", "Also train on this many copies with altered stain.", ge=0, le=8),
    ]


class _Precision(TypedDict, total=False):
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"],
        Setting(
            "auto",
            "Compute",
            "Type of the matrix products. auto takes bfloat16 where it is native.",
        ),
    ]


class _Compute(_Precision, total=False):
    engine: Annotated[
        str,
        Setting(
            "keras",
            "Compute",
            "The runtime of the encoder. A run predicts with the one it trained with.",
        ),
    ]


class _Cluster(TypedDict, total=False):
    # The scheduler changes no result, so it is not saved, logged or compared.
    scheduler: Annotated[
        str | None,
        Setting(
            None, "Cluster", "A Dask scheduler's address, for features and folds.", exclude=True
        ),
    ]


class _HeadName(TypedDict, total=False):
    head: Annotated[
        str,
        Setting(
            "bilstm",
            "Model",
            "The classifier on the patches' features. Whole slides and feature files default to "
            "attention.",
        ),
    ]


class _Order(TypedDict, total=False):
    scan: Annotated[
        int,
        Setting(2, "Model", "Patch order: 1 by rows, 2 serpentine, 3 in 2 × 2 blocks.", ge=1, le=3),
    ]
    shuffle_patches: Annotated[
        bool,
        Setting(
            False, "Model", "A control: read the patches in a fixed random order, not by a scan."
        ),
    ]


class _Layers(_HeadName, total=False):
    units: Annotated[int, Setting(2000, "Model", "LSTM units in each direction.", ge=1, le=8192)]
    attention_units: Annotated[
        int, Setting(256, "Model", "Units of the attention head.", ge=1, le=8192)
    ]
    join: Annotated[
        Literal["concat", "sum", "mean", "product"],
        Setting("concat", "Model", "How the states of the two directions are joined."),
    ]
    backward: Annotated[
        Literal["whole", "last"],
        Setting(
            "whole", "Model", "Take the backward state after the whole sequence, or the last patch."
        ),
    ]
    initializer: Annotated[
        Literal["glorot", "narrow"],
        Setting(
            "glorot",
            "Model",
            "narrow draws all weights from N(0, 0.01²), as MATLAB did before 2019.",
        ),
    ]
    dropout: Annotated[
        float, Setting(0.6, "Model", "Dropout rate. Regions default to 0.5.", ge=0, lt=1)
    ]


class _Batches(TypedDict, total=False):
    batch_size: Annotated[int, Setting(16, "Training", "Samples in a training step.", ge=1)]


class _Epochs(_Batches, total=False):
    patience: Annotated[
        int,
        Setting(
            5,
            "Training",
            "Early stopping: stop after this many validation checks with no lower loss. 0 is off.",
            ge=0,
        ),
    ]
    validate_every: Annotated[
        int,
        Setting(
            50, "Training", "Steps between validation checks, rounded up to whole epochs.", ge=1
        ),
    ]
    keep: Annotated[
        Literal["average", "last", "best"],
        Setting(
            "average",
            "Training",
            "Keep an average of the epochs' weights, the last weights, or the best check's.",
        ),
    ]
    optimizer: Annotated[
        Literal["sgdm", "rmsprop", "adam"],
        Setting("adam", "Training", "The optimiser. Regions default to rmsprop."),
    ]
    learning_rate: Annotated[float, Setting(1e-4, "Training", "The head's learning rate.", gt=0)]
    l2: Annotated[
        float, Setting(1e-4, "Training", "L2 factor added to the gradient of weights.", ge=0)
    ]
    class_weights: Annotated[
        bool, Setting(False, "Training", "Weigh the loss so that every class counts the same.")
    ]
    epochs: Annotated[int, Setting(30, "Training", "The maximum number of epochs.", ge=1)]
    window: Annotated[
        int,
        Setting(
            2048,
            "Training",
            "Longer sequences give a fresh window of this length each epoch. A whole slide gives "
            "patches from all over it.",
            ge=1,
        ),
    ]


class _Solver(TypedDict, total=False):
    penalty: Annotated[float, Setting(0.1, "Training", "The linear head's L2 factor.", gt=0)]
    refit: Annotated[
        bool,
        Setting(
            False,
            "Training",
            "Train on the validation samples too. There is then no early stopping.",
        ),
    ]


class _Augment(TypedDict, total=False):
    augment: Annotated[
        bool,
        Setting(
            False,
            "Fine-tuning",
            "Crop, turn and tint training samples at random. The default with fine_tune.",
        ),
    ]


class _FineTune(TypedDict, total=False):
    fine_tune: Annotated[
        bool, Setting(False, "Fine-tuning", "Train the encoder together with the head.")
    ]


class _FineTuning(_FineTune, _Augment, total=False):
    encoder_share: Annotated[
        float,
        Setting(
            0.67,
            "Fine-tuning",
            "The share of the encoder's layers to train, from its last.",
            gt=0,
            le=1,
        ),
    ]
    encoder_learning_rate: Annotated[
        float,
        Setting(8e-5, "Fine-tuning", "The peak learning rate of the encoder's last layer.", gt=0),
    ]
    token_share: Annotated[
        float,
        Setting(
            1.0,
            "Fine-tuning",
            "The share of a ViT's tokens that a training step sees (patch dropout).",
            gt=0,
            le=1,
        ),
    ]


class _Seed(TypedDict, total=False):
    seed: Annotated[
        int, Setting(0, "Training", "Seed of the split and the training.", ge=0, lt=2**31)
    ]


class _Split(_Seed, total=False):
    split: Annotated[
        Literal["auto", "random"],
        Setting(
            "auto",
            "Training",
            "auto keeps patients apart. random is the paper's, and leaks patients.",
        ),
    ]


class _Coverage(TypedDict, total=False):
    coverage: Annotated[
        float,
        Setting(
            0.9,
            "Training",
            "How often the conformal set behind the review flag should hold the true class.",
            gt=0,
            lt=1,
        ),
    ]


class _Decision(TypedDict, total=False):
    positive: Annotated[
        str | Sequence[str] | None,
        Setting(
            None,
            "Decision",
            "The classes that the threshold detects, such as InSitu,Invasive. By default, the "
            "carcinomas, or the worse of two classes, such as malignant.",
            str | None,
        ),
    ]
    sensitivity: Annotated[
        float | None,
        Setting(
            None, "Decision", "Choose a threshold with this sensitivity, such as 0.95.", gt=0, lt=1
        ),
    ]
    specificity: Annotated[
        float | None,
        Setting(None, "Decision", "Choose a threshold with this specificity instead.", gt=0, lt=1),
    ]
    class_order: Annotated[
        str | Sequence[str] | None,
        Setting(
            None,
            "Decision",
            "The classes from least to most severe, such as Normal,Benign,InSitu,Invasive.",
            str | None,
        ),
    ]


class _Robustness(TypedDict, total=False):
    robustness: Annotated[
        bool,
        Setting(
            False, "Decision", "Report how many answers a stain shift, a turn or a mirror changes."
        ),
    ]


class _Tracking(TypedDict, total=False):
    track: Annotated[bool, Setting(True, "Compute", "Log the run to MLflow.", exclude=True)]


class _NewRun(_Coverage, _Decision, _Tracking): ...


class _Group(TypedDict, total=False):
    group: Annotated[
        Literal["patient", "site"],
        Setting(
            "patient",
            "Cross-validation",
            "What folds keep apart. site holds out each site in turn.",
        ),
    ]


class _Folds(_Group, total=False):
    folds: Annotated[int, Setting(10, "Cross-validation", "Number of folds.", ge=2)]
    repeats: Annotated[
        int, Setting(1, "Cross-validation", "Times to repeat, with new folds.", ge=1)
    ]


class _File(TypedDict, total=False):
    config: str | PathLike[str] | None


class _Sources(_File, total=False):
    preset: str | None


class _Features(
    _Input, _FeatureFiles, _Encoder, _Tiling, _Downsamples, _Treatments, _Compute, _Cluster
): ...


class EncoderSettings(_Sources, _EncoderName): ...


class PreviewSettings(_Sources, _Tiling, _Order): ...


class InspectSettings(_Sources, _Input, _Tiling, _Order, _Split, _Group): ...


class SplitSettings(_Sources, _HeadName, _FineTune, _Split, _Coverage): ...


class DatasetSettings(
    _Sources, _Tiling, _Downsamples, _HeadName, _Order, _Batches, _Augment, _Seed
): ...


class ModelSettings(_Sources, _Encoder, _Downsamples, _Precision, _Layers, _Seed): ...


class FeaturesSettings(_Sources, _Features, _Split): ...


class TrainSettings(
    _Sources,
    _Features,
    _Layers,
    _Order,
    _Epochs,
    _Solver,
    _FineTuning,
    _Split,
    _NewRun,
    _Robustness,
): ...


class CrossvalSettings(TrainSettings, _Folds): ...


class BaselineSettings(
    _Sources, _Input, _Encoder, _Tiling, _Precision, _Epochs, _Split, _NewRun, _Robustness
): ...


class SaveRunSettings(_Sources, _Features, _HeadName, _Order, _Split, _NewRun, _Robustness): ...


class _NewData(_Sources, _Input, _Compute, _Seed): ...


class EvaluateSettings(_NewData, _Robustness): ...


class CalibrateSettings(_NewData, _NewRun): ...


class InputSettings(_File, _Files): ...


class PredictSettings(InputSettings, _Compute): ...


CALLS: Mapping[str, Any] = {
    "inspect": InspectSettings,
    "features": FeaturesSettings,
    "train": TrainSettings,
    "crossval": CrossvalSettings,
    "tune": TrainSettings,
    "baseline": BaselineSettings,
    "evaluate": EvaluateSettings,
    "calibrate": CalibrateSettings,
    "predict": PredictSettings,
    "map": PredictSettings,
    "download": EncoderSettings,
    "doctor": EncoderSettings,
    "preview": PreviewSettings,
    "split": SplitSettings,
    "dataset": DatasetSettings,
    "build_model": ModelSettings,
    "save_run": SaveRunSettings,
    "hypermodel": TrainSettings,
    "Predictor.predict": InputSettings,
}

# Each setting's type for callers, and its declaration.
DECLARED: dict[str, tuple[Any, Setting]] = {
    name: (hint.__origin__, hint.__metadata__[0])
    for name, hint in get_type_hints(CrossvalSettings, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}


def keywords_of(call: str) -> list[str]:
    """Returns the settings that a public call takes, with `config` and any `preset`."""
    return list(CALLS[call].__annotations__)


def settings_under(*headings: str) -> list[str]:
    """Returns the settings that `--help` lists under these headings."""
    return [name for name, (_, setting) in DECLARED.items() if setting.heading in headings]


# The settings that say how pixels become features, which feature files have no use for.
OF_PIXELS = frozenset({*settings_under("Features"), "engine", "mpp", "whole_slides", "robustness"})

"""What was understood of a cohort, as `inspect` and a notebook show it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tfbach.cohort.names import folded
from tfbach.cohort.sample import PARTS, Sample
from tfbach.imaging.grids import Tiling
from tfbach.phrases import counted, some


def overview(
    samples: Sequence[Sample], tiling: Tiling, origins: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """Returns one sentence each on the samples, classes, patients, scale and split."""
    kinds = Counter(sample.kind for sample in samples)
    layout = f", in the layout of {some(origins['layout'])}" if origins.get("layout") else ""
    return {
        "Samples": " and ".join(counted(count, kind) for kind, count in kinds.items()) + layout,
        "Classes": _classes(samples) + _source(origins, "classes"),
        "Patients": _patients(samples, _source(origins, "patients")),
        "Scale": _scale(samples, tiling),
        "Split": _split(samples),
    }


def _source(origins: Mapping[str, Sequence[str]], topic: str) -> str:
    return f", from {' and '.join(origins[topic])}" if origins.get(topic) else ""


def _classes(samples: Sequence[Sample]) -> str:
    counts = Counter(sample.label for sample in samples if sample.label)
    names = [f"{label} ({count:,})" for label, count in sorted(counts.items())]
    if counts and (unlabelled := len(samples) - counts.total()):
        names.append(f"{unlabelled:,} with no label")
    return some(names, 20) or "none"


def _patients(samples: Sequence[Sample], source: str) -> str:
    known = [folded(sample.patient) for sample in samples if sample.patient]
    if not known:
        return "unknown. Give a patient column or --patient-pattern"
    rest = len(samples) - len(known)
    return f"{len(set(known)):,}{source}" + (
        f"; unknown for {counted(rest, 'sample')}" * bool(rest)
    )


def _scale(samples: Sequence[Sample], tiling: Tiling) -> str:
    if source := next((s.feature_source for s in samples if s.feature_source), None):
        return f"as extracted, with {source} for each patch"
    patches = f"patches of {tiling.patch} pixels"
    sizes = sorted({round(sample.mpp, 3) for sample in samples if sample.mpp})
    if not sizes or not tiling.scale:
        return f"no pixel size (give --mpp if you know it), {patches}"
    text = f"{tiling.scale:g} µm/px, {patches}"
    if resampled := sum(sample.zoom(tiling.scale) != 1 for sample in samples):
        own = some(f"{size:g}" for size in sizes)
        text += f". The files have {own} µm/px, so {resampled:,} will be resampled"
    return text


def _split(samples: Sequence[Sample]) -> str:
    counts = Counter(sample.part for sample in samples if sample.part)
    if not counts:
        return "none given, so training makes one"
    return "given: " + ", ".join(f"{part} {counts[part]:,}" for part in PARTS if counts[part])

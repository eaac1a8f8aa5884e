"""From files to features: engines, encoders, and inputs of other kinds."""

import numpy as np

import tfbach
from benchmarks import inputs
from benchmarks.bench import PRECISIONS, Bench
from benchmarks.contest import Contestant, race, show

GOOGLENET_GFLOP = 3.17
ROUNDS = 5
_ENGINES = {
    "tfbach": {},
    "tfbach float32": {"precision": "float32"},
    "tfbach openvino": {"engine": "openvino"},
    "tfbach openvino-int8": {"engine": "openvino-int8"},
}


def _ours(rounds: list[list[str]], scale: float = 0.42, **options: object) -> Contestant:
    return Contestant("ours.features", {"rounds": rounds, "options": options | {"scale": scale}})


def features(bench: Bench) -> None:
    """100 photos on each engine, beside the peers and this machine's peak of matrix products."""
    rounds = [bench.photos[start::20] for start in range(ROUNDS)]
    contestants = {name: _ours(rounds, **options) for name, options in _ENGINES.items()}
    contestants["TIAToolbox"] = bench.peer("tiatoolbox_features", rounds=rounds, batch_size=8)
    contestants["torchvision bfloat16"] = bench.peer(
        "torch_features", rounds=rounds, name="googlenet"
    )
    # As many operations as the photos of a round take, so that its ratio is a share of the peak.
    work = {"gflop": 48 * len(rounds[0]) * GOOGLENET_GFLOP}
    for precision in PRECISIONS:
        peak = Contestant("ours.products", work | {"precision": precision})
        contestants[f"bare products, {precision}"] = peak
    show("Files to features, 4,800 patches", race(contestants, ROUNDS), sum)


def encoders(bench: Bench) -> None:
    """Other encoders on 10 photos, beside their own libraries in bfloat16."""
    rounds = [bench.photos[start::200] for start in range(ROUNDS)]
    for name in ("timm/resnet50.a1_in1k", "timm/vit_small_patch16_224.dino"):
        contestants = {
            title: _ours(rounds, encoder=name, **options)
            for title, options in _ENGINES.items()
            if "float32" not in title
        }
        contestants["timm bfloat16"] = bench.peer("torch_features", rounds=rounds, name=name)
        show(f"Files to features, 480 patches, {name}", race(contestants, ROUNDS), sum)


def other_inputs(bench: Bench) -> None:
    """The default engine on inputs that nothing was tuned to, beside JPEG photos."""
    photos, folder = bench.photos[::50], bench.folder("other")
    kinds = {
        "JPEG photos": photos,
        "16-bit TIFFs": inputs.deep_tiffs(photos, folder),
        "64 × 64 images": inputs.crops(photos, folder, 48, (64, 64)),
        "a JPEG slide": [inputs.slide_of(photos, 2, folder / "jpeg.svs", "jpeg")],
        "a JPEG 2000 slide": [inputs.slide_of(photos, 2, folder / "j2k.svs", 33005)],
        "rotated regions of A03": [bench.slide],
    }
    patches = dict.fromkeys(kinds, 48 * len(photos))
    cohort, scales = tfbach.inspect(bench.slide), dict.fromkeys(kinds, 0.42)
    patches["rotated regions of A03"] = cohort.summary()["patches"].sum()
    scales["rotated regions of A03"] = cohort.scale()
    seconds = race({n: _ours([list(map(str, kinds[n]))] * 3, scales[n]) for n in kinds}, 3)
    show(
        "Features of 1,000 patches", {n: np.multiply(seconds[n], 1000 / patches[n]) for n in kinds}
    )


def slide_map(bench: Bench) -> None:
    """`map` on a slide that is all tissue, beside the features of the same photos."""
    photos, run = bench.photos, str(bench.trained())
    slide = inputs.slide_of(photos, 20, bench.folder("map") / "tissue.svs", "jpeg")
    mapping = Contestant("ours.mapped", {"run": run, "slide": str(slide)})
    seconds = race({"features": _ours([photos]), "map, with loading and drawing": mapping}, 1)
    show(f"{48 * len(photos):,} patches of tissue", seconds)


WORKS = (features, encoders, other_inputs, slide_map)

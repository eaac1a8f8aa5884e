"""What every work needs: the data, somewhere to write, and a trained model."""

import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.contest import Contestant, measure, report

TFBACH = Path(sys.executable).with_name("tfbach")
PRECISIONS = ("float32", "bfloat16")


@dataclass
class Bench:
    """Where the data is, where to write, and the Python that has the peers."""

    data: Path
    scratch: Path
    peers: str
    run: Path | None

    @property
    def photos(self) -> list[str]:
        """BACH's 400 photos."""
        return sorted(map(str, (self.data / "bach" / "Photos").glob("*/*.*")))

    @property
    def manifest(self) -> Path:
        """BACH's patient split."""
        return self.data / "bach" / "patient_split.csv"

    @property
    def slide(self) -> Path:
        """BACH's slide A03."""
        return self.data / "bach" / "WSI" / "A03.svs"

    def peer(self, function: str, **arguments: object) -> Contestant:
        """Returns a contestant of `torch_peers`."""
        return Contestant(f"torch_peers.{function}", arguments, self.peers)

    def trained(self) -> Path:
        """Returns a run of the default model on the patient split."""
        if not self.run:
            self.run = self.scratch / "run"
            report("train, BACH", *measure(TFBACH, "train", self.manifest, "--out", self.run))
        return self.run

    def export(self, name: str, *options: str) -> str:
        """Returns an export of that run."""
        if not (out := self.scratch / name).exists():
            cost = measure(TFBACH, "export", self.trained(), "--out", out, *options)
            report(f"export {' '.join(options)}", *cost)
        return str(out / "1")

    def folder(self, name: str) -> Path:
        """Returns a new, empty folder."""
        (folder := self.scratch / name).mkdir(parents=True)
        return folder

"""Each writer raises unless what it wrote agrees with the model, and returns the difference."""

import pytest

from tfbach.config import Settings
from tfbach.deployment.litert import write_litert
from tfbach.deployment.saved_model import write_saved_model
from tfbach.models.encoders.catalogue import build_encoder
from tfbach.models.graph import assemble, build_head


@pytest.mark.parametrize(
    "heads", [[{"head": "vote"}], [{"head": "lstm"}, {"head": "mean"}, {"backward": "last"}]]
)
def test_other_heads_and_ensembles_export_in_both_formats(heads, quick, tmp_path):
    settings = Settings(**quick)
    built = [build_head(12, 3, settings.replace(**options)) for options in heads]
    source = (assemble(build_encoder(settings), built), ["a", "b", "c"], settings)
    assert write_saved_model(tmp_path / "saved", *source) < 1e-5
    assert write_litert(tmp_path / "lite", *source, quantize=False) < 1e-5

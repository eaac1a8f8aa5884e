import pytest

import tfbach


@pytest.mark.slow
def test_the_demo_learns_and_leaves_earlier_demos_alone(real_weights, tmp_path):
    (tmp_path / "demo-1").mkdir()
    demo = tfbach.demo(tmp_path)
    assert demo.run.folder.parent == tmp_path / "demo-2"
    assert min(demo.run.metrics["accuracy"], demo.evaluation.metrics["accuracy"]) > 0.7
    assert len(demo.predictions) == 4
    assert "synthetic" in str(demo)

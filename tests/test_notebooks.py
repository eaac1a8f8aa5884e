from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import tfbach
from tests import tiny

ROOT = Path(__file__).parents[1]


def execute(notebook, folder, monkeypatch, **options):
    monkeypatch.setenv("TMPDIR", str(folder))
    resources = {"metadata": {"path": folder}}
    return NotebookClient(notebook, timeout=600, resources=resources, **options).execute()


def shown(notebook):
    """The kinds of result that each cell shows, such as a table or a picture."""
    return [
        {
            kind.replace("jpeg", "png")
            for out in cell.get("outputs", [])
            for kind in out.get("data", ())
        }
        for cell in notebook.cells
    ]


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs(path, real_weights, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    stored = shown(notebook)
    assert "/tmp/" not in path.read_text(encoding="utf-8")
    # These cut the repeated work that a reader's results need, and that a test does not.
    for cell in notebook.cells:
        cell.source = cell.source.replace("epochs=5", "epochs=1").replace("enlarge=4", "enlarge=1")
    fresh = shown(execute(notebook, tmp_path, monkeypatch))
    assert fresh == stored, "The stored outputs are stale. Run `make notebooks`."


def test_an_interrupted_cell_runs_again_without_a_restart(run, manifest, tmp_path, monkeypatch):
    setup = f"""
import contextlib, os, signal, sys
sys.path.insert(0, {str(ROOT)!r})
import tfbach, tests.tiny
tests.tiny.add_encoder()
steps = []

def step(amount):
    steps.append(amount)
    if len(steps) == 4:
        os.kill(os.getpid(), signal.SIGINT)

def display(name, total):
    return contextlib.nullcontext(step if name == "Training" else bool)

import tfbach.progress
tfbach.progress.set_display(display)
"""
    train = f"tfbach.train({str(manifest)!r}, 'run', config={str(run.folder / 'config.toml')!r})"
    cells = [nbformat.v4.new_code_cell(source) for source in (setup, train, train)]
    done = execute(nbformat.v4.new_notebook(cells=cells), tmp_path, monkeypatch, allow_errors=True)
    assert done.cells[1].outputs[-1].ename == "KeyboardInterrupt"
    tiny.assert_same_answers(tfbach.Run.open(tmp_path / "run"), run)

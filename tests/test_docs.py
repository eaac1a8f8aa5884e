"""Runs the manual's commands and snippets, and checks what else can be checked in it."""

import doctest
import re
import runpy
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import typer.main
from typer.testing import CliRunner

import tfbach
from tests import tiny
from tfbach import config
from tfbach.cli import app, output
from tfbach.cohort.synthetic import generate_cohort
from tfbach.models.encoders.catalogue import ENCODERS
from tfbach.models.heads.catalogue import HEADS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PROGRAMS = {
    "--rgb",
    "--env-manager",
    "--host",
    "--port",
    "--local-dir",
    "--nthreads",
    "--help",
    "--install-completion",
}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def small_cohort(folder, per_class, seed=0):
    return generate_cohort(folder, per_class=6, seed=seed)


@pytest.fixture
def workplace(run, manifest, slides, tmp_path, monkeypatch):
    """A folder with the files that the manual names, and defaults that take seconds."""
    shutil.copytree(manifest.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / manifest.name).rename(tmp_path / "cohort.csv")
    for source, name in (
        (run.folder, "runs/bach"),
        (slides, "slides"),
        (ROOT / "tuning", "tuning"),
    ):
        shutil.copytree(source, tmp_path / name)
    for suffix in (".svs", ".geojson"):
        shutil.copy(slides / f"slide_01{suffix}", tmp_path / f"slide{suffix}")
    tiny.write_cohort(tmp_path / "other", per_class=6, seed=1)
    other = (tmp_path / "other" / "manifest.csv").read_text()
    (tmp_path / "other.csv").write_text(re.sub(r"\n(?=\w)", "\nother/", other))
    tiny.picture("red", 0).save(tmp_path / "photo.tif")
    for name in ("googlenet", "dino-small"):
        monkeypatch.setitem(ENCODERS, name, ENCODERS["tiny"])
    preset, small = config.preset_values, {"units": 4, "epochs": 1}
    monkeypatch.setattr(config, "preset_values", lambda name: small | preset(name))
    grid = {"dropout": [0.4, 0.6], "patience": [0, 5]}
    monkeypatch.setitem(HEADS, "bilstm", replace(HEADS["bilstm"], space=grid))
    monkeypatch.setattr("tfbach.models.encoders.catalogue.fetch_weights", lambda name: tmp_path)
    monkeypatch.setattr(output, "quieten", lambda: None)
    monkeypatch.setattr(output, "skip_unused_imports", lambda *names: None)
    monkeypatch.setattr("tfbach.progress._display", None)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.stem)
def test_commands_and_snippets_run(page, workplace):
    for language, text in blocks(page):
        if language == "python":
            exec(text, {})
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in text.splitlines()):
            assert program == "tfbach"
            done = CliRunner().invoke(app.app, arguments, catch_exceptions=False)
            assert done.exit_code == 0, done.output


def test_every_public_call_has_an_example_that_runs(workplace, monkeypatch):
    from tfbach.inference.predictor import Predictor

    monkeypatch.setattr("tfbach.commands.demo.generate_cohort", small_cohort)
    calls = [getattr(tfbach, name) for name in tfbach.__all__ if name.islower()]
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for call in (*calls, tfbach.Settings, tfbach.Augmentation, tfbach.Run.open, Predictor.predict):
        names = {"tfbach": tfbach, "np": np}
        example = parser.get_doctest(call.__doc__, names, call.__name__, None, 0)
        assert example.examples, f"{call.__name__} has no example"
        runner.run(example)
    assert runner.failures == 0


def test_the_example_scripts_run(workplace, monkeypatch, capsys):
    scripts = {
        "tuning/search.py": "cohort.csv found 1",
        "examples/linear_control.py": "runs/bach cohort.csv",
    }
    for script, arguments in scripts.items():
        monkeypatch.setattr(sys, "argv", [script, *arguments.split()])
        runpy.run_path(str(ROOT / script))
    printed = capsys.readouterr().out
    assert "The best of" in printed
    assert "test accuracy 1.000" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_options_and_links_exist(page):
    text, group = page.read_text(encoding="utf-8"), typer.main.get_command(app.app)
    params = [param for each in (group, *group.commands.values()) for param in each.params]
    known = {name for param in params for name in param.opts + param.secondary_opts}
    own = re.sub(r"(python -m benchmarks|make bench).*", "", text)
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", own)) <= known | OTHER_PROGRAMS
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
        target = page.parent / path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_names_every_command_and_setting():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [*typer.main.get_command(app.app).commands, *config.Settings.model_fields]
    assert [name for name in names if not re.search(f"`{name}[` ]", text)] == []

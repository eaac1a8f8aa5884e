import html
import re
import shutil

import matplotlib
import numpy as np
import pandas as pd
import pytest

from tfbach.errors import TfbachError
from tfbach.evaluation.metrics import compute_metrics

BACH = ["Benign", "InSitu", "Invasive", "Normal"]


def section(page, name):
    """The words of one section, or None if the page has no such section."""
    found = re.search(f'<section id="{name}".*?</section>', page, re.DOTALL)
    return found and " ".join(html.unescape(re.sub("<[^>]*>", " ", found[0])).split())


def test_the_page_shows_the_figures_with_their_uncertainty(make_scored, render):
    scored = make_scored(folds=4, site=["Porto", "Leeds", ""] * 40, by_patch_count="Benign")
    metrics, page = compute_metrics(scored, BACH), render(scored)
    for name, block, figure in [
        ("overall", metrics, "balanced_accuracy"),
        ("classes", metrics["per_class"]["InSitu"], "specificity"),
        ("carcinoma", metrics["carcinoma"], "sensitivity"),
        ("sites", metrics["by_site"]["Leeds"], "accuracy"),
        ("patients", metrics["by_patient"], "auc"),
    ]:
        low, high = block["intervals"][figure]
        error = block["standard_errors"][figure]
        assert f"{block[figure]:.3f} ± {error:.3f} {low:.3f} to {high:.3f}" in section(page, name)
    assert "Patch count alone 120 0.250 0.250" in section(page, "patch-count")
    assert "no better" not in section(page, "patch-count")
    assert "not a medical device" in page


@pytest.mark.parametrize(
    ("kind", "warned"),
    [(kind, True) for kind in ("random", "neighbours", "slides")]
    + [(kind, False) for kind in ("patients", "sites", "given", "external")],
)
def test_a_split_that_can_leak_says_so(make_scored, render, kind, warned):
    extra = {"split_kind": kind, "notes": ["Two were left out."]}
    words = section(render(make_scored(["a", "b"], n=1), ["a", "b"], extra), "split")
    assert bool(re.search("overstates? accuracy on new patients", words)) == warned
    assert "Made for a test." in words
    assert "Two were left out." in words


def test_weak_evidence_is_pointed_out(make_scored, render):
    scored = make_scored(n=12, present=3, patient="", by_patch_count=lambda table: table.label)
    page = render(scored)
    assert "unknown for 12 of 12" in section(page, "split")
    assert "No test sample is labelled Normal" in section(page, "overall")
    assert "intervals are rough" in section(page, "overall")
    assert re.search(r"Normal 0 – [\d. to]+ – ", section(page, "classes"))
    assert "no better than the patch count" in section(page, "patch-count")


def test_a_final_run_claims_no_test_figure(render, history):
    page = render(pd.DataFrame(), history=history, settings={"units": 8})
    assert re.findall('<section id="(.*?)"', page) == ["split", "learning", "settings"]
    assert section(page, "split").startswith("No test figure")


def test_seen_patients_are_shown_even_if_there_are_no_others(make_scored, render):
    seen = compute_metrics(make_scored(n=7), BACH)
    page = render(make_scored()[:0], extra={"split_kind": "external", "seen_patients": seen})
    assert f"Seen patients 7 {seen['accuracy']:.3f}" in section(page, "seen-patients")
    assert section(page, "overall") is None


def test_the_worst_mistakes_come_once_each_and_outlast_a_lost_file(make_scored, render):
    once = make_scored()
    wrong = once[once.label != once.prediction]
    expected = [id_ for _, id_ in sorted((r[f"p_{r.label}"], r.id) for _, r in wrong.iterrows())]
    asked = []

    def thumbnail(sample_id):
        asked.append(sample_id)
        if len(asked) == 2:
            raise TfbachError("No such file.")
        return np.zeros((3000, 1, 3), np.uint8)

    page = render(pd.concat([once, once.assign(repeat=2, fold=2)]), thumbnail=thumbnail)
    assert asked == expected[:8]
    assert f"{len(wrong)} samples were misclassified" in section(page, "mistakes")
    assert f"No such file. {expected[1]}" in section(page, "mistakes")
    assert page.count("data:image/jpeg") == 7


def test_the_users_plot_style_is_neither_used_nor_changed(make_scored, render):
    scored = make_scored(n=1)
    with matplotlib.rc_context({"text.color": "yellow", "svg.fonttype": "path"}):
        styled = render(scored)
        assert matplotlib.rcParams["text.color"] == "yellow"
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert styled == render(scored)


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_in_a_browser_text_stays_text_and_nothing_is_fetched(
    make_scored, render, history, tmp_path
):
    from playwright.sync_api import sync_playwright

    typed = '<em title="x">R&amp;D</em> {{ 1 }}'
    classes = [typed, "_other", "$a^$", "long" * 40, *(f"{i:03}" for i in range(16))]
    ids = [f'"><em>{i}.png' for i in range(60)]
    report = render(
        make_scored(classes, n=60, folds=2, id=ids, site=typed, patient=typed),
        classes,
        {"split": typed, "notes": [typed]},
        title=typed,
        history=history,
        settings={"label_map": {typed: typed}, "patient_pattern": typed},
    )
    path = tmp_path / "report.html"
    path.write_text(report, encoding="utf-8")

    requests, messages = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(path.as_uri())

        assert page.title() == typed
        assert page.locator("em, script").count() == 0
        for name in ("split", "classes", "sites", "mistakes", "settings"):
            assert typed in page.inner_text(f"#{name}")
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 11
        for width in (1200, 380):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert requests == [path.as_uri()]
    assert messages == []

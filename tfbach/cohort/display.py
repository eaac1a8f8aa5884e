"""How samples and cohorts draw themselves in a notebook."""

from __future__ import annotations

import base64
from html import escape
from typing import TYPE_CHECKING

import imagecodecs

from tfbach.errors import TfbachError

if TYPE_CHECKING:
    from tfbach.cohort.cohort import Cohort
    from tfbach.cohort.sample import Sample

_MOST_PICTURES = 8


def sample_html(sample: Sample, side: int = 384) -> str:
    """Returns a sample's thumbnail above its id, label and patient."""
    try:
        data = base64.b64encode(imagecodecs.jpeg_encode(sample.thumbnail(side), 85)).decode()
        picture = f'<img alt="" src="data:image/jpeg;base64,{data}">'
    except TfbachError as error:
        picture = escape(str(error))
    facts = [sample.id, sample.label, sample.patient and f"patient {sample.patient}"]
    caption = "<br>".join(escape(fact) for fact in facts if fact)
    return (
        '<figure style="display:inline-block;vertical-align:top;margin:0 8px 8px 0">'
        f"{picture}<figcaption>{caption}</figcaption></figure>"
    )


def cohort_html(cohort: Cohort) -> str:
    """Returns the counts, one sample of each class, and every problem."""
    first = {sample.label: sample for sample in reversed(cohort.samples)}
    shown = sorted(first.values(), key=lambda sample: sample.label or "")[:_MOST_PICTURES]
    remarks = [*map(str, cohort.failures()), *cohort.notes()]
    return (
        f"<p><b>{escape(str(cohort.source))}</b>: {len(cohort.samples):,} samples</p>"
        + cohort.summary().to_html(index=False)
        + "".join(sample_html(sample, 192) for sample in shown)
        + "".join(f"<p>{escape(remark)}</p>" for remark in remarks)
    )

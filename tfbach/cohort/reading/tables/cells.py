"""What the text in a table's cell stands for: no value, or the name of an image or a slide."""

from tfbach.cohort.names import folded
from tfbach.imaging.feature_files import FEATURE_SUFFIXES
from tfbach.imaging.images import IMAGE_SUFFIXES
from tfbach.imaging.slides import SLIDE_SUFFIXES

SAMPLE_SUFFIXES = tuple(IMAGE_SUFFIXES | SLIDE_SUFFIXES | FEATURE_SUFFIXES)

# As R, pandas, SQL, SAS, TCGA (`[Not Available]`) and the GDC (`'--`) write them, less punctuation.
_MISSING = frozenset(
    """na nan nat none null nil nd nk unk unknown missing tbd pending notavailable notapplicable
    notevaluated notreported notknown notassessed notdone notperformed notspecified notrecorded
    notdetermined nottested notgiven notprovided notallowedtocollect unavailable unspecified
    undefined nodata novalue nolabel unlabeled unlabelled discrepancy""".split()  # noqa: SIM905
)
_PUNCTUATION = str.maketrans("", "", "[]<>()'\"./\\_-–—?")


def is_missing(cell: str) -> bool:
    """Tells whether a cell is empty or says that there is no value, as `NA` and `--` do."""
    letters = folded(cell).translate(_PUNCTUATION)
    return not letters or letters in _MISSING


def is_file_name(cell: str) -> bool:
    """Tells whether a cell ends in the extension of an image, a slide or a feature file."""
    return cell.rstrip('"”').lower().endswith(SAMPLE_SUFFIXES)

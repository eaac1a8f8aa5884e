"""Makes a picture's text legible in any script."""

import os
from contextlib import suppress
from functools import cache

from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_USUAL = "DejaVu Sans"


def legible(figure: Figure) -> Figure:
    """Gives each text the installed fonts that have its letters, and never reads it as TeX.

    A letter that no font has is spelled in Latin letters, where it would be an empty box.
    """
    for text in figure.findobj(Text):
        families = {letter: _family_with(letter) for letter in text.get_text()}
        text.set_text("".join(c if families[c] else anyascii(c) or "?" for c in text.get_text()))
        text.set_fontfamily(list(dict.fromkeys(filter(None, [_USUAL, *families.values()]))))
        text.set_parse_math(False)
    return figure


@cache
def _family_with(letter: str) -> str | None:
    usual = font_manager.get_font(font_manager.findfont(_USUAL))
    if letter.isascii() or usual.get_char_index(ord(letter)):
        return _USUAL
    for path in _system_fonts():
        with suppress(OSError, RuntimeError):  # A font that FreeType cannot open or scale.
            if (font := FT2Font(path)).scalable and font.get_char_index(ord(letter)):
                font_manager.fontManager.addfont(path)
                return font.family_name
    return None


@cache
def _system_fonts() -> list[str]:
    """Lists the fonts, plain sans-serif ones first. A last-resort font has a box for any letter."""

    def rank(path: str) -> tuple:
        name = os.path.basename(path).lower()  # noqa: PTH119
        return "sans" not in name, "regular" not in name, name

    return sorted(
        (p for p in font_manager.findSystemFonts() if "lastresort" not in p.lower()), key=rank
    )

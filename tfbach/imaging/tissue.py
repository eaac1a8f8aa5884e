"""Finds H&E-stained tissue on a slide's thumbnail, apart from glass, pen and unscanned area."""

from math import ceil

import cv2
import numpy as np

from tfbach.imaging.shapes import Size
from tfbach.imaging.slides import Slide

MASK_SIDE = 2048
# The share of a patch that must lie in the mask.
LEAST_TISSUE = 0.25

_USUAL_MPP = 0.5
_FINEST_MASK_MPP = 4.0
# In µm². A gap up to this size, such as a fat cell or a small lumen, is part of the tissue.
_LARGEST_HOLE = 2500

# In grey levels: by how much green must fall below red and blue, once the glass is made white.
# It is fixed, since Otsu's threshold would split a slide that is all tissue or all glass.
_MIN_STAIN = 6
# Texture is the standard deviation of green over a square of this side, in thumbnail pixels.
_TEXTURE_SIDE = 7
_SMOOTH, _TEXTURED = 0.7, 2.5
# Glass has no channel below the first level, and channels no further apart than the second.
_DARKEST_GLASS, _MOST_TINT = 130, 32
_CLEAR_GLASS = np.full(3, 245, np.float32)
# The least share of the scanned area from which the glass's colour is estimated.
_LEAST_GLASS = 0.005


def tissue_mask(slide: Slide, mpp: float | None = None) -> tuple[np.ndarray, float]:
    """Returns a coarse mask of H&E-stained tissue, and the slide's pixels per mask pixel.

    `mpp` is the slide's pixel size in µm, if that is known from elsewhere than its file.
    """
    from skimage.morphology import remove_small_holes

    # Sizes are in µm, so that the same tissue gets the same mask at 20× and at 40×.
    mpp, length = mpp or slide.mpp or _USUAL_MPP, max(slide.size)
    side = length / max(8, _FINEST_MASK_MPP / mpp)
    mask = thumbnail_tissue(slide.thumbnail(min(MASK_SIDE, max(1, int(side)))))
    step = length / max(mask.shape)
    return remove_small_holes(mask, max_size=int(_LARGEST_HOLE / (step * mpp) ** 2)), step


def tissue_cells(mask: np.ndarray, size: Size, side: float) -> np.ndarray:
    """Returns which cells of a slide's grid are tissue. If none has enough, the fullest counts.

    Args:
        mask: From `tissue_mask`.
        size: The slide's height and width in pixels.
        side: A cell's side in those pixels.
    """
    sums = cv2.integral(mask.astype(np.uint8))
    (top, bottom), (left, right) = map(_spans, mask.shape, np.divide(size, side))
    inside = sums[bottom] - sums[top]
    shares = (inside[:, right] - inside[:, left]) / np.outer(bottom - top, right - left)
    return (shares >= min(LEAST_TISSUE, shares.max())) & (shares > 0)


def _spans(pixels: int, extent: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first mask pixel of each cell along an axis, and the one after its last."""
    edges = np.round(np.arange(ceil(extent) + 1) * pixels / extent).astype(int)
    first = np.minimum(edges[:-1], pixels - 1)
    return first, np.clip(edges[1:], first + 1, pixels)


def thumbnail_tissue(thumbnail: np.ndarray) -> np.ndarray:
    """Returns which pixels of an RGB thumbnail, reduced 8 times or more, show tissue."""
    from skimage.morphology import closing, dilation, erosion, footprint_rectangle, opening

    def square(side: int) -> tuple:
        return footprint_rectangle((side, side), decomposition="separable")

    picture = cv2.blur(thumbnail.astype(np.float32), (3, 3))
    texture = _texture(picture[..., 1])
    smooth = opening(texture < _SMOOTH, square(5))
    low, high = np.minimum.reduce(cv2.split(picture)), np.maximum.reduce(cv2.split(picture))
    pale = (low >= _DARKEST_GLASS) & (high - low <= _MOST_TINT)
    glass = _glass_colour(picture, smooth & pale, scanned=low < 254)

    light = np.clip(picture / glass, 0.02, 1)
    red, green, blue = np.moveaxis(light * 255, -1, 0)
    # Haematoxylin and eosin both absorb green most, while shadow and dust are grey.
    stained = (red + blue) / 2 - green > _MIN_STAIN
    density = -np.log10(light)
    inky = _has_colour_of_ink(density)
    ink = opening(inky, square(3))
    # Violet and pink inks have the colours of the stains, and differ from tissue only in being
    # smooth. That says nothing on a slide whose tissue is smooth too, as when it is out of focus.
    if erosion(stained & ~inky & (texture > _TEXTURED), square(2 * _TEXTURE_SIDE - 1)).any():
        ink |= dilation(smooth & (density[..., 1] > 0.4), square(_TEXTURE_SIDE + 2))
    # Where the glass has more than one tint, the pinker part would pass for pale tissue.
    bare = dilation(smooth & pale, square(_TEXTURE_SIDE)) & pale
    # Ink fades at its edge, into colours that may pass for stain.
    return closing(stained & ~inky & ~bare, square(3)) & ~dilation(ink, square(5))


def _texture(channel: np.ndarray) -> np.ndarray:
    window = (_TEXTURE_SIDE, _TEXTURE_SIDE)
    variance = cv2.blur(channel**2, window) - cv2.blur(channel, window) ** 2
    return np.sqrt(np.maximum(variance, 0))


def _glass_colour(picture: np.ndarray, bare: np.ndarray, scanned: np.ndarray) -> np.ndarray:
    """Returns the colour of the bare glass, or a neutral one if the slide shows none."""
    colours = picture[bare & scanned]
    if len(colours) <= _LEAST_GLASS * scanned.sum():
        return _CLEAR_GLASS
    # Secretions and faded stroma can be as smooth as glass, but are never brighter.
    return np.median(colours[colours[:, 1] >= np.percentile(colours[:, 1], 75)], axis=0)


def _has_colour_of_ink(density: np.ndarray) -> np.ndarray:
    """Tells which optical densities of red, green and blue no mix of H&E stains gives.

    The limits lie outside nearly all pixels of BACH, BreakHis and the IDC tiles.
    """
    red, green, blue = np.moveaxis(density, -1, 0)
    red_to_yellow = blue > 0.8 * green + 0.3 * red + 0.02
    green_to_blue = red > 1.05 * green + 0.05
    navy = (green > 0.45) & (red > 0.96 * green) & (blue < 0.45 * green)
    crimson = (green > 0.45) & (red < 0.12 * green) & (blue > 0.55 * green)
    black = (green > 0.5) & (np.minimum(red, blue) > np.minimum(0.72 * green, 0.7))
    return red_to_yellow | green_to_blue | navy | crimson | black

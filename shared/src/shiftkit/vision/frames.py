"""Boxes that a tool measured in a photo's stored pixels, before EXIF turned it upright."""

from .images import Corners

Size = tuple[float, float]


def is_sideways(frame: Size, upright: Size) -> bool:
    """Whether `frame` has the shape of the photo lying on its side.

    >>> is_sideways((150, 200), (400, 300)), is_sideways((100, 100), (400, 400))
    (True, False)
    """
    return (frame[0] - frame[1]) * (upright[0] - upright[1]) < 0


def turn_upright(shares: Corners, orientation: int) -> Corners:
    """Corners as shares of the stored pixels, as shares of the photo when it is seen upright.

    >>> turn_upright((0.25, 0.0, 0.5, 0.25), 6)
    (0.75, 0.25, 1.0, 0.5)
    """
    left, top, right, bottom = shares
    if orientation in (5, 6, 7, 8):
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom

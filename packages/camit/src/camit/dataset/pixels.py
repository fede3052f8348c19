"""The pixels of a photo or box as they may be shown or shared: with faces blurred."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFilter

from .._shared.vision.images import Corners, cut, read_frame
from .boxes import Box


def blur_faces(image: Image.Image, faces: Sequence[Corners]) -> Image.Image:
    """A copy in which each face is hidden, with a soft edge.

    The blur grows with the face, as DataComp's does; the authors' fixed 15 pixels leave a large
    face recognisable. The face is first reduced to 3 × 3 colours, so no deblurring brings it back.
    """
    image = image.copy()
    for x1, y1, x2, y2 in faces:
        side = max(x2 - x1, y2 - y1, 1)
        margin = round(0.3 * side) + 2
        left, top = max(int(x1) - margin, 0), max(int(y1) - margin, 0)
        right, bottom = min(int(x2) + margin, image.width), min(int(y2) + margin, image.height)
        if right <= left or bottom <= top:
            continue
        size = right - left, bottom - top
        coarse = image.crop((left, top, right, bottom)).resize((3, 3), Image.Resampling.BOX)
        mask, solid = Image.new("L", size), 0.65 * margin
        ImageDraw.Draw(mask).rectangle(
            (x1 - left - solid, y1 - top - solid, x2 - left + solid, y2 - top + solid), 255
        )
        soft = mask.filter(ImageFilter.GaussianBlur(margin / 6))
        image.paste(coarse.resize(size, Image.Resampling.BICUBIC), (left, top), soft)
    return image


def open_photo(box: Box) -> Image.Image:
    """The whole photo that a box is on."""
    return blur_faces(read_frame(box.crop), box.faces)


def open_box(box: Box) -> Image.Image:
    """The box's own part of its photo."""
    return cut(open_photo(box), box.crop)

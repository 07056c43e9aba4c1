"""Files in the format of ScreenSpot (Cheng et al., arXiv 2401.10935), as steps. A point inside the box passes."""

import io
import math
from functools import cache
from pathlib import Path

import PIL.Image
from pydantic import BaseModel, ConfigDict, ValidationError

from agentlab.episode import Episode, Image
from agentlab.errors import InputError, first_problem
from agentlab.files import json_records
from agentlab.tasks.grounding.instructions import tap_step


class _Item(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True, str_min_length=1)

    img_filename: str
    instruction: str
    bbox: tuple[float, float, float, float]
    data_type: str = "element"
    ui_type: str | None = None  # ScreenSpot-Pro's name for it


def read_screenspot(path: str | Path, images: str | Path | None = None) -> list[Episode]:
    """Steps of the test split, whose template is the kind of target, such as `text` or `icon`.

    The file is a JSON list, or JSON Lines, and `images` is by default its folder. A `bbox` is left, top, width and
    height in pixels. With ScreenSpot-Pro's `ui_type` it is two corners, and if it lies within 0 to 1, two corners as
    shares of the image. Its edges count as inside.
    """
    path = Path(path).expanduser()
    folder, load = Path(images or path.parent).expanduser().resolve(), cache(_image)
    steps = []
    for number, (line, value, problem) in enumerate(json_records(path)):
        try:
            if problem:
                raise ValueError(problem)
            item = _Item.model_validate(value)
            image = load(folder, item.img_filename)
            left, top, right, bottom = box = _box(item, image)
        except ValueError as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{path}, line {line}, item {number + 1}: {cause}") from None
        point = ((left + right) // 2, (top + bottom) // 2)
        kind = item.ui_type or item.data_type
        steps.append(tap_step(kind, item.instruction, [image], point, box, task_seed=number, split="test"))
    if not steps:
        raise InputError(f"{path}: holds no items")
    return steps


def _image(folder: Path, name: str) -> Image:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"img_filename {name!r} is outside the folder of images")
    try:
        with PIL.Image.open(folder / name) as picture:
            if picture.format == "PNG":
                picture.verify()
                return Image((folder / name).read_bytes(), *picture.size)
            picture.convert("RGB").save(png := io.BytesIO(), "PNG", compress_level=1)
            return Image(png.getvalue(), *picture.size)
    except FileNotFoundError:
        raise ValueError(f"no image {folder / name}; name the folder of images with `images`") from None
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ValueError(f"{folder / name} cannot be read as an image: {error}") from None


def _box(item: _Item, image: Image) -> tuple[int, int, int, int]:
    left, top, right, bottom = item.bbox
    if max(item.bbox) <= 1:
        left, top, right, bottom = left * image.width, top * image.height, right * image.width, bottom * image.height
    elif not item.ui_type:
        right, bottom = left + right, top + bottom
    if not (left < right and top < bottom and left < image.width and top < image.height and min(right, bottom) > 0):
        raise ValueError(f"bbox {list(item.bbox)} is empty, or outside the image of {image.width} by {image.height}")
    near, far = (round(each, 6) for each in (left, top)), (round(each, 6) for each in (right, bottom))
    (left, top), (right, bottom) = map(math.ceil, near), map(math.floor, far)
    return int(max(left, 0)), int(max(top, 0)), int(min(right + 1, image.width)), int(min(bottom + 1, image.height))

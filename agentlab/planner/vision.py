"""A Hugging Face vision-language model as a policy. It samples and trains as a text model does: see sight.py."""

import base64
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from jinja2 import TemplateError
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from agentlab.episode import Context, Message, Reply, ToolSpec
from agentlab.errors import InputError
from agentlab.planner import models
from agentlab.planner.chat import COMPACT_CHAT, Body, openai_part
from agentlab.planner.fast.attention import causal_layout, flat_logits, hooked
from agentlab.planner.formats import CallFormat, Completion, Prompt, any_of, broken_up, declared_stops, read_settings
from agentlab.planner.local import LocalPolicy
from agentlab.planner.mobile_use import MAX_PIXELS, MobileUse, operates
from agentlab.planner.sampling import Request
from agentlab.planner.sight import Sight
from agentlab.planner.taps import screen_format

IN_PIXELS = ("qwen2_5_vl",)  # the architectures that point in pixels; the others are asked for the grid
SAVED_OPTIONS = ("call_format", "screen_text", "max_pixels", "split_images", "tile_size")
MARK = "\ue001"  # after an image's placeholder and its key


class VisionFormat(CallFormat):
    """A chat with images, through a processor's template: `screens` on a screen, and elsewhere compact calls."""

    sees = True

    def __init__(self, sight: Sight, screens: MobileUse, always: bool, prefill: str, stops: frozenset[int]) -> None:
        super().__init__(sight.processor.tokenizer, stops=stops | {sight.token_id})
        self.sight, self.screens, self.always, self.prefill = sight, screens, always, prefill
        self.name, self.call_start = screens.name, screens.call_start
        self._image: str = sight.processor.image_token
        self._marked = re.compile(rf"{re.escape(self._image)}(\d+){MARK}")
        asked = [{"role": "user", "content": [openai_part("Hello")]}]
        whole = sight.processor.apply_chat_template(
            [*asked, {"role": "assistant", "content": [openai_part("Welcome")]}]
        )
        before, _, after = whole.partition("Welcome")
        opening = sight.processor.apply_chat_template(asked, add_generation_prompt=True)
        self._lead = before.removeprefix(opening) if before.startswith(opening) else ""
        if end := self._controls.match(after.lstrip()):
            self.end, self.stop_ids = end[0], self.stop_ids | {self.tokenizer.convert_tokens_to_ids(end[0])}

    @property
    def points(self) -> bool:  # type: ignore[override]
        return not self.screens.screen_text

    def prompt(self, context: Context) -> Prompt[str]:
        on_screen = operates(context) and (context.screen is not None or self.always)
        chat = (self.screens if on_screen else COMPACT_CHAT).prompt(context)
        prefill = self.prefill if on_screen else ""

        def read(completion: Completion) -> Reply:
            return chat.reply(Completion(content=prefill + completion.content))

        def write(reply: Reply) -> str:
            text = (self._lead + chat.write(reply)).removeprefix(prefill)
            return broken_up(text, any_of([self._image, self.end])) + self.end

        return Prompt(self._through_template(chat.given) + prefill, read, write)

    def render(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        return self.prompt(Context(None, tuple(messages), tuple(tools), 0)).given

    def write(self, reply: Reply, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        return self.prompt(Context(None, tuple(messages), tuple(tools), 0)).write(reply)

    def parse(self, text: str, context: str, tools: Sequence[ToolSpec]) -> Reply:
        raise InputError("a vision model's reply is read beside its screenshot: use prompt(context).reply")

    def encode_context(self, text: str) -> list[int]:
        """As the processor would, with each image's own ids in the place of its image tokens."""
        vectors = (each for key in self._marked.findall(text) for each in self.sight.ids(int(key)))
        ids = self.encode(self._marked.sub(lambda found: self.sight.text(int(found[1])), text))
        return [next(vectors) if token == self.sight.token_id else token for token in ids]

    def _through_template(self, body: Body) -> str:
        """The system message keeps its control tokens, since it shows the model how to write a call."""
        chat, keys = [], []
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            controls = any_of([self._image]) if role == "system" else self._controls
            parts = content if isinstance(content, list) else [openai_part(content)]
            urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
            keys += [self.sight.meet(base64.b64decode(url.partition(",")[2])) for url in urls]
            parts = [openai_part(broken_up(p["text"], controls)) if "text" in p else {"type": "image"} for p in parts]
            chat.append({"role": role, "content": parts})
        try:
            text = self.sight.processor.apply_chat_template(chat, add_generation_prompt=True)
        except TemplateError:  # some templates have no system role
            chat[:2] = [{"role": "user", "content": chat[0]["content"] + chat[1]["content"]}]
            text = self.sight.processor.apply_chat_template(chat, add_generation_prompt=True)
        start = self.tokenizer.bos_token
        if start and self.tokenizer.encode("")[:1] == [self.tokenizer.bos_token_id] and not text.startswith(start):
            text = start + text
        first, *rest = text.split(self._image)
        return first + "".join(f"{self._image}{key}{MARK}{after}" for key, after in zip(keys, rest, strict=True))


class VisionPolicy(LocalPolicy):
    """A vision-language model in this process. The trainers update it in place.

    On a screen it sees the screenshot, and speaks one of the `mobile_use` formats. Anywhere else, and as a planner or a
    judge, it gets the whole chat with its images, and writes compact calls.

    - `call_format` is `mobile_use` for the Qwen2.5-VL architecture, and otherwise `mobile_use_grid`. One that is named
      here is used in every environment. `mobile_use_compact` is the one to train a small model in.
    - `screen_text` adds the text view, and offers `element` in place of `coordinate`.
    - `max_pixels` shrinks larger screenshots. The processor's limit holds if that is lower.
    - `split_images` lets a processor that can do so cut the screenshot into tiles, each as costly as the whole.
      `tile_size` is the side of such a processor's square, in pixels.
    - `prefill` starts every reply on a screen, for a model that would not begin a call by itself.
    - `image_cache` is a folder that keeps what a frozen vision tower made of each image, for other runs.

    The other `options` are `LocalPolicy`'s: `name`, `temperature`, `precision`, `fast` and `speculate`.
    """

    text_only = False
    format: VisionFormat

    def __init__(
        self,
        model: Any,
        processor: Any,
        *,
        name: str = "model",
        call_format: str | None = None,
        screen_text: bool = False,
        max_pixels: int = MAX_PIXELS,
        split_images: bool = False,
        tile_size: int | None = None,
        prefill: str = "",
        image_cache: str | Path | None = None,
        **options: Any,
    ) -> None:
        if not (hasattr(processor, "image_processor") and processor.chat_template):
            raise InputError(f"{name}: needs a processor with an image processor and a chat template beside the model")
        self.processor, images = processor, processor.image_processor
        self._options = {"split_images": split_images, "tile_size": tile_size}
        if hasattr(images, "merge_size"):  # a second resizing, by the processor, would shift the coordinates
            max_pixels = min(max_pixels, images.size.get("longest_edge") or max_pixels)
        if tile_size is not None:
            _set_tiles(model, processor, tile_size)
        usual = "mobile_use" if model.config.model_type in IN_PIXELS else "mobile_use_grid"
        screens = screen_format(call_format or usual, screen_text=screen_text, max_pixels=max_pixels)
        if hasattr(images, "do_image_splitting"):
            images.do_image_splitting = split_images
        self.sight, self._shown_at = Sight(model.eval(), processor, image_cache), self.version
        stops = declared_stops(processor.tokenizer, model)
        form = VisionFormat(self.sight, screens, bool(call_format), prefill, stops)
        super().__init__(model, processor.tokenizer, name=name, call_format=form, **options)

    @classmethod
    def load(
        cls,
        model: str | Path,
        *,
        lora_rank: int | None = None,
        frozen_layers: float = 0.0,
        seed: int = 0,
        precision: str = "auto",
        **options: Any,
    ) -> "VisionPolicy":
        """As `LocalPolicy.load`. The vision tower is frozen, unless `lora_rank` is 0, which trains every weight."""
        name, device = os.path.expanduser(model), models.pick_device()
        options = {key: value for key, value in read_settings(name).items() if key in SAVED_OPTIONS} | options
        if options.get("call_format"):
            screen_format(options["call_format"])  # a wrong name is reported before weights are fetched
        if models.model_type(name) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            raise InputError(f"{name}: not a vision-language model, which the mobile_use formats need")
        dtype = torch.float32 if lora_rank == 0 else models.pick_precision(precision, device)
        try:
            network, processor = models.load_model(name, dtype, device, (AutoModelForImageTextToText, AutoProcessor))
        except ImportError as error:
            cause = " ".join(str(error).split()).partition(". ")[0]
            raise InputError(f"{name}: its processor needs agentlab's extra `vision`: {cause}") from None
        if lora_rank:
            network = models.with_lora(network, lora_rank, seed, frozen_layers)
        elif lora_rank is None and not hasattr(network, "peft_config"):
            network.requires_grad_(False)
        return cls(network, processor, precision=precision, **{"name": models.label(name), **options})

    def save(self, folder: str | Path) -> None:
        """Write an ordinary model or adapter folder with its processor, and how it sees in `agentlab.json`."""
        screens = self.format.screens
        settings = {"call_format": screens.name, "screen_text": screens.screen_text, "max_pixels": screens.max_pixels}
        models.save_model(Path(folder), self.model, self.processor, {"list_tools": True} | settings | self._options)

    def inputs(self, ids: Tensor, mask: Tensor) -> dict[str, Any]:
        return self.sight.inputs(ids, mask)

    def _begin(self, context: Context) -> Request:
        if self._shown_at != self.version:
            self._shown_at = self.version
            self.sight.grow_older()
        return super()._begin(context)

    @torch.no_grad()
    def _why_not_fast(self) -> str | None:
        """The fast path takes an image for a row of embeddings, as SmolVLM does and Qwen-VL and Gemma do not."""
        if reason := super()._why_not_fast():
            return reason
        key = self.sight.meet(self.sight.probe)
        ids = self.format.encode_context(f"A{self.processor.image_token}{key}{MARK}Tap it.")
        row = torch.tensor([ids], device=self.model.device)
        with models.computing_in(self.dtype, row.device):
            wanted = self.model(**self.inputs(row, torch.ones_like(row)), use_cache=False).logits[0].float()
            with hooked(self.model):
                got = flat_logits(self.model, ids, places := list(range(len(ids))), places, causal_layout).float()
        rounding = 1e-4 if self.dtype == self.model.dtype == torch.float32 else 0.03
        return None if (got - wanted).norm() <= rounding * wanted.norm() else "its images are not plain embeddings"


def _set_tiles(model: Any, processor: Any, side: int) -> None:
    if not hasattr(processor.image_processor, "max_image_size"):
        raise InputError(
            f"tile_size is for models that see squares, as SmolVLM does; {model.config.model_type} does not"
        )
    unit = model.config.vision_config.patch_size * model.config.scale_factor
    if side < unit or side % unit:
        raise InputError(f"tile_size must be a multiple of {unit} for this model, not {side}")
    processor.image_processor.max_image_size = {"longest_edge": side}
    processor.image_seq_len = (side // unit) ** 2

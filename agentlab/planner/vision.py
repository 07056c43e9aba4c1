"""A Hugging Face vision-language model as a policy, for evaluation."""

import io
import math
import os
import random
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import PIL.Image
from jinja2 import TemplateError
from transformers import AutoConfig
from transformers.models.auto import modeling_auto
from transformers.utils import logging

from agentlab.episode import ACTING, Context, Cost, Image, Message, Reply
from agentlab.errors import InputError
from agentlab.planner import models
from agentlab.planner.calls import CUT_OFF
from agentlab.planner.compact import read_reply, with_guide
from agentlab.planner.control_tokens import broken_up, control_tokens, declared_stops
from agentlab.planner.hardware import keep_freed_memory, pick_device, pick_precision
from agentlab.planner.mobile_use import CALL_START, MobileUse
from agentlab.planner.mobile_use_calls import MAX_PIXELS
from agentlab.planner.plain import generate
from agentlab.planner.sampling import Request, sample

IN_PIXELS = ("qwen2_5_vl",)  # the architectures that point in pixels; the others are asked for the grid


class VisionPolicy:
    """It speaks `mobile_use`, sees the current screenshot, and keeps nothing between turns.

    Where it does not operate the screen, as a planner or a judge, it gets the messages as they are, and compact calls.

    `split_images` lets a processor that can do so cut the screenshot into tiles, each as costly as the whole.
    `prefill` starts every reply, for a model that would not begin a call by itself.
    """

    def __init__(
        self,
        model: Any,
        processor: Any,
        *,
        name: str = "model",
        call_format: str | None = None,
        temperature: float = 1.0,
        screen_text: bool = False,
        max_pixels: int = MAX_PIXELS,
        split_images: bool = False,
        prefill: str = "",
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {temperature}")
        if not (hasattr(processor, "image_processor") and processor.chat_template):
            raise InputError(f"{name}: needs a processor with an image processor and a chat template beside the model")
        keep_freed_memory()
        self.model, self.processor, self.name, self.temperature = model.eval(), processor, name, temperature
        images, self.tokenizer, self.prefill = processor.image_processor, processor.tokenizer, prefill
        if hasattr(images, "merge_size"):  # a second resizing, by the processor, would shift the coordinates
            max_pixels = min(max_pixels, images.size.get("longest_edge") or max_pixels)
        usual = "mobile_use" if model.config.model_type in IN_PIXELS else "mobile_use_grid"
        self.format = MobileUse.named(call_format or usual, screen_text=screen_text, max_pixels=max_pixels)
        self.window: int | None = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self._options = {"do_image_splitting": split_images} if hasattr(images, "do_image_splitting") else {}
        self._stops = declared_stops(self.tokenizer, model)
        if not self._stops:
            raise InputError(f"{name}: the tokenizer has no end-of-sequence token")
        self._controls = control_tokens(self.tokenizer)

    @classmethod
    def load(cls, model: str | Path, *, precision: str = "auto", **options: Any) -> "VisionPolicy":
        """Load a hub name or a folder. Weights must be safetensors."""
        from transformers import AutoModelForImageTextToText, AutoProcessor

        name, device = os.path.expanduser(model), pick_device()
        if options.get("call_format"):
            MobileUse.named(options["call_format"])  # a wrong name is reported before weights are fetched
        if _model_type(name) not in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            raise InputError(f"{name}: not a vision-language model, which the mobile_use formats need")
        logging.disable_progress_bar()
        try:
            processor = models.pretrained(AutoProcessor, name)
        except ImportError as error:
            cause = " ".join(str(error).split()).partition(". ")[0]
            raise InputError(f"{name}: its processor needs another package: {cause}") from None
        network = models.pretrained(
            AutoModelForImageTextToText,
            name,
            dtype=pick_precision(precision, device),
            use_safetensors=True,
            adapter_kwargs={"local_files_only": True},
        )
        label = Path(name).resolve().name if Path(name).is_dir() else name
        return cls(network.to(device), processor, **{"name": label, **options})

    def act(self, contexts: Sequence[Context]) -> list[Reply]:
        return [self._reply(context) for context in contexts]

    def release(self, handle: Hashable) -> None:
        """Nothing is kept between turns."""

    def _reply(self, context: Context) -> Reply:
        inputs = self._inputs(context)
        length = inputs["input_ids"].shape[1]
        budget = min(context.max_tokens, self.window - length) if self.window else context.max_tokens
        if budget < 1:
            return Reply(text="", problem="the model's context is full")
        rng = random.Random(f"{context.seed}/{len(context.messages)}")
        request = Request(context.handle, None, [], budget, self._stops, rng)
        generate(self.model, inputs, [request], lambda waiting, logits: sample(waiting, logits, self.temperature))
        output, whole = request.output, request.output[-1] in self._stops
        text = self.tokenizer.decode(output[:-1] if whole else output, clean_up_tokenization_spaces=False)
        text = (prefill := self.prefill if _operates(context) else "") + text
        if not whole:  # its arguments may be cut off too
            reply = Reply(text=text, problem=CUT_OFF)
        elif _operates(context):
            reply = self.format.parse(text, self.format.size(context), context.tools)
        else:
            reply = read_reply(text, context.tools)
        before_call = (text.partition(CALL_START)[0] if CALL_START in text else reply.thought)[len(prefill) :]
        reasoning = len(self.tokenizer.encode(before_call, add_special_tokens=False)) if reply.actions else len(output)
        return replace(reply, cost=Cost(length, len(output), min(reasoning, len(output))))

    def _inputs(self, context: Context) -> Any:
        system, *examples, user = self.format.chat(context) if _operates(context) else _as_given(context)
        images = [PIL.Image.open(io.BytesIO(part.png)).convert("RGB") for part in user.parts if isinstance(part, Image)]
        request = broken_up(str(user.parts[0]), self._controls)
        guide = [{"type": "text", "text": system.parts[0]}]
        content = [{"type": "text", "text": request}, *({"type": "image"} for _ in images)]
        said: list[dict[str, Any]] = [
            {"role": m.role, "content": [{"type": "text", "text": m.parts[0]}]} for m in examples
        ]
        said.append({"role": "user", "content": content})
        try:
            chat = [{"role": "system", "content": guide}, *said]
            text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        except TemplateError:  # some templates have no system role
            chat = [{"role": "user", "content": guide + said[0]["content"]}, *said[1:]]
            text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        start = self.tokenizer.bos_token
        inputs = self.processor(
            text=[text + self.prefill if _operates(context) else text],
            images=[images] if images else None,
            add_special_tokens=not (start and text.startswith(start)),
            return_tensors="pt",
            **self._options,
        )
        return inputs.to(self.model.device, self.model.dtype)


def _operates(context: Context) -> bool:
    return context.role in ("agent", *ACTING)


def _as_given(context: Context) -> tuple[Message, ...]:
    system, *examples, user = context.messages
    text = "".join(part for part in user.parts if isinstance(part, str))
    images = (part for part in user.parts if isinstance(part, Image))
    guided = Message("system", (with_guide(str(system.parts[0]), context.tools),))
    return guided, *examples, Message("user", (text, *images))


def needs_images(name: str) -> bool:
    """Whether a model loads only as a vision-language model. One that is a causal language model too does not."""
    name = os.path.expanduser(name)
    try:
        kind = _model_type(name)
    except InputError:  # an adapter, or something for which `LocalPolicy.load` has the message
        return False
    return (
        kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
        and kind not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    )


def _model_type(name: str) -> str:
    if Path(name).is_dir() and not Path(name, "config.json").is_file():
        raise InputError(f"{name}: not a model folder, as it has no config.json")
    return models.pretrained(AutoConfig, name).model_type

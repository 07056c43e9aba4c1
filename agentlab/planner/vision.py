"""A Hugging Face vision-language model as a policy, for evaluation."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.image_utils import load_image
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
from transformers.utils import logging

from agentlab.episode import Context, Cost, Reply
from agentlab.errors import InputError
from agentlab.planner import models
from agentlab.planner.chat import COMPACT_CHAT, Body, openai_part
from agentlab.planner.formats import CONTEXT_FULL, CUT_OFF, Completion, broken_up, control_tokens, declared_stops
from agentlab.planner.mobile_use import CALL_START, MAX_PIXELS, MobileUse, operates
from agentlab.planner.sampling import Request, checked_temperature, generate, sample

IN_PIXELS = ("qwen2_5_vl",)  # the architectures that point in pixels; the others are asked for the grid


class VisionPolicy:
    """A vision-language model in this process. It answers one context at a time, and keeps nothing between turns.

    On a phone's screen it speaks `mobile_use` and sees the current screenshot. Anywhere else, and as a planner or a
    judge, it gets the whole chat with its images, and writes compact calls.

    - `call_format` is `mobile_use` for the Qwen2.5-VL architecture, and otherwise `mobile_use_grid`. One that is named
      here is used in every environment.
    - `screen_text` adds the text view, and offers `element` in place of `coordinate`.
    - `max_pixels` shrinks larger screenshots. The processor's limit holds if that is lower.
    - `split_images` lets a processor that can do so cut the screenshot into tiles, each as costly as the whole.
    - `prefill` starts every reply in `mobile_use`, for a model that would not begin a call by itself.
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
        self.temperature = checked_temperature(temperature)
        if not (hasattr(processor, "image_processor") and processor.chat_template):
            raise InputError(f"{name}: needs a processor with an image processor and a chat template beside the model")
        models.keep_freed_memory()
        self.model, self.processor, self.name = model.eval(), processor, name
        images, self.tokenizer, self.prefill = processor.image_processor, processor.tokenizer, prefill
        if hasattr(images, "merge_size"):  # a second resizing, by the processor, would shift the coordinates
            max_pixels = min(max_pixels, images.size.get("longest_edge") or max_pixels)
        usual = "mobile_use" if model.config.model_type in IN_PIXELS else "mobile_use_grid"
        self.format = MobileUse.named(call_format or usual, screen_text=screen_text, max_pixels=max_pixels)
        self._format_named = bool(call_format)
        self.window: int | None = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self._options = {"do_image_splitting": split_images} if hasattr(images, "do_image_splitting") else {}
        self._stops = declared_stops(self.tokenizer, model)
        if not self._stops:
            raise InputError(f"{name}: the tokenizer has no end-of-sequence token")
        self._controls = control_tokens(self.tokenizer)

    @classmethod
    def load(cls, model: str | Path, *, precision: str = "auto", **options: Any) -> "VisionPolicy":
        """Load a hub name or a folder. Weights must be safetensors."""
        name, device = os.path.expanduser(model), models.pick_device()
        if options.get("call_format"):
            MobileUse.named(options["call_format"])  # a wrong name is reported before weights are fetched
        if models.model_type(name) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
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
            dtype=models.pick_precision(precision, device),
            use_safetensors=True,
            adapter_kwargs={"local_files_only": True},
        )
        return cls(network.to(device), processor, **{"name": models.label(name), **options})

    def act(self, contexts: Sequence[Context]) -> list[Reply]:
        return [self._reply(context) for context in contexts]

    def release(self, handle: Hashable) -> None:
        """Nothing is kept between turns."""

    def _reply(self, context: Context) -> Reply:
        on_screen = operates(context) and (context.screen is not None or self._format_named)
        prompt = self.format.prompt(context) if on_screen else COMPACT_CHAT.prompt(context)
        prefill = self.prefill if on_screen else ""
        inputs = self._inputs(prompt.given, prefill)
        ids = inputs["input_ids"][0].tolist()
        request = Request.of(context, ids, self.window, self._stops)
        if request.done:
            return Reply(text="", problem=CONTEXT_FULL)
        generate(self.model, inputs, [request], lambda waiting, logits: sample(waiting, logits, self.temperature))
        output, whole = request.output, request.output[-1] in self._stops
        text = prefill + self.tokenizer.decode(output[:-1] if whole else output, clean_up_tokenization_spaces=False)
        reply = prompt.reply(Completion(content=text, problem="" if whole else CUT_OFF))
        before_call = (text.partition(CALL_START)[0] if CALL_START in text else reply.thought)[len(prefill) :]
        reasoning = len(self.tokenizer.encode(before_call, add_special_tokens=False)) if reply.actions else len(output)
        return replace(reply, cost=Cost(len(ids), len(output), min(reasoning, len(output))))

    def _inputs(self, body: Body, prefill: str = "") -> Any:
        """The system message keeps its control tokens, since it shows the model how to write a call."""
        chat, images = [], []
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            words, *pictures = content if isinstance(content, list) else [openai_part(content)]
            text = words["text"] if role == "system" else broken_up(words["text"], self._controls)
            images += [load_image(picture["image_url"]["url"]) for picture in pictures]
            chat.append({"role": role, "content": [openai_part(text), *({"type": "image"} for _ in pictures)]})
        try:
            text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        except TemplateError:  # some templates have no system role
            chat[:2] = [{"role": "user", "content": chat[0]["content"] + chat[1]["content"]}]
            text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        start = self.tokenizer.bos_token
        inputs = self.processor(
            text=[text + prefill],
            images=[images] if images else None,
            add_special_tokens=not (start and text.startswith(start)),
            return_tensors="pt",
            **self._options,
        )
        return inputs.to(self.model.device, self.model.dtype)

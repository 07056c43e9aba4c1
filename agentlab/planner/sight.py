"""Images as tokens. Each vector of an image has an id beyond the vocabulary, made from the image's bytes.

So transcripts, samplers, caches and training rows treat an image as they treat text, and what several rows have in
common, such as a screenshot, is computed once. Only the model's input knows the difference. On the fast path its
embedding layer puts the vectors in, and on the plain path it is handed them as `mm_encoder_outputs`.

While the vision tower is frozen, an image's vectors are kept: in memory up to a budget, and in any `folder`.
"""

import hashlib
import inspect
import io
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import PIL.Image
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from agentlab.errors import InputError
from agentlab.files import replacing
from agentlab.planner.fast.sampler import cache_budget
from agentlab.planner.formats import FIRST_VECTOR

MAX_VECTORS = 2**16  # of one image, which leaves 46 bits of an id to tell images apart
AGES = 16  # in RL, an image is forgotten when so many steps have not shown it
DEEPER = "deepstack_features"  # Qwen3-VL adds these to later layers


@dataclass
class _Known:
    png: bytes
    text: str  # what the processor writes in the image's place
    count: int  # of its vectors
    extras: dict[str, Tensor]  # what the model needs beside them, such as the shape of their grid
    age: int = 0


class Sight:
    def __init__(self, model: Any, processor: Any, folder: str | Path | None = None) -> None:
        self._model = model.get_base_model() if hasattr(model, "peft_config") else model
        if "mm_encoder_outputs" not in inspect.signature(self._model.forward).parameters:
            raise InputError(f"{model.config.model_type} models cannot be handed encoded images by transformers")
        self.processor = processor
        self.token_id: int = self._model.config.image_token_id
        self.encoded = 0  # passes of the tower
        self._known: dict[int, _Known] = {}
        self._kept: OrderedDict[int, Tensor] = OrderedDict()
        self._bytes, self._pending = 0, list[Tensor]()
        language = {*self._model.get_decoder().parameters(), *self._model.get_output_embeddings().parameters()}
        self._tower = [each for each in self._model.parameters() if each not in language]
        self.frozen = not any(each.requires_grad for each in self._tower)
        self.folder = folder and self.frozen and Path(folder).expanduser() / self._fingerprint()
        PIL.Image.linear_gradient("L").resize((56, 56)).save(png := io.BytesIO(), "PNG")
        self.probe = png.getvalue()
        inputs = self.processed(self.probe)
        self._markers = [name for name in inputs if name.endswith("token_type_ids")]  # 1 for an image's token
        with torch.no_grad():
            self._form = self._encode(inputs)  # shows in which form the model takes an image
        self._keep(self.meet(self.probe), _stacked(self._form))
        embedding = self._model.get_input_embeddings()
        embedding.register_forward_pre_hook(self._before)
        embedding.register_forward_hook(self._after)

    def processed(self, png: bytes) -> Any:
        image = PIL.Image.open(io.BytesIO(png)).convert("RGB")
        given = {"text": [self.processor.image_token], "images": [[image]], "add_special_tokens": False}
        return self.processor(**given, return_tensors="pt").to(self._model.device, self._model.dtype)

    def meet(self, png: bytes) -> int:
        """The image's key, which is good from now on."""
        key = int.from_bytes(hashlib.blake2b(png, digest_size=6).digest()) >> 2
        if key not in self._known:
            inputs = self.processed(png)
            ids = inputs.pop("input_ids")[0].tolist()
            extras = {name: value for name, value in inputs.items() if "pixel" not in name and not _by_token(name)}
            text = self.processor.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
            self._known[key] = _Known(png, text, ids.count(self.token_id), extras)
        self._known[key].age = 0
        return key

    def text(self, key: int) -> str:
        return self._known[key].text

    def ids(self, key: int) -> range:
        return range(first := FIRST_VECTOR + key * MAX_VECTORS, first + self._known[key].count)

    def grow_older(self) -> None:
        for key, known in list(self._known.items()):
            known.age += 1
            if known.age > AGES:
                del self._known[key]

    def inputs(self, ids: Tensor, mask: Tensor) -> dict[str, Any]:
        """The model's own arguments for a batch. An image token that was sampled ends its row, and is no image."""
        places = ids >= FIRST_VECTOR
        plain = ids.masked_fill(ids == self.token_id, 0).masked_fill(places, self.token_id)
        inputs = {"input_ids": plain, "attention_mask": mask} | dict.fromkeys(self._markers, places.long())
        if not (keys := [_key(first) for first in ids[places & (ids % MAX_VECTORS == 0)].tolist()]):
            return inputs
        layers = list(zip(*(self.vectors(key) for key in keys), strict=True))
        listed = isinstance(self._form.pooler_output, Sequence)
        encoded: dict[str, Any] = {"pooler_output": layers[0] if listed else torch.cat(layers[0])[None]}
        encoded |= {DEEPER: layers[1:]} if layers[1:] else {}
        extras = [self._known[key].extras for key in keys]
        inputs |= {name: torch.cat([each[name] for each in extras]) for name in extras[0]}
        return inputs | {"mm_encoder_outputs": {"image": type(self._form)(**encoded)}}

    def vectors(self, key: int) -> Tensor:
        """[layers that take them, vectors, width]"""
        if not self.frozen:
            return _stacked(self._encode(self.processed(self._known[key].png)))
        if key not in self._kept:
            with torch.inference_mode(False), torch.no_grad():  # the sampler's vectors are trained on too
                self._keep(key, self._stored(key))
        self._kept.move_to_end(key)
        return self._kept[key].to(self._model.device)

    def _stored(self, key: int) -> Tensor:
        file = self.folder and self.folder / f"{key:012x}.safetensors"
        if file and file.is_file():
            try:
                return load_file(file)["vectors"].clone()
            except (SafetensorError, KeyError) as error:
                raise InputError(f"{file}: damaged ({error}); delete it, and it is made again") from None
        vectors = _stacked(self._encode(self.processed(self._known[key].png))).cpu()
        if file:
            with replacing(file) as draft:
                draft.buffer.write(save({"vectors": vectors}))
        return vectors

    def _keep(self, key: int, vectors: Tensor) -> None:
        self._kept[key] = vectors.cpu()
        self._bytes += vectors.nbytes
        while self._bytes > cache_budget(torch.device("cpu")) and len(self._kept) > 1:
            self._bytes -= self._kept.popitem(last=False)[1].nbytes

    def _encode(self, inputs: Any) -> Any:
        self.encoded += 1
        pixels = {name: value for name, value in inputs.items() if name != "input_ids" and not _by_token(name)}
        return self._model.get_image_features(**pixels, return_dict=True)

    def _fingerprint(self) -> str:
        """All that an image's vectors depend on."""
        weights = [(each.dtype, each.shape, each.flatten()[:: each.numel() // 64 | 1].tolist()) for each in self._tower]
        settings = (self.processor.image_processor.to_json_string(), weights)
        return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]

    def _before(self, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        self._pending.append(ids := inputs[0])
        return ids.masked_fill(ids >= FIRST_VECTOR, 0)

    def _after(self, _: nn.Module, inputs: object, embedded: Tensor) -> Tensor:
        ids = self._pending.pop()
        if not (places := ids >= FIRST_VECTOR).any():
            return embedded
        wanted = ids[places].tolist()
        images = {key: self.vectors(key)[0].unbind() for key in dict.fromkeys(map(_key, wanted))}
        vectors = torch.stack([images[_key(each)][each % MAX_VECTORS] for each in wanted])
        return embedded.index_put((places,), vectors.to(embedded.dtype))


def _key(vector_id: int) -> int:
    return (vector_id - FIRST_VECTOR) // MAX_VECTORS


def _by_token(name: str) -> bool:
    return name == "attention_mask" or name.endswith("token_type_ids")


def _stacked(output: Any) -> Tensor:
    layers = [output.pooler_output, *(output.get(DEEPER) or ())]
    return torch.stack([torch.cat([part.reshape(-1, part.shape[-1]) for part in layer]) for layer in layers])

"""Hugging Face models and LoRA adapters: the device and precision for them, and loading and saving them."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)
from transformers.utils import logging

from agentlab.errors import InputError, RunError, unknown
from agentlab.planner.formats import read_object, write_settings

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}
TEXT = (AutoModelForCausalLM, AutoTokenizer)


def pick_device() -> torch.device:
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() not in ("1", "true"):
        if torch.cuda.is_available():
            return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        if torch.backends.mps.is_available():
            return torch.device("mps")
    return torch.device("cpu")


def pick_precision(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware computes in it: emulated, it is slower than float32."""
    if precision in PRECISIONS:
        return PRECISIONS[precision]
    if precision != "auto":
        raise unknown("precision", precision, ["auto", *PRECISIONS])
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def computing_in(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)


@cache
def keep_freed_memory() -> None:
    """glibc returns large buffers to the system after every step, and the next step faults them in again.

    Torch's CPU kernels for bfloat16 are kept by shape, and few of our shapes recur. By default they fill gigabytes.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, (2 << 30) - 1)


def release_freed_memory() -> None:
    """What is kept breaks into pieces that no later buffer fits, so now and then it must go back after all."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def load_model(name: str, dtype: torch.dtype, device: torch.device, loaders: Any = TEXT) -> tuple[Any, Any]:
    """A model and its tokenizer, from a hub name, a model folder or an adapter folder. Weights must be safetensors."""
    network, reader = loaders
    logging.disable_progress_bar()
    release_freed_memory()
    adapter = Path(name, "adapter_config.json")
    if not adapter.is_file():
        model = pretrained(network, name, dtype=dtype, use_safetensors=True)
        return model.to(device), pretrained(reader, name)

    from peft import PeftModel

    if not adapter.with_name("adapter_model.safetensors").is_file():
        raise InputError(f"{name}: no adapter_model.safetensors; pickled weights are not loaded")
    base = _base_of(name)
    model = pretrained(network, base, dtype=dtype, use_safetensors=True)
    tokenizer = pretrained(reader, name if Path(name, "tokenizer_config.json").is_file() else base)
    return PeftModel.from_pretrained(model, name, is_trainable=True).to(device), tokenizer


def _base_of(name: str) -> str:
    adapter = Path(name, "adapter_config.json")
    return str(read_object(adapter).get("base_model_name_or_path")) if adapter.is_file() else name


def pretrained(loader: Any, name: str, **options: Any) -> Any:
    if Path(name).is_dir():
        if loader is AutoModelForCausalLM and not Path(name, "config.json").is_file():
            raise InputError(f"{name}: not a model folder, as it has no config.json or adapter_config.json")
        name = str(Path(name).resolve())  # an adapter stores it, and may be loaded from anywhere
    else:
        if name.startswith((".", "/", "~")) or name.count("/") > 1 or Path(name).exists():
            raise InputError(f"{name}: not a model folder")
        # A model that is already here is not asked for again, which saves seconds and works offline.
        with suppress(OSError, ValueError):
            local: dict[str, Any] = {"local_files_only": True}
            if "use_safetensors" in options:  # a model's look for an adapter has options of its own
                local["adapter_kwargs"] = {"local_files_only": True}
            return _whole(loader, name, **local, **options)
        _ask_hub(name)
    try:
        return _whole(loader, name, **options)
    except (OSError, ValueError, SafetensorError) as error:
        kind = "a causal language model" if loader in (AutoModelForCausalLM, AutoTokenizer) else "a vision model"
        cause = str(error).strip().split("\n")[0]
        raise InputError(f"{name}: cannot be loaded as {kind}: {cause}") from None


def _whole(loader: Any, name: str, **options: Any) -> Any:
    """Given a model's configuration alone, transformers makes up a tokenizer that knows no word."""
    loaded = loader.from_pretrained(name, trust_remote_code=False, **options)
    if loader is AutoTokenizer and len(loaded) <= len(loaded.all_special_ids):
        raise ValueError("its tokenizer's files are missing")
    return loaded


def _ask_hub(name: str) -> None:
    """One request, since a download would try for a minute before it gave up."""
    offline = "run offline with `make run PROFILE=tiny` (or `agentlab run --profile tiny`)"
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=20)
    except Exception as error:  # the hub's client, its HTTP library and its offline mode share no base class
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, HFValidationError):
            raise InputError(
                f"{name}: no such folder, and the model hub has no such model that you may read. "
                f"Check the name and HF_TOKEN, or {offline}"
            ) from None
        raise RunError(
            f"{name}: the model hub cannot be reached ({type(error).__name__}). Try again, or {offline}"
        ) from None
    print(f"Downloading {name}", flush=True)


def model_type(name: str) -> str:
    name = _base_of(name)
    if Path(name).is_dir() and not Path(name, "config.json").is_file():
        raise InputError(f"{name}: not a model folder, as it has no config.json")
    return pretrained(AutoConfig, name).model_type


def needs_images(name: str) -> bool:
    """Whether a model loads only as a vision-language model. One that is a causal language model too does not."""
    try:
        kind = model_type(os.path.expanduser(name))
    except InputError:  # something for which `load_model` has the message
        return False
    return kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and kind not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES


def label(name: str) -> str:
    """What results call a model: a folder's own name, or the hub's."""
    return Path(name).resolve().name if Path(name).is_dir() else name


def with_lora(model: Any, rank: int, seed: int, frozen_layers: float = 0.0) -> Any:
    """Add an adapter to every linear layer but the head and a vision tower's, unless the model has one.

    The lowest `frozen_layers`, a share of the depth, get none, so that the backward pass can stop above them.
    """
    from peft import LoraConfig, PeftModel, get_peft_model

    if isinstance(model, PeftModel):
        return model
    torch.manual_seed(seed)
    lowest = "|".join(map(str, range(int(frozen_layers * model.config.get_text_config().num_hidden_layers))))
    targets: Any = "all-linear"
    if hasattr(model, "get_image_features"):
        own = {layer for layer in model.get_decoder().modules() if isinstance(layer, torch.nn.Linear)}
        targets = [name for name, layer in model.named_modules() if layer in own]
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=targets,
        exclude_modules=rf"\D*\.({lowest})\..*" if lowest else None,
        task_type="CAUSAL_LM",
    )
    return get_peft_model(model, config)


def save_model(folder: Path, model: Any, tokenizer: Any, settings: dict[str, Any]) -> None:
    logging.disable_progress_bar()
    if hasattr(model, "peft_config"):
        model.save_pretrained(folder, save_embedding_layers=False)  # the default asks the hub about the vocabulary
    else:  # continuous memory has a file of its own, so that the model stays an ordinary one
        own = {name: value for name, value in model.state_dict().items() if not name.startswith("compressor.")}
        model.save_pretrained(folder, state_dict=own)
    tokenizer.save_pretrained(folder)
    write_settings(folder, settings)

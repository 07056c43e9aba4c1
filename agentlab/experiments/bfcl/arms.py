"""What tells one policy's replies from another's."""

import hashlib
from typing import Any

from agentlab.errors import InputError
from agentlab.experiments.fingerprint import fingerprint
from agentlab.experiments.provenance import publishable

ENDPOINT_OPTIONS = ("_max_tokens", "_extra")
PLACES = ("_name_or_path", "transformers_version", "base_model_name_or_path")  # a model is the same wherever it lies


def settings_of(policy: Any, native: bool) -> dict[str, Any]:
    """`weights` is there only for a model in this process. What a server has under a name cannot be seen."""
    call_format = getattr(policy, "format", None)
    name = getattr(call_format, "name", None)
    if native and (name == "compact" or not getattr(call_format, "list_tools", True)):
        raise InputError(
            f"{policy.name} would not be shown the functions' schemas; leave native off, "
            "or load it with call_format='native' and list_tools=True"
        )
    found = {"policy": policy.name, "call_format": name, "temperature": getattr(policy, "temperature", None)}
    if hasattr(policy, "tokenizer") and hasattr(getattr(policy, "model", None), "state_dict"):
        found["weights"] = _model_fingerprint(policy)
    elif url := getattr(policy, "url", None):
        found |= {"url": url, "options": fingerprint([getattr(policy, key, None) for key in ENDPOINT_OPTIONS])}
    return publishable(found)


def _model_fingerprint(policy: Any) -> str:
    """Of every weight, and of all else in a model's folder that shapes a reply."""
    import torch

    model, tokenizer, weights = policy.model, policy.tokenizer, hashlib.sha256()
    for tensor in model.state_dict().values():
        weights.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    configs = [config.to_dict() for config in (model.config, *getattr(model, "peft_config", {}).values())]
    return fingerprint(
        {
            "weights": weights.hexdigest(),
            "configs": [{key: _in_order(config[key]) for key in config.keys() - PLACES} for config in configs],
            "precision": str(getattr(policy, "dtype", model.dtype)),
            "stops": model.generation_config.eos_token_id,
            "vocabulary": tokenizer.get_vocab(),
            "template": getattr(policy, "processor", tokenizer).chat_template,
            "parser": getattr(tokenizer, "response_template", None),
        }
    )


def _in_order(value: Any) -> Any:
    return sorted(value) if isinstance(value, set) else value

"""A checkpoint as an ordinary Hugging Face folder, which any server prompts and samples as agentlab does."""

import json
import re
import shutil
import tempfile
import uuid
from pathlib import Path
from typing import cast

from transformers import GenerationConfig

from agentlab.episode import Action, Message, Reply, ToolSpec
from agentlab.errors import InputError, unknown
from agentlab.files import write_text
from agentlab.planner.chat import NOTHING, text_messages
from agentlab.planner.compact import GUIDE, CompactFormat
from agentlab.planner.formats import SETTINGS, CallFormat, read_settings
from agentlab.planner.loading import load_policy
from agentlab.planner.local import LocalPolicy
from agentlab.planner.models import PRECISIONS

SYSTEM, GOAL = "\ue001", "\ue002"  # private-use characters, which mark where a template puts each text

# `messages` in the compact transcript: the model's own opening around the first two, and then no role markers.
COMPACT = """\
{%- set system = messages[0]['content'] if messages[0]['role'] == 'system' else '' -%}
{%- set turns = messages[1:] if messages[0]['role'] == 'system' else messages -%}
{{- @before + @system + @between + @goal + @after -}}
{%- for turn in turns[1:] -%}
    {%- if turn['role'] != 'assistant' -%}
        {{- ' ' + turn['content'] + '\\n' -}}
    {%- else -%}
        {{- (turn['content'] if turn['content'] and turn['content'] != @nothing else '') + @end -}}
    {%- endif -%}
{%- endfor -%}
"""
# The same for Ollama, whose templates are Go's. These cannot split a text, so the list of tools is searched for.
GO_COMPACT = """\
{{- $system := .System }}{{ $first := true }}
{{- if @unlisted }}{{ range $at := len .System }}{{ if eq (printf @width (slice $.System $at)) @guide }}
{{- $system = slice $.System 0 $at }}{{ break }}{{ end }}{{ end }}{{ end }}
{{- range .Messages }}{{ if eq .Role "system" }}
{{- else if $first }}{{ $first = false }}{{ @before }}{{ $system }}{{ @between }}{{ .Content }}{{ @after }}
{{- else if ne .Role "assistant" }} {{ .Content }}{{ "\\n" }}
{{- else }}{{ if ne .Content @nothing }}{{ .Content }}{{ end }}{{ @end }}{{ end }}{{ end }}"""
OLLAMA = {"top_k": 0, "top_p": 1, "min_p": 0, "repeat_penalty": 1}  # it ignores some of these in a request
OLLAMA_WINDOW = 8192  # at most, since it reserves all of it
NO_THINKING = "{%- set enable_thinking = enable_thinking if enable_thinking is defined else false %}"
NO_TOOLS = "{%- set tools = none %}"


def export_model(checkpoint: LocalPolicy | str | Path, folder: str | Path, *, precision: str = "float32") -> Path:
    """Write a policy, or the checkpoint in a folder, as a whole model with any adapter merged. The source is untouched.

    `bfloat16` halves the size, and rounds away a part of what a small adapter has learnt. A checkpoint with
    continuous memory cannot be exported.

    The export's chat template turns a request into the prompt that the model was trained on, and its generation
    settings sample from the whole distribution. At temperature 0 a server then gives the replies that the policy gives
    with `precision="float32"`, with three exceptions. A server tokenises earlier turns again. A reply that ends on the
    last token of its budget counts as cut off. And `transformers serve` drops the text of earlier turns that called a
    tool, which changes the prompts of a `native` checkpoint that gives reasons.
    """
    folder = Path(folder).expanduser()
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    _check_free(folder)
    if isinstance(checkpoint, LocalPolicy):
        with tempfile.TemporaryDirectory() as saved:
            checkpoint.save(saved)
            return export_model(saved, folder, precision=precision)
    policy = _load(Path(checkpoint).expanduser())
    model = policy.model.merge_and_unload() if hasattr(policy.model, "peft_config") else policy.model
    policy.model = model.to(PRECISIONS[precision])
    tokenizer = policy.tokenizer
    tokenizer.clean_up_tokenization_spaces = False
    if policy.text_only:  # a vision model was trained in its processor's own template
        tokenizer.chat_template = _template(policy.format)
    if isinstance(policy.format, CompactFormat):
        # The reply is all that follows the prompt. The architecture's usual parser would take earlier turns for it.
        ends = tokenizer.convert_ids_to_tokens(sorted(policy.format.stop_ids))
        text = {"close": ends, "content": "text", "content_args": {"strip": False}}
        tokenizer.response_template = {"start_anchor_pattern": r"\Z", "fields": {"content": text}}
    # Servers take their defaults from here, and without them would be greedy or keep only the likeliest tokens.
    model.generation_config = GenerationConfig(
        do_sample=True,
        temperature=1.0,
        top_k=0,
        top_p=1.0,
        eos_token_id=sorted(policy.format.stop_ids),
        pad_token_id=tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id,
    )
    target = folder.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        policy.save(draft)
        _as_published(draft / "config.json")
        if policy.text_only:
            write_text(draft / "Modelfile", _modelfile(policy))
        _check_free(folder)  # merging takes minutes; a rename itself never replaces a folder that holds something
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder


def _as_published(file: Path) -> None:
    """Converters to GGUF read two things as transformers 4 wrote them, and otherwise silently make another model."""
    config = json.loads(file.read_bytes())
    if base := (config.get("rope_parameters") or {}).get("rope_theta"):
        config["rope_theta"] = base
    if config["model_type"] == "granitemoehybrid":
        earlier = {"full_attention": "attention", "linear_attention": "mamba"}
        config["layer_types"] = [earlier.get(kind, kind) for kind in config["layer_types"]]
    write_text(file, json.dumps(config, indent=2) + "\n")


def _check_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already holds something; export to a new folder")


def _load(checkpoint: Path) -> LocalPolicy:
    if not checkpoint.is_dir():
        raise InputError(f"{checkpoint}: not a checkpoint's folder")
    if inside := sorted(str(path.parent) for path in checkpoint.glob(f"cache/*/{SETTINGS}")):
        raise InputError(f"{checkpoint}: a run's folder; name one of its checkpoints: {', '.join(inside)}")
    if read_settings(str(checkpoint)).get("memory_vectors"):
        raise InputError(f"{checkpoint}: has continuous memory, which no ordinary model or server can read")
    if read_settings(str(checkpoint)).get("list_tools") == "names":
        raise InputError(f"{checkpoint}: was trained on a list of bare names, which no client sends; train it again")
    return cast(LocalPolicy, load_policy(str(checkpoint.absolute()), precision="float32", fast=False))


def _template(call_format: CallFormat) -> str:
    if isinstance(call_format, CompactFormat):
        return _compact_template(call_format)
    own = call_format.tokenizer.get_chat_template(tools=[{}]).removeprefix(NO_THINKING).removeprefix(NO_TOOLS)
    return NO_THINKING + ("" if call_format.list_tools else NO_TOOLS) + own


def _modelfile(policy: LocalPolicy) -> str:
    """For `ollama create`. A `native` checkpoint gets the template that Ollama finds for it."""
    lines, call_format = ["FROM ./model.gguf"], policy.format
    if isinstance(call_format, CompactFormat):
        texts = _texts(call_format) | {"guide": f"\n{GUIDE}", "width": f"%.{len(GUIDE) + 1}s"}
        parts = {name: json.dumps(each, ensure_ascii=False) for name, each in texts.items()}
        template = _filled(GO_COMPACT, parts | {"unlisted": json.dumps(not call_format.list_tools)})
        lines.append(f'TEMPLATE """{template}"""')
    settings = OLLAMA | {"num_ctx": min(policy.window or OLLAMA_WINDOW, OLLAMA_WINDOW)}
    lines += [f"PARAMETER {name} {value}" for name, value in settings.items()]
    lines += [
        f'PARAMETER stop "{each}"' for each in policy.tokenizer.convert_ids_to_tokens(sorted(call_format.stop_ids))
    ]
    return "\n".join(lines) + "\n"


def _filled(template: str, parts: dict[str, str]) -> str:
    return re.sub(r"@(\w+)", lambda name: parts[name[1]], template)


def _opening(compact: CompactFormat) -> tuple[str, str, str]:
    """What stands before the instructions, between them and the goal, and after that. Each is given a closing space."""
    opening = compact.render([Message("system", (f"{SYSTEM} ",)), Message("user", (f"{GOAL} ",))], ())
    before, _, rest = opening.partition(SYSTEM)
    between, _, after = rest.partition(GOAL)
    return before, between, after


def _texts(compact: CompactFormat) -> dict[str, str]:
    before, between, after = _opening(compact)
    around = {"before": before, "between": between.removeprefix(" "), "after": after.removeprefix(" ")}
    return around | {"nothing": NOTHING, "end": compact.end}


def _compact_template(compact: CompactFormat) -> str:
    """A client always lists the tools. The template drops the list for a model that was trained without it."""
    _, between, after = _opening(compact)
    system = "system" if compact.list_tools else f"system.split({json.dumps(chr(10) + GUIDE)})[0]"
    parts = {
        "system": system if between.startswith(" ") else f"({system} | trim)",
        "goal": "turns[0]['content']" if after.startswith(" ") else "(turns[0]['content'] | trim)",
        **{name: json.dumps(text, ensure_ascii=False) for name, text in _texts(compact).items()},
    }
    template = _filled(COMPACT, parts)
    _check(template, compact)
    return template


def _check(template: str, compact: CompactFormat) -> None:
    """What an endpoint sends must become the very text that the model was trained on."""
    tools = (ToolSpec("look", "Look.", {"type": "object", "properties": {"at": {"type": "string"}}}),)
    messages = (
        Message("system", ("Help.",)),
        Message("user", ("Look twice",)),
        Message("assistant", reply=Reply((Action("look", {"at": "x"}),) * 2, "Twice.")),
        *[Message("tool", ("seen",))] * 2,
    )
    chat = text_messages(messages, tools)
    served = compact.tokenizer.apply_chat_template(chat, chat_template=template, tokenize=False)
    if served != compact.render(messages, tools):
        raise InputError(
            f"{compact.tokenizer.name_or_path}: its chat template changes or drops the instructions or the goal, "
            "so a server could not prompt it as it was trained"
        )

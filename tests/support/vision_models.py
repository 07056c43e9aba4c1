"""Small vision-language models of real architectures, with random weights and one token a byte."""

import io

import PIL.Image
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForImageTextToText, PreTrainedTokenizerFast
from transformers.models.clip.image_processing_pil_clip import CLIPImageProcessorPil
from transformers.models.gemma3.image_processing_pil_gemma3 import Gemma3ImageProcessorPil
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from agentlab.episode import Image

END = "<end_of_utterance>"
SHAPE = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TOWER = {**SHAPE, "image_size": 32, "patch_size": 8}
QWEN = ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>")


def picture(seed, size=(100, 200)):
    pixels = torch.randint(256, (size[1] // 10, size[0] // 10, 3), generator=torch.Generator().manual_seed(seed))
    PIL.Image.fromarray(pixels.byte().numpy()).resize(size).save(png := io.BytesIO(), "PNG")
    return Image(png.getvalue(), *size)


def _template(image):
    parts = f"{{% for p in m.content %}}{{{{ p.text if p.type == 'text' else '{image}' }}}}{{% endfor %}}"
    turns = f"{{% for m in messages %}}{{{{ m.role }}}}: {parts}{END}{{% endfor %}}"
    return turns + "{% if add_generation_prompt %}assistant:{% endif %}"


def _tokenizer(*special, **named):
    bytewise = Tokenizer(models.BPE({c: i for i, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    bytewise.pre_tokenizer, bytewise.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bytewise, eos_token=END, extra_special_tokens=named)
    tokenizer.add_tokens(list(special), special_tokens=True)
    return tokenizer


def _text(tokenizer, **more):
    own = {"vocab_size": len(tokenizer), "max_position_embeddings": 4096, "pad_token_id": 0, "num_key_value_heads": 2}
    return SHAPE | own | {"initializer_range": 0.3, "eos_token_id": tokenizer.eos_token_id, "bos_token_id": None} | more


def _idefics3():
    images = Idefics3ImageProcessorPil(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = transformers.Idefics3Processor(
        images, _tokenizer(), image_seq_len=4, chat_template=_template("<image>")
    )
    own = {"image_token_id": processor.image_token_id, "scale_factor": 2, "pad_token_id": 0, "initializer_range": 0.3}
    return processor, {"text_config": _text(processor.tokenizer, model_type="llama"), "vision_config": TOWER, **own}


def _llava():
    images = CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    tokenizer = _tokenizer(image_token="<image>")
    processor = transformers.LlavaProcessor(images, tokenizer, 8, "default", _template("<image>"), "<image>", 1)
    own = {"vision_config": TOWER | {"model_type": "clip_vision_model"}, "image_token_id": tokenizer.image_token_id}
    return processor, {"text_config": _text(tokenizer, model_type="llama"), "image_seq_length": 16, **own}


def _gemma3():
    tokenizer = _tokenizer(boi_token="<start_of_image>", eoi_token="<end_of_image>", image_token="<image_soft_token>")
    images = Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    processor = transformers.Gemma3Processor(images, tokenizer, _template("<start_of_image>"), image_seq_length=4)
    own = {"vision_config": TOWER, "mm_tokens_per_image": 4, "image_token_id": tokenizer.image_token_id}
    return processor, {"text_config": _text(tokenizer, head_dim=16), **own}


def _qwen(kind, patch, tower):
    class WithoutVideo(kind):
        """Only the processor of videos needs torchvision."""

        def check_argument_for_proper_class(self, *_):
            pass

    tokenizer = _tokenizer(*QWEN)
    images = Qwen2VLImageProcessorPil(size={"shortest_edge": 56 * 56, "longest_edge": 112 * 112}, patch_size=patch)
    processor = WithoutVideo(images, tokenizer, None, chat_template=_template("".join(QWEN[:3])))
    names = ("vision_start_token_id", "image_token_id", "vision_end_token_id", "video_token_id")
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    tower |= {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    own = dict(zip(names, tokenizer.convert_tokens_to_ids(QWEN), strict=True))
    return processor, {
        "text_config": _text(tokenizer, rope_parameters=rope, head_dim=16),
        "vision_config": tower,
        **own,
    }


MAKERS = {
    "idefics3": _idefics3,
    "llava": _llava,
    "gemma3": _gemma3,
    "qwen2_5_vl": lambda: _qwen(transformers.Qwen2_5_VLProcessor, 14, {"fullatt_block_indexes": [1]}),
    "qwen3_vl": lambda: _qwen(transformers.Qwen3VLProcessor, 16, {"deepstack_visual_indexes": [0, 1]}),
}


def vision_model(kind):
    """The model and its processor."""
    processor, config = MAKERS[kind]()
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(kind, **config))
    if kind == "gemma3":  # it starts at zero, and would show the model nothing
        torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)
    return model, processor

"""Tiny vision-language models: real architectures and processors, with weights that follow from names."""

import string

from tests.golden.inputs import by_name

SIDE = 32
_TEXT = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_TEXT |= {"num_key_value_heads": 1, "head_dim": 16, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION |= {"image_size": SIDE, "patch_size": 8}
_SQUARE = {"height": SIDE, "width": SIDE}


def write_idefics(folder):
    """SmolVLM's architecture. Its weights come in several files, as a large model's do."""
    from transformers import Idefics3Config, Idefics3ImageProcessor, Idefics3Processor

    tokenizer = _tokenizer("<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>")
    images = Idefics3ImageProcessor(max_image_size={"longest_edge": SIDE}, size={"longest_edge": 4 * SIDE})
    processor = Idefics3Processor(images, tokenizer, 4, _template("<image>", "<end_of_utterance>"))
    config = Idefics3Config(
        text_config=_text("llama", tokenizer),
        vision_config=_VISION,
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    return _save(config, processor, folder, max_shard_size="60KB")


def write_llava(folder):
    from transformers import CLIPImageProcessor, LlavaConfig, LlavaProcessor

    tokenizer = _tokenizer("<image>")
    processor = LlavaProcessor(
        CLIPImageProcessor(size={"shortest_edge": SIDE}, crop_size=_SQUARE),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>", ""),  # as LLaVA 1.5's, it ends an answer with no token
    )
    config = LlavaConfig(
        text_config=_text("qwen2", tokenizer),
        vision_config=_VISION | {"model_type": "clip_vision_model"},
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    return _save(config, processor, folder)


def write_qwen(folder):
    """Qwen2.5-VL places a photo's tokens on a grid of positions."""
    tower = {"fullatt_block_indexes": [0], "window_size": 32}
    return _write_qwen(folder, "qwen2_5_vl", "Qwen2_5_VLProcessor", {}, tower)


def write_qwen3(folder):
    """Qwen3-VL also adds features of a photo to its first layers."""
    tower = {"deepstack_visual_indexes": [0], "num_position_embeddings": 16}
    return _write_qwen(folder, "qwen3_vl", "Qwen3VLProcessor", {}, tower)


def write_qwen35(folder):
    """Some layers of Qwen3.5 keep a recurrent state, and no keys."""
    text = {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
    text |= {"linear_num_key_heads": 1, "linear_num_value_heads": 2, "head_dim": 64}
    text |= {"layer_types": ["linear_attention", "full_attention"]}
    return _write_qwen(folder, "qwen3_5", "Qwen3VLProcessor", text, {"num_position_embeddings": 16})


def _write_qwen(folder, kind, processor, text, tower):
    import transformers

    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
    tokenizer = _tokenizer(*marks, "<|video_pad|>", "<|im_end|>")
    start, image, end, video = tokenizer.convert_tokens_to_ids([*marks, "<|video_pad|>"])
    processor = getattr(transformers, processor)(
        transformers.Qwen2VLImageProcessor(patch_size=8),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=_template("".join(marks), "<|im_end|>"),
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    config = transformers.AutoConfig.for_model(
        kind,
        text_config=_TEXT | {"vocab_size": len(tokenizer), "rope_parameters": rope} | text,
        vision_config=_VISION | {"depth": 1, "num_heads": 2, "out_hidden_size": 32} | tower,
        image_token_id=image,
        video_token_id=video,
        vision_start_token_id=start,
        vision_end_token_id=end,
    )
    return _save(config, processor, folder)


def write_lfm(folder):
    """Some of LFM2-VL's layers are convolutions. Its output layer is its embedding."""
    from transformers import Lfm2VlConfig, Lfm2VlImageProcessor, Lfm2VlProcessor

    tokenizer = _tokenizer("<image>", "<|image_start|>", "<|image_end|>", "<|im_end|>")
    images = Lfm2VlImageProcessor(
        encoder_patch_size=8, tile_size=SIDE, min_image_tokens=1, max_image_tokens=16
    )
    config = Lfm2VlConfig(
        text_config=_text("lfm2", tokenizer)
        | {"layer_types": ["conv", "full_attention"], "block_multiple_of": 8},
        vision_config=_VISION | {"num_patches": 16},
        projector_hidden_size=16,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    return _save(config, Lfm2VlProcessor(images, tokenizer, _template("<image>", "<|im_end|>")), folder)


def write_internvl(folder):
    from transformers import GotOcr2ImageProcessor, InternVLConfig, InternVLProcessor, InternVLVideoProcessor

    marks = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
    }
    marks |= {"video_token": "<video>"}
    tokenizer = _tokenizer(*marks.values(), "<|im_end|>", extra_special_tokens=marks)
    template = _template("<IMG_CONTEXT>", "<|im_end|>")
    processor = InternVLProcessor(
        GotOcr2ImageProcessor(size=_SQUARE), tokenizer, InternVLVideoProcessor(), 4, template
    )
    config = InternVLConfig(
        text_config=_text("qwen2", tokenizer),
        vision_config=_VISION,
        image_token_id=tokenizer.convert_tokens_to_ids("<IMG_CONTEXT>"),
    )
    return _save(config, processor, folder)


def write_gemma(folder):
    """A photo's tokens attend to each other in both directions, and one layer has a sliding window."""
    from transformers import Gemma3Config, Gemma3ImageProcessor, Gemma3Processor

    marks = {"boi_token": "<start_of_image>", "image_token": "<image>", "eoi_token": "<end_of_image>"}
    tokenizer = _tokenizer(*marks.values(), extra_special_tokens=marks)
    template = _template(marks["boi_token"], "</s>")
    processor = Gemma3Processor(Gemma3ImageProcessor(size=_SQUARE), tokenizer, template, image_seq_length=4)
    layers = ["sliding_attention", "full_attention"]
    config = Gemma3Config(
        text_config=_TEXT | {"vocab_size": len(tokenizer), "sliding_window": 48, "layer_types": layers},
        vision_config=_VISION,
        mm_tokens_per_image=4,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    return _save(config, processor, folder)


def _text(kind, tokenizer):
    return _TEXT | {"model_type": kind, "vocab_size": len(tokenizer)}


def _template(photo, end):
    return (
        "<s>{% for turn in messages %}{{ turn.role }}:{{ ' ' }}{% for part in turn.content %}"
        f"{{{{ part.text if part.type == 'text' else '{photo}' }}}}{{% endfor %}}{{{{ '{end}\\n' }}}}"
        "{% endfor %}{{ 'assistant:' if add_generation_prompt else '' }}"
    )


def _tokenizer(*special, **options):
    """Its pieces are letters, with or without a space before them."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    merges = [("Ġ", letter) for letter in string.ascii_letters]
    pieces = ["<pad>", "<s>", "</s>", *f"ĊĠ.,:-'<>_{string.ascii_letters}", *map("".join, merges)]
    letters = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, merges))
    letters.pre_tokenizer, letters.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    letters.add_special_tokens([*pieces[:3], *special])
    return PreTrainedTokenizerFast(
        tokenizer_object=letters, pad_token="<pad>", bos_token="<s>", eos_token="</s>", **options
    )


def _save(config, processor, folder, **options):
    from transformers import AutoModelForImageTextToText

    model = AutoModelForImageTextToText.from_config(config)
    model.load_state_dict(by_name(model.state_dict()))
    model.save_pretrained(folder, **options)
    processor.save_pretrained(folder)
    return folder

"""The peak memory of a default `vlm` at the dimensions of real models, against the product's estimate.

The weights are random. On a CPU the model is tiny, and its tensors are counted as they are made and freed.
"""

import gc
import time
import weakref
from contextlib import nullcontext
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from stepweave.settings.schema import Settings
from stepweave.training.update import apply_gradient, backward, optimizer_for
from stepweave_models.batch import EOS, NO_PARENT, Batch
from stepweave_models.config import GENERATORS, PHRASES, ModelConfig
from stepweave_models.generators import footprint
from stepweave_models.model import build_model
from stepweave_models.search_options import SearchOptions

_TEXT = {"vocab_size": 151_936, "num_hidden_layers": 36, "max_position_embeddings": 128_000}
QWEN25_VL_3B = {
    "model_type": "qwen2_5_vl",
    "tie_word_embeddings": True,
    "text_config": _TEXT
    | {"hidden_size": 2048, "intermediate_size": 11_008, "num_attention_heads": 16, "num_key_value_heads": 2}
    | {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}},
    "vision_config": {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "out_hidden_size": 2048},
}
QWEN3_VL_8B = {
    "model_type": "qwen3_vl",
    "text_config": _TEXT
    | {"hidden_size": 4096, "intermediate_size": 12_288, "num_attention_heads": 32, "num_key_value_heads": 8}
    | {"rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}},
    "vision_config": {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "out_hidden_size": 4096},
}
TINY = {
    "model_type": "qwen3_vl",
    "image_token_id": 99,
    "text_config": {"vocab_size": 100, "num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 96}
    | {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    | {"rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [2, 3, 3]}},
    "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 32}
    | {"num_heads": 2, "deepstack_visual_indexes": [0]},
}
# Each with the tokens on a photo's side at 448 pixels, and the gigabytes that a default step must stay under.
MODELS = {"Qwen2.5-VL-3B": (QWEN25_VL_3B, 16, 22), "Qwen3-VL-8B": (QWEN3_VL_8B, 14, 38), "tiny": (TINY, 2, 2)}
STEPS, WORDS = 8, 80  # a procedure's, and each step's. That is more than most corpora have.


def cases(device):
    names = ["tiny"] if device.type == "cpu" else list(MODELS)[:2]
    return [{"model": name, "variant": variant} for name in names for variant in ("original", "full")]


def check(device, model, variant):
    from stepweave_models.generators.language_model import without_weights

    config, _, limit = MODELS[model]
    is_gpu = device.type == "cuda"
    whole = without_weights(config, torch.bfloat16)
    if is_gpu:
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        if torch.cuda.mem_get_info(device)[0] < limit * 1e9:
            return {"skipped": f"it needs a GPU with {limit} GB"}
    with nullcontext() if is_gpu else Counter() as counter, as_on_a_gpu(is_gpu):
        # Never written on the host, they take no memory there.
        weights = {name: torch.empty_like(each, device="cpu") for name, each in whole.named_parameters()}
        built, batch = build(model, variant, weights, *(() if is_gpu else (2, 4)))
        language_model = built.to(device).generator.decoder.model
        language_model.spread = 0.02
        for name, each in language_model.whole.named_parameters():
            if not each.requires_grad:
                each.normal_(float(each.ndim == 1 and "bias" not in name), language_model.spread)
        batch, started = batch.to(device), time.perf_counter()
        losses = train(built, batch)
        seconds = (time.perf_counter() - started) / len(losses)
        peak = torch.cuda.max_memory_allocated(device) if is_gpu else counter.peak
    estimate = language_model.footprint.most(True, len(batch.targets_N) * (variant == "full"))
    figures = {"peak_gb": peak / 1e9, "estimate_gb": estimate / 1e9, "seconds_a_step": seconds}
    figures |= {"reserved_gb": torch.cuda.max_memory_reserved(device) / 1e9} if is_gpu else {}
    assert all(each.isfinite() for each in losses), f"the loss is not finite: {figures}"
    assert peak < limit * 1e9, f"it takes more than {limit} GB: {figures}"
    assert 0.55 * estimate * is_gpu < peak < estimate, f"the estimate is off: {figures}"
    texts = built.eval().generate(batch, SearchOptions(beam=1, max_words=2, photo_guidance=3))
    assert all(len(each.steps) == batch.step_mask_BS.shape[1] for each in texts)
    return figures


def as_on_a_gpu(is_one=False):
    """With a GPU's groups and checkpoints."""
    limits = footprint.POSITIONS_AT_ONCE | {"cpu": footprint.POSITIONS_AT_ONCE["cuda"]}
    return (
        nullcontext()
        if is_one
        else patch.multiple(footprint, free_memory=lambda _: 80e9, POSITIONS_AT_ONCE=limits)
    )


def build(name, variant, weights, steps=STEPS, words=WORDS):
    """The model with the default arguments, and a batch of the default size."""
    config, side, _ = MODELS[name]
    count, size = GENERATORS["vlm"].defaults["batch_size"], config["text_config"]["vocab_size"] + EOS + 1
    if config["model_type"] == "qwen3_vl":  # it reads pixels: two frames of 16 × 16 for each patch
        layout = {
            "pixel_values": {"shape": [4 * side**2, 3 * 2 * 16**2], "dtype": None, "is_list": False},
            "image_grid_thw": {"shape": [1, 3], "dtype": "int64", "is_list": False},
        }
        photo_Q = torch.cat([torch.randn(4 * side**2 * 1536), torch.tensor([1, 2 * side, 2 * side])])
    else:
        shape = [side**2, config["text_config"]["hidden_size"]]
        layout = {"pooler_output": {"shape": shape, "dtype": None, "is_list": True}}
        photo_Q = torch.randn(shape).flatten()
    photo = [1, *[None] * side**2, 2]
    chat = {"phrases": {each: [3, 4, 5] for each in PHRASES}, "photo": photo, "layout": layout}
    described = {"config": config, "line_end": 0, "chat": chat | {"strides": [[1, 1, 1]] * len(photo)}}
    model = build_model(
        ModelConfig("vlm", variant, "small", 768, size, True, language_model=described, precision="bf16"),
        {"word_vectors": torch.zeros(size, 300)} | {f"lm.{key}": each for key, each in weights.items()},
    )
    mask_BS, words_BSL = torch.ones(count, steps).bool(), torch.randint(EOS + 2, 90, (count, steps, words))
    words_BSL[..., -1] = EOS
    return model, Batch(
        photos_BSF=torch.rand(count, steps, 768),
        step_mask_BS=mask_BS,
        has_photo_BS=mask_BS,
        materials_BMT=torch.randint(EOS + 2, 90, (count, 10, 4)),
        words_BSL=words_BSL,
        material_parents_BM=torch.full((count, 10), NO_PARENT),
        step_parents_BS=torch.full((count, steps), NO_PARENT),
        labeled_B=torch.zeros(count).bool(),
        tokens_BSQ=photo_Q.repeat(count, steps, 1),
    )


def train(model, batch):
    """Two updates, as the second has Adam's state beside it. Returns their losses."""
    settings = Settings(precision="bf16", lr=1e-4, lambda_tc=0.01, lambda_t2i=0.01, lambda_s2i=0.01)
    optimizer, losses = optimizer_for(model, settings), []
    for _ in range(2):
        losses.append(backward(model.train(), batch, settings, tau=0.5)["text"].total.cpu())
        apply_gradient(model, optimizer)
    return losses


class Counter(TorchDispatchMode):
    """The most bytes that the tensors which are made within it hold at once."""

    def __init__(self):
        super().__init__()
        self.live = self.peak = 0
        self._seen = weakref.WeakSet()

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        result = self.run(operation, arguments, options or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and not tensor.is_meta:
                self._add(tensor.untyped_storage())
        return result

    def ignore(self, tensors):
        """Those that were made before it, and whose views it would count."""
        self._seen.update(each.untyped_storage() for each in tensors)

    def run(self, operation, arguments, options):
        return operation(*arguments, **options)

    def _add(self, storage):
        if storage not in self._seen:
            self._seen.add(storage)
            self._change(storage.nbytes())
            weakref.finalize(storage, self._change, -storage.nbytes())

    def _change(self, size):
        self.live += size
        self.peak = max(self.peak, self.live)

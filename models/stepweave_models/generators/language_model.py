"""A causal language model from transformers, frozen but for LoRA (Hu et al. 2021), under our word ids.

It may be the decoder of a vision-language model.
R sequences, T positions, A axes of a position, D width, V vocabulary.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AttentionInterface,
    AttentionMaskInterface,
    AutoConfig,
    DynamicCache,
)
from transformers.masking_utils import sdpa_mask
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from stepweave_models.batch import EOS
from stepweave_models.generators.base import Plan
from stepweave_models.generators.decoder import State
from stepweave_models.losses import IMPOSSIBLE

WEIGHTS = "lm."  # starts their names among the fitted tensors
_GROUPED = "stepweave_sdpa"


class Prompt(NamedTuple):
    inputs_TD: Tensor
    strides_TA: Tensor  # from each position to the next: 1 for a word, and on a grid for some models' photos

    @staticmethod
    def joined(parts: Sequence["Prompt | Tensor"]) -> "Prompt":
        """A tensor (T, D) is read like words."""
        whole = [
            each if isinstance(each, Prompt) else Prompt(each, each.new_ones(len(each), 1, dtype=torch.long))
            for each in parts
        ]
        axes = max(each.strides_TA.shape[1] for each in whole)
        strides = [each.strides_TA.expand(-1, axes) for each in whole]
        return Prompt(torch.cat([each.inputs_TD for each in whole]), torch.cat(strides))


class LanguageModel(nn.Module):
    """Our ids are its own plus four. Its `line_end` is read for each special word, and written as EOS."""

    def __init__(self, plan: Plan, rank: int) -> None:
        super().__init__()
        assert plan.language_model is not None
        end, pieces = plan.language_model["line_end"], plan.vocabulary_size - (EOS + 1)
        with torch.device("cpu"), torch.no_grad():
            whole = _load(plan.language_model["config"], plan)
            ids_V = torch.cat([torch.full((EOS + 1,), end), torch.arange(pieces)])
            inputs_VD = whole.get_input_embeddings()(ids_V)  # the layer may scale its table
            outputs_VD = whole.get_output_embeddings().weight[ids_V]
            self.embedding = nn.Embedding.from_pretrained(inputs_VD)
            self.output = nn.Linear(1, 1)
            is_tied = torch.equal(inputs_VD, outputs_VD)
            self.output.weight = self.embedding.weight if is_tied else nn.Parameter(outputs_VD)
            self.output.bias = nn.Parameter(torch.zeros_like(self.output.weight[:, 0]))
            self.output.bias[(ids_V == end) & (torch.arange(len(ids_V)) != EOS)] = IMPOSSIBLE
            self.body = whole.get_decoder() if "chat" in plan.language_model else whole.base_model
            self.body.set_input_embeddings(None)
            _freeze_all_but_lora(self, rank)
        self.width = self.embedding.embedding_dim
        self.spread = float(self.embedding.weight[:1000].float().std())
        self.most_positions: int = self.body.config.max_position_embeddings
        strides = plan.language_model.get("chat", {}).get("strides")
        self._axes = len(strides[0]) if strides else 1

    @property
    def cache_bytes(self) -> int:
        """Of the keys and values of one position."""
        config = self.body.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        width = getattr(config, "head_dim", self.width // config.num_attention_heads)
        return int(2 * config.num_hidden_layers * heads * width * self.embedding.weight.element_size())

    def forward(
        self, inputs_RTD: Tensor, mask_RT: Tensor, cache: Any = None, positions_RTA: Tensor | None = None
    ) -> Tensor:
        """With a cache, `mask_RT` covers the cached positions too."""
        if positions_RTA is None:
            positions_RTA = mask_RT.cumsum(1)[..., None] - 1
        positions_ART = positions_RTA.clamp(0, self.most_positions - 1).permute(2, 0, 1)
        inputs_RTD = inputs_RTD.to(self.embedding.weight)
        is_mixed = inputs_RTD.dtype == torch.bfloat16  # LoRA's own weights are always in 32 bits
        with torch.autocast(inputs_RTD.device.type, torch.bfloat16) if is_mixed else nullcontext():
            hidden_RTD: Tensor = self.body(
                inputs_embeds=inputs_RTD,
                attention_mask=mask_RT,
                position_ids=positions_ART.squeeze(0),
                cache=cache,
                use_cache=cache is not None,
            ).last_hidden_state
        return hidden_RTD.to(inputs_RTD)  # on CUDA, autocast leaves a layer norm's output in 32 bits

    def read(self, prompts: Sequence[Prompt]) -> list[Tensor]:
        """The hidden states (T, D) of each."""
        inputs_RTD, mask_RT, positions_RTA = self._padded(prompts, "right")
        rows = zip(self(inputs_RTD, mask_RT, None, positions_RTA), prompts, strict=True)
        return [hidden_TD[: len(each.inputs_TD)] for hidden_TD, each in rows]

    def begin(self, prompts: Sequence[Prompt], groups: Iterable[list[int]]) -> State:
        """The state after the prompts, which are read a group at a time."""
        _, mask_RT, positions_RTA = self._padded(prompts, "left")
        state = {"mask": mask_RT, "position": positions_RTA[:, -1]}
        for group in groups:
            inputs_RTD, own_RT, positions_RTA = self._padded([prompts[at] for at in group], "left")
            hidden_RD = self(inputs_RTD, own_RT, cache := DynamicCache(), positions_RTA)[:, -1]
            padding = (0, 0, mask_RT.shape[1] - own_RT.shape[1], 0)
            parts = {name: F.pad(each, padding) for name, each in _cached(cache).items()} | {
                "first": hidden_RD
            }
            for name, part in parts.items():
                if name not in state:
                    state[name] = part.new_empty(len(prompts), *part.shape[1:])
                state[name][group] = part
        return state

    def advance(self, previous_R: Tensor, state: State) -> tuple[Tensor, State]:
        """The hidden states (R, D) after one more word each. The first word, BOS, ends the prompt."""
        if "first" in state:
            return state["first"], {name: each for name, each in state.items() if name != "first"}
        cache: Any = DynamicCache()
        for layer in range(self.body.config.num_hidden_layers):
            keys, values = state[f"keys{layer}"], state[f"values{layer}"]
            cache.update(keys[:, :, :0], values[:, :, :0], layer)  # makes the layer, and copies nothing
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        mask_RT, position_RA = F.pad(state["mask"], (0, 1), value=True), state["position"] + 1
        hidden_RD = self(self.embedding(previous_R[:, None]), mask_RT, cache, position_RA[:, None])[:, -1]
        return hidden_RD, _cached(cache) | {"mask": mask_RT, "position": position_RA}

    def _padded(self, prompts: Sequence[Prompt], side: str) -> tuple[Tensor, Tensor, Tensor]:
        """Their inputs, mask and positions."""
        inputs = [each.inputs_TD for each in prompts]
        strides = [each.strides_TA.expand(-1, self._axes) for each in prompts]
        masks = [torch.ones_like(each[:, 0], dtype=torch.bool) for each in strides]
        inputs_RTD, mask_RT, strides_RTA = (
            pad_sequence(each, batch_first=True, padding_side=side) for each in (inputs, masks, strides)
        )
        return inputs_RTD, mask_RT, strides_RTA.cumsum(1) - 1


def _grouped_attention(
    module: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """The fused kernel. For one new word, the heads that share their keys stand as positions of one head.

    transformers would copy the whole cache for each of them, which takes a third of a CPU's time.
    """
    rows, heads, positions, width = queries.shape
    if positions > 1:
        return ALL_ATTENTION_FUNCTIONS["sdpa"](module, queries, keys, values, mask, **options)[0], None
    grouped = queries.reshape(rows, keys.shape[1], -1, width)
    attended = F.scaled_dot_product_attention(grouped, keys, values, mask, scale=options.get("scaling"))
    return attended.reshape(rows, 1, heads, -1), None


AttentionInterface.register(_GROUPED, _grouped_attention)
AttentionMaskInterface.register(_GROUPED, sdpa_mask)


def _cached(cache: Any) -> State:
    layers = enumerate(cache.layers)
    return {f"{part}{n}": getattr(each, part) for n, each in layers for part in ("keys", "values")}


def _load(settings: Mapping[str, Any], plan: Plan) -> Any:
    config = AutoConfig.for_model(**settings)
    weights = {
        name.removeprefix(WEIGHTS): each for name, each in plan.fitted.items() if name.startswith(WEIGHTS)
    }
    kinds = (
        MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING if "vision_config" in settings else MODEL_FOR_CAUSAL_LM_MAPPING
    )
    architecture: Any = kinds[type(config)]
    model, report = architecture.from_pretrained(
        None,
        config=config,
        state_dict=weights,
        dtype=plan.frozen_type,
        # Without photos prompts are short, and on a CPU the fused kernel's gradient is then slower.
        attn_implementation=_GROUPED if "vision_config" in settings else "eager",
        output_loading_info=True,
    )
    if report["missing_keys"]:  # transformers would leave them random
        raise ValueError(f"The language model's file lacks {min(report['missing_keys'])}.")
    return model


def _freeze_all_but_lora(model: LanguageModel, rank: int) -> None:
    """The pretrained weights become buffers, so that they are in no optimiser, checkpoint or count."""
    pretrained = [
        (module, name, each)
        for module in model.modules()
        for name, each in module.named_parameters(recurse=False)
    ]
    if rank:
        transposed = any(type(module).__name__ == "Conv1D" for module in model.modules())  # as GPT-2's are
        lora = LoraConfig(
            r=rank,
            lora_alpha=2 * rank,
            target_modules="all-linear",
            fan_in_fan_out=transposed,
        )
        inject_adapter_in_model(lora, model.body)
        for module in model.modules():
            if isinstance(module, LoraLayer):  # it would keep a 32-bit copy of each input for the gradient
                module.cast_input_dtype_enabled = False
    for module, name, parameter in pretrained:
        delattr(module, name)
        module.register_buffer(name, parameter.detach(), persistent=False)
    for parameter in model.parameters():
        parameter.data = parameter.data.float()

"""A causal language model from transformers, frozen but for LoRA (Hu et al. 2021), under our word ids.

R sequences, T positions, D width.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, DynamicCache

from stepweave_models.batch import EOS
from stepweave_models.generators.base import Plan
from stepweave_models.generators.decoder import State

WEIGHTS = "lm."  # starts their names among the fitted tensors
_IMPOSSIBLE = -1e4


class LanguageModel(nn.Module):
    """Our ids are its own plus four. Its line break is read for each special word, and written as EOS."""

    def __init__(self, plan: Plan, rank: int) -> None:
        super().__init__()
        assert plan.language_model is not None
        end, pieces = plan.language_model["line_end"], plan.vocabulary_size - (EOS + 1)
        with torch.device("cpu"):
            whole = _load(plan.language_model["config"], plan)
            ids_V = torch.cat([torch.full((EOS + 1,), end), torch.arange(pieces)])
            tables = whole.get_input_embeddings().weight, whole.get_output_embeddings().weight
            self.embedding = nn.Embedding.from_pretrained(tables[0][ids_V])
            self.output = nn.Linear(1, 1)
            self.output.weight = (
                self.embedding.weight if tables[0] is tables[1] else nn.Parameter(tables[1][ids_V])
            )
            self.output.bias = nn.Parameter(torch.zeros_like(self.output.weight[:, 0]))
            self.output.bias.data[(ids_V == end) & (torch.arange(len(ids_V)) != EOS)] = _IMPOSSIBLE
            self.body = whole.base_model
            self.body.set_input_embeddings(None)
            _freeze_all_but_lora(self, rank)
        self.width = self.embedding.embedding_dim
        self.spread = float(self.embedding.weight[:1000].float().std())
        self._last_position = whole.config.max_position_embeddings - 1

    def forward(self, inputs_RTD: Tensor, mask_RT: Tensor, cache: Any = None) -> Tensor:
        """With a cache, `mask_RT` covers the cached positions too."""
        positions_RT = (mask_RT.cumsum(1) - 1).clamp(0, self._last_position)[:, -inputs_RTD.shape[1] :]
        inputs_RTD = inputs_RTD.to(self.embedding.weight)
        is_mixed = inputs_RTD.dtype == torch.bfloat16  # LoRA's own weights are always in 32 bits
        with torch.autocast(inputs_RTD.device.type, torch.bfloat16) if is_mixed else nullcontext():
            hidden_RTD: Tensor = self.body(
                inputs_embeds=inputs_RTD,
                attention_mask=mask_RT,
                position_ids=positions_RT,
                cache=cache,
                use_cache=cache is not None,
            ).last_hidden_state
        return hidden_RTD

    def go_on(self, inputs_RTD: Tensor, mask_RT: Tensor, state: State) -> tuple[Tensor, State]:
        """Reads these after what `state` holds. Returns the last hidden states (R, D), and the new state."""
        cache: Any = DynamicCache()
        for layer in range(len(state) // 2):
            keys, values = state[f"keys{layer}"], state[f"values{layer}"]
            cache.update(keys[:, :, :0], values[:, :, :0], layer)  # makes the layer, and copies nothing
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        mask_RT = torch.cat([state["mask"], mask_RT], dim=1) if state else mask_RT
        hidden_RD = self(inputs_RTD, mask_RT, cache)[:, -1]
        kept = {
            f"{part}{n}": getattr(each, part)
            for n, each in enumerate(cache.layers)
            for part in ("keys", "values")
        }
        return hidden_RD, kept | {"mask": mask_RT}


def _load(settings: Mapping[str, Any], plan: Plan) -> Any:
    config = AutoConfig.for_model(**settings)
    weights = {
        name.removeprefix(WEIGHTS): each for name, each in plan.fitted.items() if name.startswith(WEIGHTS)
    }
    architecture: Any = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    model, report = architecture.from_pretrained(
        None,
        config=config,
        state_dict=weights,
        dtype=plan.frozen_type,
        attn_implementation="eager",  # prompts are short, and on a CPU the fused kernel's gradient is slower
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

"""A model from transformers, frozen but for LoRA (Hu et al. 2021), run by its own forward pass and cache.

It is a causal language model, or a vision-language model.
R sequences, T positions, A axes of a position, N words that get logits, Q numbers of a photo, D width,
V vocabulary.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self, cast

import torch
import torch.nn.functional as F
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig

from stepweave_models.batch import EOS
from stepweave_models.generators.base import Plan
from stepweave_models.generators.decoder import State
from stepweave_models.generators.footprint import Footprint
from stepweave_models.generators.photo_inputs import TOKENS, as_arguments
from stepweave_models.losses import IMPOSSIBLE

WEIGHTS = "lm."  # starts their names among the fitted tensors
_HOOKED = threading.Lock()  # a server's threads share one model


@dataclass(frozen=True)
class Photo:
    numbers_Q: Tensor


Words = list[int]
Prompt = list[Words | Tensor | Photo]  # a tensor (T, D) is read in the place of T words


class LanguageModel(nn.Module):
    """Our ids are its own plus four. Its `line_end` is read for each special word, and written as EOS."""

    place: Tensor

    def __init__(self, whole: Any, size: int, end: int, chat: Mapping[str, Any], rank: int) -> None:
        """`size` is that of our vocabulary, and `chat` is empty for a model without photos."""
        super().__init__()
        torch.backends.cuda.enable_cudnn_sdp(False)  # with a mask it can give NaN in bf16 (pytorch#196678)
        self._size, self._end, self._chat = size, end, chat
        self.footprint = Footprint.of(whole, rank)
        # As no submodule, the pretrained weights are in no optimiser, checkpoint or count, and stay tied.
        self._frozen = (whole.requires_grad_(False),)
        # It follows `to`. Without its two draws, a seed would give other weights than in stored trials.
        self.register_buffer("place", torch.rand(2), persistent=False)
        self.body = _adapter(whole.get_decoder() if chat else whole.base_model, rank)
        table = whole.get_input_embeddings()
        self.width: int = table.embedding_dim
        first_ND = table(torch.tensor(self.own(range(min(size, 1000))), device=whole.device))
        self.spread = 1.0 if first_ND.is_meta else float(first_ND.float().std())
        self.most_positions: int = whole.config.get_text_config().max_position_embeddings

    @staticmethod
    def of(plan: Plan) -> "LanguageModel":
        assert plan.language_model is not None
        whole, chat = _load(plan.language_model["config"], plan), plan.language_model.get("chat", {})
        reads_tokens = chat and TOKENS in chat.get("layout", [TOKENS])
        if reads_tokens and (tower := whole.get_encoder(modality="image")) is not whole:
            for weight in tower.parameters():
                weight.data = weight.new_empty(0)
        end, rank = plan.language_model["line_end"], int(plan.arguments["rank"])
        return LanguageModel(whole, plan.vocabulary_size, end, chat, rank)

    @property
    def whole(self) -> Any:
        [whole] = self._frozen
        if whole.get_input_embeddings().weight.device != self.place.device:
            whole.to(self.place.device)
        return whole

    def train(self, mode: bool = True) -> Self:
        self._frozen[0].get_decoder().train(mode)
        return super().train(mode)

    def own(self, words: Sequence[int]) -> Words:
        return [word - (EOS + 1) if EOS < word < self._size else self._end for word in words]

    def length(self, prompt: Prompt) -> int:
        return sum(len(self._chat["photo"] if isinstance(part, Photo) else part) for part in prompt)

    def groups(self, prompts: Sequence[Prompt], words: Sequence[int]) -> Iterator[list[int]]:
        """Those that are read at once. Prompts of like length go together, to spare padding."""
        lengths, group = list(map(self.length, prompts)), list[int]()
        whole = self.whole
        most_positions, most_words, is_checkpointed = self.footprint.limits(whole.device)
        if (
            is_checkpointed
            and whole.supports_gradient_checkpointing
            and not whole.is_activation_checkpointing
        ):
            whole.activation_checkpointing_enable({"use_reentrant": False})
            whole.disable_input_require_grads()
        for at in sorted(range(len(prompts)), key=lambda at: -lengths[at]):
            if group and (
                (len(group) + 1) * lengths[group[0]] > most_positions
                or sum(words[each] for each in (*group, at)) > most_words
            ):
                yield group
                group = []
            group.append(at)
        yield group

    def read(self, prompts: Sequence[Prompt], words: Sequence[int]) -> Tensor:
        """The logits (N, V) of its own ids, at the last `words` positions of each prompt."""
        inputs, given = self._inputs(prompts, "right")
        left_RT = inputs["attention_mask"].flip(1).cumsum(1).flip(1)
        wanted_RT = (left_RT > 0) & (left_RT <= left_RT.new_tensor(words)[:, None])
        return self._run(inputs | {"use_cache": False}, given, wanted_RT)[0]

    def begin(self, prompts: Sequence[Prompt]) -> State:
        inputs, given = self._inputs(prompts, "left")
        logits_RV, cache = self._run(inputs | {"use_cache": True}, given)
        mask_RT = inputs["attention_mask"]
        return {
            "mask": mask_RT,
            "position": inputs["position_ids"].view(-1, *mask_RT.shape)[..., -1].T,
            "first": logits_RV,
            "cache": cast(
                Tensor, _Rows(cache, len(prompts), torch.arange(len(prompts), device=mask_RT.device))
            ),
        }

    def advance(self, previous_R: Tensor, state: State) -> tuple[Tensor, State]:
        """The logits (R, V) of its own ids after one more word each. The first word, BOS, ends the prompt."""
        if "first" in state:
            return state["first"], {name: each for name, each in state.items() if name != "first"}
        cached = cast(_Rows, state["cache"]).reordered()
        mask_RT, position_RA = F.pad(state["mask"], (0, 1), value=1), state["position"] + 1
        is_own_R = (previous_R > EOS) & (previous_R < self._size)
        inputs = {
            "input_ids": torch.where(is_own_R, previous_R - (EOS + 1), self._end)[:, None],
            "attention_mask": mask_RT,
            "position_ids": self._positions(position_RA[:, None]),
        }
        logits_RV = self._run(inputs | {"cache": cached.cache, "use_cache": True})[0]
        return logits_RV, {"mask": mask_RT, "position": position_RA, "cache": cast(Tensor, cached)}

    def in_our_ids(self, logits_NV: Tensor) -> Tensor:
        ours_NV = F.pad(logits_NV, (EOS + 1, 0), value=IMPOSSIBLE)
        ours_NV[:, EOS], ours_NV[:, EOS + 1 + self._end] = logits_NV[:, self._end], IMPOSSIBLE
        return ours_NV[:, : self._size]

    def _inputs(self, prompts: Sequence[Prompt], side: str) -> tuple[dict[str, Any], tuple[Tensor, Tensor]]:
        """The model's arguments. Then where (R, T) it gets vectors in the place of words, and those."""
        chat, dtype, given = self._chat, self.whole.dtype, -1
        layout, placeholder = chat.get("layout"), getattr(self.whole.config, "image_token_id", None)
        # A model that was stored without a layout gets its photos' tokens as such vectors.
        photo = [
            (placeholder if layout else given) if each is None else each for each in chat.get("photo", ())
        ]
        grid = chat.get("strides") or [[1]] * len(photo)  # from each position to the next
        rows, vectors, photos = [], [self.place.new_empty(0, self.width, dtype=dtype)], []
        for prompt in prompts:
            ids, strides = list[Any](), list[list[int]]()
            for part in prompt:
                if isinstance(part, Photo):
                    ids, strides = ids + photo, strides + grid
                    photos.append(part.numbers_Q)
                    vectors += [] if layout else [part.numbers_Q.view(-1, self.width).to(dtype)]
                    continue
                if isinstance(part, Tensor):
                    vectors.append(part.to(dtype))
                    ids += [given] * len(part)
                else:  # it may have written a photo's placeholder in an earlier step
                    ids += [self._end if each == placeholder else each for each in self.own(part)]
                strides += [[1] * len(grid[0] if grid else [1])] * len(part)
            rows.append((torch.tensor(ids), torch.ones(len(ids), dtype=torch.long), torch.tensor(strides)))
        ids_RT, mask_RT, strides_RTA = (
            pad_sequence(list(each), batch_first=True, padding_side=side).to(self.place.device)
            for each in zip(*rows, strict=True)
        )
        inputs: dict[str, Any] = {
            "input_ids": ids_RT.masked_fill((ids_RT == given) | (mask_RT == 0), self._end),
            "attention_mask": mask_RT,
            "position_ids": self._positions(strides_RTA.cumsum(1) - 1),
        }
        inputs |= {name: (inputs["input_ids"] == placeholder).long() for name in chat.get("marks", ())}
        if photos and layout:
            inputs |= as_arguments(torch.stack(photos), layout, dtype)
        return inputs, (ids_RT == given, torch.cat(vectors))

    def _positions(self, positions_RTA: Tensor) -> Tensor:
        positions_ART = positions_RTA.clamp(0, self.most_positions - 1).permute(2, 0, 1).contiguous()
        return positions_ART[0] if len(positions_ART) == 1 else positions_ART

    def _run(
        self,
        inputs: dict[str, Any],
        given: tuple[Tensor, Tensor] | None = None,
        wanted_RT: Tensor | None = None,
    ) -> tuple[Tensor, Any]:
        """The logits (N, V) at the wanted positions, or else at the last, and the cache."""

        def with_vectors(_: Any, __: Any, embedded: Tensor) -> Tensor | None:
            if given is None or embedded.shape[:-1] != given[0].shape:
                return None
            return embedded.masked_scatter(given[0][..., None], given[1])

        def only_wanted(_: Any, hidden: tuple[Tensor]) -> Tensor:
            return (hidden[0][:, -1] if wanted_RT is None else hidden[0][wanted_RT])[None]

        whole = self.whole
        is_mixed = whole.dtype == torch.bfloat16  # LoRA's own weights are always in 32 bits
        with (
            _HOOKED,
            whole.get_input_embeddings().register_forward_hook(with_vectors),
            whole.get_output_embeddings().register_forward_pre_hook(only_wanted),
            torch.autocast(self.place.device.type, torch.bfloat16) if is_mixed else nullcontext(),
        ):
            output = whole(**inputs)
        # Rows past the tokeniser's only pad the table.
        return output.logits[0, :, : max(self._size - (EOS + 1), self._end + 1)], output.get("cache")


@dataclass(frozen=True)
class _Rows:
    """Stands in a search's state for a model's own cache: the row of it that each hypothesis continues."""

    cache: Any
    size: int  # of the cache, in rows
    rows: Tensor

    def index_select(self, axis: int, rows: Tensor) -> "_Rows":
        return _Rows(self.cache, self.size, self.rows.index_select(axis, rows))

    def flatten(self, first: int, last: int) -> "_Rows":
        return _Rows(self.cache, self.size, self.rows.flatten(first, last))

    def unflatten(self, axis: int, sizes: tuple[int, ...]) -> "_Rows":
        return _Rows(self.cache, self.size, self.rows.unflatten(axis, sizes))

    def reordered(self) -> "_Rows":
        """In place, so that no earlier state can be advanced again."""
        in_order = torch.arange(len(self.rows), device=self.rows.device)
        if len(self.rows) != self.size or not torch.equal(self.rows, in_order):
            self.cache.reorder_cache(self.rows)
        return _Rows(self.cache, len(in_order), in_order)


def without_weights(settings: Mapping[str, Any], dtype: torch.dtype) -> Any:
    """The model that a config.json describes, on the meta device."""
    config = AutoConfig.for_model(**deepcopy(settings))
    with torch.device("meta"):
        return _architecture(config)(config).to(dtype)


def _architecture(config: Any) -> Any:
    has_photos = hasattr(config, "vision_config")
    return (MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING if has_photos else MODEL_FOR_CAUSAL_LM_MAPPING)[type(config)]


def _load(settings: Mapping[str, Any], plan: Plan) -> Any:
    """Weights that are of the wanted type already are not copied."""
    if torch.get_default_device().type == "meta":  # its parameters are only being counted
        return without_weights(settings, plan.frozen_type)
    config = AutoConfig.for_model(**deepcopy(settings))
    weights = {
        name.removeprefix(WEIGHTS): each for name, each in plan.fitted.items() if name.startswith(WEIGHTS)
    }
    model, report = _architecture(config).from_pretrained(
        None,
        config=config,
        state_dict=weights,
        dtype=plan.frozen_type,
        # Without photos prompts are short, and on a CPU the fused kernel's gradient is then slower.
        attn_implementation=None if "vision_config" in settings else "eager",
        output_loading_info=True,
    )
    if report["missing_keys"]:  # transformers would leave them random
        raise ValueError(f"The language model's file lacks {min(report['missing_keys'])}.")
    return model


def _adapter(decoder: Any, rank: int) -> nn.Module:
    """Puts LoRA into the decoder, and returns its weights alone, under their names there."""
    if rank:
        transposed = any(type(module).__name__ == "Conv1D" for module in decoder.modules())  # as GPT-2's are
        lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed)
        inject_adapter_in_model(lora, decoder)
    for module in decoder.modules():
        if isinstance(module, LoraLayer):  # it would keep a 32-bit copy of each input for the gradient
            module.cast_input_dtype_enabled = False
    adapter = nn.Module()
    for name, parameter in decoder.named_parameters():
        if parameter.requires_grad:
            parameter.data, parent = parameter.data.float(), adapter
            for part in name.split(".")[:-1]:
                if not hasattr(parent, part):
                    parent.add_module(part, nn.Module())
                parent = getattr(parent, part)
            parent.register_parameter(name.rpartition(".")[2], parameter)
    return adapter

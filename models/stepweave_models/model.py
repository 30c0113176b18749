"""Any generator with any variant: the parts are chosen here, and none knows of the others.

B procedures, S steps, M materials, C children of a tree, N real words, V vocabulary, F, E and H widths.
"""

import bisect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor, nn

from stepweave_models.batch import NO_PARENT, PAD, Batch
from stepweave_models.choosing import Chooser
from stepweave_models.config import GENERATORS, ModelConfig, predicts_trees, reads_vectors
from stepweave_models.contrastive import Contrast
from stepweave_models.copying import FORGOTTEN, Pointer, inner_guide, outer_ids, relabel
from stepweave_models.decoding import write_steps
from stepweave_models.fitted import Fitted, JointPhotos, PhraseVectors
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue, Decoder, Draft
from stepweave_models.generators.retrieval import Retrieval
from stepweave_models.infill import beside_its_hidden_step, without_hidden
from stepweave_models.layers import standardise
from stepweave_models.losses import Loss, cross_entropy
from stepweave_models.nucleus import Sampler
from stepweave_models.photo_words import PhotoWords
from stepweave_models.search_options import Guide, SearchOptions
from stepweave_models.tree.links import LinkPredictor, Links
from stepweave_models.tree.lstm import TreeLSTM
from stepweave_models.tree.reprediction import Reprediction
from stepweave_models.tree.vae import PhotoVAE

__all__ = ["Generated", "Loss", "Model", "build_model"]

GROWN_LAYERS = {"wide": 1, "deep": 4}
_OUR_LOSSES = frozenset({"text", "tree", "tc", "t2i", "s2i"})


@dataclass(frozen=True)
class Generated:
    steps: list[list[int]] | None  # None from tree_only
    material_parents: list[int] | None  # None without a tree, or when materials are not read
    step_parents: list[int | None] | None  # None without a tree; the last step's parent is None
    sureness: float | None = field(default=None, compare=False)  # the mean probability of the tree's links
    drafts: list[list[Draft]] | None = field(default=None, compare=False)  # for each step, from `pretrained`


@dataclass(frozen=True)
class _Encoded:
    photos_BSF: Tensor  # z_v
    links: Links | None
    tree_BSH: Tensor | None  # h
    cue: Cue | None
    batch: Batch  # as the decoder sees it


class Model(nn.Module):
    def __init__(self, config: ModelConfig, fitted: Fitted, encoder: EncoderShape | None = None) -> None:
        super().__init__()
        self.config, self.grown_encoder = config, encoder
        size = config.layers
        self.joint = JointPhotos(fitted) if config.photo_features == "joint" else None
        as_vectors = config.use_materials and reads_vectors(config.generator, config.variant)
        self.materials = PhraseVectors(fitted["word_vectors"]) if as_vectors else None
        photo_width = self.joint.width if self.joint else config.photo_width
        joined_width = material_width = self.materials.width if self.materials else 0

        has_tree = predicts_trees(config.generator, config.variant)
        self.links = LinkPredictor(photo_width, material_width, size) if has_tree else None
        self.tree_lstm: TreeLSTM | None = None
        self.reprediction: Reprediction | None = None
        self.generator: Generator | None = None
        implementation = GENERATORS[config.generator].implementation
        self.retrieval: Retrieval | None = None
        if GENERATORS[config.generator].retrieves:
            self.retrieval = Retrieval(fitted, config.vocabulary_size, config.use_materials)
        if implementation is None or self.retrieval:
            return
        if self.links:
            joined_width = size.width
            shared = config.forget_gate == "shared"
            self.tree_lstm = TreeLSTM(
                self.links.width, size.width, has_leaves=config.use_materials, shared_forget_gate=shared
            )
            self.tree2image = PhotoVAE(size.width, size.width, photo_width)
        if config.variant == "full":
            self.reprediction = Reprediction(config.vocabulary_size, size.width, photo_width)
        plan = Plan(
            input_width=photo_width + joined_width,
            width=size.width,
            dropout=size.dropout,
            vocabulary_size=config.vocabulary_size,
            encoder=encoder,
            fitted=fitted,
            arguments={**GENERATORS[config.generator].arguments, **config.arguments},
            reads_materials=config.use_materials,
            has_tree=has_tree,
            language_model=config.language_model,
            frozen_type=torch.bfloat16 if config.precision == "bf16" else torch.float32,
        )
        self.generator = generator = pkgutil.resolve_name(implementation)(plan)
        generator._label_smoothing = config.label_smoothing
        if config.copy and self.materials:
            generator.decoder.pointer = Pointer(self.materials, generator.decoder.rnn.hidden_size, size.width)

    def forward(self, batch: Batch, tau: float = 0.5) -> dict[str, Loss]:
        """The terms of Eq. 6, unweighted, and the generator's own.

        Outside training nothing is sampled, and the text's loss is plain cross-entropy.
        """
        if self.retrieval:
            return {"text": self.retrieval(batch)}
        temperature = tau if self.training else None
        encoded = self._encode(batch, temperature)
        batch, losses = encoded.batch, {}
        if encoded.links:
            losses["tree"] = encoded.links.loss(encoded.links.true_parents(batch))
        if self.generator is None or encoded.cue is None:
            return losses
        if batch.words_BSL is None:
            raise ValueError("The text loss needs a batch with its words.")

        if taken := encoded.cue.losses.keys() & _OUR_LOSSES:
            raise ValueError(
                f"Cue.losses has {min(taken)!r}, which names one of the model's own losses. Rename yours, or "
                "change the text's loss in `word_losses`."
            )

        has_own_loss = self.training and type(self.generator).word_losses is not Generator.word_losses
        if self.reprediction or has_own_loss:
            logits_NV = self.generator.decoder(encoded.cue, batch).float()
            total = self._summed_word_losses(self.generator, logits_NV, batch)
            if self.reprediction:
                losses |= self.reprediction(logits_NV, temperature, encoded.links, encoded.photos_BSF, batch)
        else:
            smoothing = self.config.label_smoothing * self.training
            total = self.generator.decoder.summed_cross_entropy(encoded.cue, batch, smoothing)
        losses["text"] = Loss(total, (batch.words_BSL != PAD).sum())
        if self.tree_lstm:
            losses["t2i"] = self.tree2image(encoded.tree_BSH, encoded.photos_BSF, batch)
        return losses | encoded.cue.losses

    @torch.no_grad()
    def counts(self, batch: Batch) -> dict[str, Tensor]:
        """The count of each term of `forward`, without running the decoder."""
        encoded = self._encode(batch, tau=None)
        counts = {name: loss.count for name, loss in encoded.cue.losses.items()} if encoded.cue else {}
        if encoded.links:
            counts["tree"] = encoded.links.loss(encoded.links.true_parents(batch)).count
        if self.generator and batch.words_BSL is not None:
            counts["text"] = (batch.words_BSL != PAD).sum()
        if self.tree_lstm and encoded.links:
            counts["t2i"] = self.tree2image(encoded.tree_BSH, encoded.photos_BSF, batch).count
            if self.reprediction:
                counts |= {"tc": encoded.links.loss(encoded.links.best_parents()).count, "s2i": counts["t2i"]}
        return counts

    @torch.no_grad()
    def generate(
        self,
        batch: Batch,
        search: SearchOptions,
        guides: Mapping[int, Guide] | None = None,
        chooser: Chooser | None = None,
        reranker: PhotoWords | None = None,
    ) -> list[Generated]:
        """Writes each procedure from its photos and materials. Call `eval()` first."""
        batch, chooser = without_hidden(batch), chooser or Chooser()
        if self.retrieval:
            return [Generated(steps, None, None) for steps in self.retrieval.write(batch, chooser)]
        encoded = self._encode(batch, tau=None)
        results = [Generated(None, None, None)] * len(batch.step_mask_BS)
        if encoded.links:
            results = self._trees(encoded.links)
        if self.generator and encoded.cue:
            lists, size = batch.materials_BMT.flatten(1).tolist(), self.config.vocabulary_size
            inner = {at: inner_guide(guide, lists[0], size) for at, guide in (guides or {}).items()}
            decoder: Decoder | Contrast = self.generator.decoder
            if search.photo_guidance:
                decoder = Contrast(self.generator.decoder, partial(self._paired_cue, batch))
            sampler = Sampler(batch, search, size, chooser, reranker) if search.samples else None
            texts = write_steps(decoder, encoded.cue, batch.steps, search, inner, sampler)
            results = [
                replace(result, steps=[outer_ids(words, listed, size) for words in steps])
                for result, steps, listed in zip(results, texts, lists, strict=True)
            ]
        if encoded.cue and encoded.cue.drafts:
            found = encoded.cue.drafts.as_lists()
            results = [replace(result, drafts=each) for result, each in zip(results, found, strict=True)]
        return results

    @torch.no_grad()
    def predict_trees(self, batch: Batch) -> list[Generated]:
        """Without the text. Call `eval()` first."""
        links = self._encode(batch, tau=None).links
        if links is None:
            raise ValueError("This model predicts no trees.")
        return self._trees(links)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def _summed_word_losses(self, generator: Generator, logits_NV: Tensor, batch: Batch) -> Tensor:
        if not self.training:
            return cross_entropy(logits_NV, batch.targets_N).sum()
        losses_N = generator.word_losses(logits_NV, batch)
        # A mean over this batch would weigh each word by how the update is shared out.
        if getattr(losses_N, "shape", None) != logits_NV.shape[:1]:
            raise ValueError('`word_losses` must return one loss for each word, as reduction="none" does.')
        return losses_N.float().sum()

    def _encode(self, batch: Batch, tau: float | None) -> _Encoded:
        batch = without_hidden(batch)
        pointer, inner = getattr(self.generator and self.generator.decoder, "pointer", None), batch
        if pointer:
            inner, ids_BP = relabel(batch, self.config.vocabulary_size, FORGOTTEN * self.training)
        photos_BSF = standardise(
            self.joint(batch.photos_BSF, batch.has_photo_BS) if self.joint else batch.photos_BSF
        )
        materials_BME = standardise(self.materials(inner.materials_BMT)) if self.materials else None
        links = self.links(photos_BSF, materials_BME, batch) if self.links else None

        inputs, tree_BSH = [photos_BSF], None
        if links and self.tree_lstm:
            tree_BSH = self.tree_lstm(links.materials_BMD, links.steps_BSD, links.sample(tau))
            inputs.append(tree_BSH)
        elif materials_BME is not None:
            mean_B1E = (
                materials_BME.sum(1, keepdim=True) / batch.material_mask_BM.sum(1).clamp(min=1)[:, None, None]
            )
            inputs.append(mean_B1E.expand(-1, photos_BSF.shape[1], -1))
        cue = self.generator(torch.cat(inputs, dim=-1), batch) if self.generator else None
        if cue and pointer:
            cue = replace(cue, sources=pointer.read(inner, ids_BP))
        return _Encoded(photos_BSF, links, tree_BSH, cue, inner)

    def _paired_cue(self, batch: Batch, position: int) -> Cue:
        cue = self._encode(beside_its_hidden_step(batch, position), tau=None).cue
        assert cue is not None
        return cue

    def _trees(self, links: Links) -> list[Generated]:
        materials_read = links.materials_BMD.shape[1]
        trees = []
        for parents, sureness in zip(links.best_parents().tolist(), links.sureness().tolist(), strict=True):
            materials = [parent for parent in parents[:materials_read] if parent != NO_PARENT]
            steps = [parent for parent in parents[materials_read:] if parent != NO_PARENT]
            trees.append(Generated(None, materials if self.materials else None, [*steps, None], sureness))
        return trees


def build_model(config: ModelConfig, fitted: Fitted) -> Model:
    return Model(config, fitted, grown_encoder(config, fitted))


def grown_encoder(config: ModelConfig, fitted: Fitted) -> EncoderShape | None:
    """For wide and deep, the smallest encoder that passes the full model's parameter count (Appendix B)."""
    if config.variant not in GROWN_LAYERS or not GENERATORS[config.generator].writes_text:
        return None
    layers, size = GROWN_LAYERS[config.variant], config.layers
    hiddens = range(size.growth, 1000 * max(size.growth, size.width // 16), size.growth)

    def count(hidden: int) -> int:
        return Model(config, fitted, EncoderShape(hidden, layers)).parameter_count()

    with torch.device("meta"), torch.random.fork_rng(devices=[]):  # shapes alone
        full = Model(replace(config, variant="full"), fitted).parameter_count()
        return EncoderShape(hiddens[bisect.bisect_right(hiddens, full, key=count)], layers)

"""Fine-tuning a vision-language model as its library's examples do: the processor, then the whole model.

It shares only the prompt's phrases with the product, so the tests also take it as their reference.
"""

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from stepweave.corpus.photos import decode_photo
from stepweave_models.config import PHRASES


class PlainVLM:
    def __init__(self, folder, settings, side, end, shots=()):
        """`side` is in pixels, and `end` ends an answer. A shot is a procedure, a photo's file and a text."""
        self.shots = shots
        self.arguments, self.reads_materials = settings.model_args, settings.use_materials
        self.processor = AutoProcessor.from_pretrained(folder)
        self.tokenizer, images = self.processor.tokenizer, self.processor.image_processor
        images.do_resize = False
        self.model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32).requires_grad_(
            False
        )
        self.side, self.end = side or int(np.max(self.model.config.vision_config.image_size)), end
        if hasattr(images, "max_image_size"):
            images.do_image_splitting, images.max_image_size = False, {"longest_edge": self.side}
            patches = self.side // self.model.config.vision_config.patch_size
            self.processor.image_seq_len = (patches // self.model.config.scale_factor) ** 2
        if rank := self.arguments["rank"]:
            lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
            inject_adapter_in_model(lora, self.model.get_decoder())

    def take_adapter(self, model):
        """That of one of the product's models."""
        report = self.model.get_decoder().load_state_dict(
            model.generator.decoder.model.body.state_dict(), False
        )
        assert not report.unexpected_keys

    def loss(self, procedures):
        """The mean over the tokens of all steps. Each procedure comes with its photos' files."""
        prompts, images, answers = [], [], []
        for procedure, files in procedures:
            texts = [self._ids(f" {' '.join(step.text.split())}") for step in procedure.steps]
            for at, text in enumerate(texts):
                prompt, shown = self._prompt(procedure, files, at, texts[:at])
                prompts.append(prompt + self.tokenizer.decode([*text, self.end]))
                images.append(shown)
                answers.append(len(text) + 1)
        inputs = self._inputs(prompts, images)
        ends_B1, positions = (
            inputs["attention_mask"].sum(1, keepdim=True),
            torch.arange(inputs["input_ids"].shape[1]),
        )
        is_answer = (positions < ends_B1) & (positions >= ends_B1 - torch.tensor(answers)[:, None])
        return self.model(
            **inputs, labels=inputs["input_ids"].masked_fill(~is_answer, -100), use_cache=False
        ).loss

    def write(self, procedure, files, min_words, max_words):
        """Greedily, a step at a time."""
        texts = []
        for at in range(len(files)):
            prompt, shown = self._prompt(procedure, files, at, texts)
            inputs = self._inputs([prompt], [shown])
            output = self.model.generate(
                **inputs,
                do_sample=False,
                min_new_tokens=max(1, min_words),
                max_new_tokens=max_words,
                eos_token_id=self.end,
            )
            texts.append(
                [each for each in output[0, inputs["input_ids"].shape[1] :].tolist() if each != self.end]
            )
        return [" ".join(self.tokenizer.decode(each, skip_special_tokens=True).split()) for each in texts]

    def _prompt(self, procedure, files, at, earlier):
        turns = []
        for other, file, text in [each for each in self.shots if each[0].id != procedure.id][
            : len(self.shots) - 1
        ]:
            turns += [("user", self._question(other, [file], 0, [])), ("assistant", [text])]
        turns.append(("user", self._question(procedure, files, at, earlier)))
        messages = [{"role": role, "content": list(map(_typed, parts))} for role, parts in turns]
        photos = [each for _, parts in turns for each in parts if not isinstance(each, str)]
        return self.processor.apply_chat_template(messages, add_generation_prompt=True), photos

    def _question(self, procedure, files, at, earlier):
        history, reach = self.arguments["history"], self.arguments["neighbours"]
        recent = [each for text in earlier for each in text][-history:] if history else []
        lines = {
            "title": f" {procedure.title}" if self.arguments["title"] else "",
            "materials": ",".join(f" {name}" for name in procedure.materials) if self.reads_materials else "",
            "history": self.tokenizer.decode(recent),
        }
        request = self.arguments["prompt"]
        parts = [PHRASES["opening"] if request == PHRASES["request"] else ""]
        parts += [f"{PHRASES[name]}{text}\n" for name, text in lines.items() if text]
        for other, file in enumerate(files):
            if file and 0 < abs(other - at) <= reach:
                parts += [PHRASES["before" if other < at else "after"], self._photo(file), "\n"]
        if request != PHRASES["request"] and not reach:
            return [*parts, self._photo(files[at]) if files[at] else "The photo is missing.", f"\n{request}"]
        own = self._photo(files[at]) if files[at] else PHRASES["no_photo"]
        return [*parts, PHRASES["own"], own, f"\n{request}"]

    def _photo(self, file):
        return decode_photo(file, at_least=self.side).resize((self.side, self.side), Image.Resampling.LANCZOS)

    def _ids(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def _inputs(self, texts, images):
        options = {
            "padding": True,
            "padding_side": "right",
            "add_special_tokens": False,
            "return_tensors": "pt",
        }
        if self.model.config.model_type == "internvl":
            options["crop_to_patches"] = False
        if self.model.config.model_type not in (
            "idefics3",
            "gemma3",
            "lfm2_vl",
        ):  # they want a list for each text
            images = [each for shown in images for each in shown]
        return self.processor(text=texts, images=images if any(images) else None, **options)


def _typed(part):
    return {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}

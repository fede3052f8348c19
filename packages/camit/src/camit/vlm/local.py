"""A transformers vision-language model in this process.

Small models cannot be trusted to write JSON. So each question is put on its own, a yes or no is
read from the odds of those two words, and the JSON is ours. The picture is encoded only once.
"""

import inspect
import json
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from transformers import DynamicCache

from ..support.pretrained import load_pretrained
from .forms import Form, NoReply, Reply

_MOST_TOKENS = 16


class LocalAssistant:
    def __init__(self, name: str, device: str, section: str) -> None:
        self.model, self.processor = load_pretrained(
            "AutoModelForImageTextToText", "AutoProcessor", name, device, section, half=True
        )
        if hasattr(self.processor.image_processor, "do_image_splitting"):
            self.processor.image_processor.do_image_splitting = False  # a crop needs no 17 tiles
        # transformers is renaming the argument.
        self._cache = (
            "cache"
            if "cache" in inspect.signature(self.model.forward).parameters
            else "past_key_values"
        )
        encode = self.processor.tokenizer.encode
        self._yes, self._no = (
            sorted(
                {
                    encode(lead + word, add_special_tokens=False)[0]
                    for lead in ("", " ")
                    for word in words
                }
            )
            for words in (("Yes", "yes"), ("No", "no"))
        )

    def ask(self, requests: Sequence[tuple[Image.Image, Form]]) -> list[Reply | NoReply]:
        return [Reply(json.dumps(self._fill(image, form))) for image, form in requests]

    def inputs(self, image: Image.Image, question: str) -> Any:
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
        text = self.processor.apply_chat_template([turn], add_generation_prompt=True)
        return self.processor(text=text, images=[image], return_tensors="pt").to(
            self.model.device, self.model.dtype
        )

    @torch.no_grad()
    def _fill(self, image: Image.Image, form: Form) -> dict[str, Any]:
        answer: dict[str, Any] = {}
        cache, before, sure = DynamicCache(), None, 0.0
        for name, kind, question in form.questions:
            if kind == "sure":
                answer[name] = round(sure, 4)
                continue
            inputs = self.inputs(
                image, f"{question} Answer yes or no." if kind == "yes" else question
            )
            tokens = inputs["input_ids"]
            if before is not None:
                both = min(tokens.shape[1], before.shape[1]) - 1
                shared = int((tokens[0, :both] == before[0, :both]).cumprod(0).sum())
                cache.crop(shared - cache.get_seq_length())
                inputs = {"input_ids": tokens, "attention_mask": inputs["attention_mask"]}
            output = self.model.generate(
                **inputs,
                **{self._cache: cache},
                max_new_tokens=1 if kind == "yes" else _MOST_TOKENS,
                do_sample=False,
                output_logits=True,
                return_dict_in_generate=True,
            )
            before, logits = tokens, torch.cat(output.logits).float()
            if kind == "yes":
                odds = logits[0, self._yes].logsumexp(0) - logits[0, self._no].logsumexp(0)
                answer[name] = round(float(odds.sigmoid()), 4)
            else:
                said = output.sequences[0, tokens.shape[1] :]
                answer[name] = self.processor.decode(said, skip_special_tokens=True).strip()
                sure = float(logits.log_softmax(1).gather(1, said[:, None]).mean().exp())
        return answer

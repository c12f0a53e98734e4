"""Answers each MESSAGE in turn, or else each line of standard input, as one conversation."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import ingot

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
LIKELIEST = 40


class Decoder:
    """A model, and the tokens that its cache holds."""

    def __init__(self, model: ingot.Model) -> None:
        self._model = model
        (chunks,), (cache,) = model.manifest["ranges"], model.manifest["lengths"]
        self._chunk, self.room = chunks["high"], cache["high"]
        self._cached: list[int] = []
        self.reused = 0

    def logits_after(self, tokens: list[int]) -> NDArray[Any]:
        """Runs only what follows the prefix that the cache has already."""
        pairs = enumerate(zip(self._cached, tokens[:-1], strict=False))
        shorter = min(len(self._cached), len(tokens) - 1)
        self.reused = next((place for place, (old, new) in pairs if old != new), shorter)
        self._model.cut_state(self.reused)
        del self._cached[self.reused :]
        for start in range(self.reused, len(tokens), self._chunk):
            chunk = tokens[start : start + self._chunk]
            (logits,) = self._model.run(None, {"tokens": [chunk]})
            self._cached += chunk
        return np.ravel(logits)


class Conversation:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._random = options, np.random.default_rng(options.seed)
        self._decoder = Decoder(ingot.load(options.build, threads=options.threads))
        self._tokenizer = Tokenizer.from_file(options.tokenizer)
        self._tokenizer.encode_special_tokens = True  # so that a message cannot end its own turn
        self._start, self._end = map(self._tokenizer.token_to_id, ("<|im_start|>", "<|im_end|>"))
        self._newline = self._encode("\n")
        self._exchanges: list[list[int]] = []

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text.encode(errors="replace").decode()).ids)

    def _turn(self, role: str, text: str) -> list[int]:
        return [self._start, *self._encode(f"{role}\n{text}"), self._end, *self._newline]

    def _prompt(self, message: str) -> list[int]:
        """Forgets the oldest exchanges until there is room for an answer."""
        system = self._turn("system", self._options.system)
        question = [*self._turn("user", message), self._start, *self._encode("assistant\n")]
        room = self._decoder.room - self._options.most_tokens - len(system)
        if len(question) > room:
            raise ValueError(
                f"the message has {len(question)} tokens, and there is room for {max(room, 0)}; "
                "shorten it, or lower --most_tokens"
            )
        self._exchanges.append(question)
        while sum(map(len, self._exchanges)) > room:
            del self._exchanges[0]
        return system + [token for exchange in self._exchanges for token in exchange]

    def _sample(self, logits: NDArray[Any]) -> int:
        if self._options.temperature == 0:
            return int(logits.argmax())
        best = np.argpartition(logits, -LIKELIEST)[-LIKELIEST:]
        noise = self._random.gumbel(size=LIKELIEST)
        return int(best[np.argmax(logits[best] + self._options.temperature * noise)])

    def answer(self, message: str) -> None:
        prompt, stream = self._prompt(message), DecodeStream(skip_special_tokens=True)
        logits = self._decoder.logits_after(prompt)
        reused, start = self._decoder.reused, time.perf_counter()
        tokens: list[int] = []
        while len(tokens) < self._options.most_tokens and (token := self._sample(logits)) != self._end:
            tokens.append(token)
            print(stream.step(self._tokenizer, token) or "", end="", flush=True)
            logits = self._decoder.logits_after(prompt + tokens)
        print(flush=True)
        self._exchanges[-1] += [*tokens, self._end, *self._newline]
        rate = len(tokens) / (time.perf_counter() - start)
        counts = f"{reused} tokens reused, {len(prompt) - reused} read, {len(tokens)} written"
        print(f"[{counts} at {rate:.0f} a second]", file=sys.stderr)


def typed_lines() -> Iterator[str]:
    while True:
        try:
            yield input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return


def main() -> None:
    parser = argparse.ArgumentParser("models/chat/chat", description=__doc__)
    for given_by_the_script in ("build", "tokenizer"):
        parser.add_argument(given_by_the_script, help=argparse.SUPPRESS)
    parser.add_argument("messages", metavar="MESSAGE", nargs="*")
    parser.add_argument("--system", default=SYSTEM, help="what the model is told first")
    parser.add_argument("--temperature", type=float, default=0.2, help="0 is greedy (default: %(default)s)")
    parser.add_argument("--seed", type=int, help="for the same answers again")
    parser.add_argument("--most_tokens", type=int, default=256, help="in an answer (default: %(default)s)")
    parser.add_argument("--threads", type=int, help="default: one for each CPU")
    options = parser.parse_intermixed_args()
    if not options.temperature >= 0 or options.most_tokens < 1:
        parser.error("--temperature must be at least 0, and --most_tokens at least 1")
    try:
        conversation = Conversation(options)
        for message in filter(str.strip, options.messages or typed_lines()):
            conversation.answer(message)
    except (ValueError, ingot.Error) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    except (KeyboardInterrupt, BrokenPipeError):
        os._exit(130)


if __name__ == "__main__":
    main()

"""Prints what is said in each WAV file, or else in the sample: a line for every 30 seconds or so."""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import audio
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import ingot

SAMPLE = Path(__file__).with_name("sample.wav")


class Transcriber:
    def __init__(self, options: argparse.Namespace) -> None:
        self._config = json.loads((options.downloads / "generation_config.json").read_text())
        self._languages = {name.strip("<|>"): token for name, token in self._config["lang_to_id"].items()}
        if options.language not in (None, *self._languages):
            raise ValueError(
                f"there is no language {options.language!r}; take one of {' '.join(self._languages)}"
            )
        self._language = self._languages.get(options.language)
        self._tokenizer = Tokenizer.from_file(str(options.downloads / "tokenizer.json"))
        self._model = ingot.load(options.build, threads=options.threads)
        self._room = self._model.manifest["lengths"][0]["high"]

    def _logits_after(self, *tokens: int) -> NDArray[Any]:
        return np.ravel(self._model.entries["decode"].run(None, {"tokens": [tokens]}))

    def text_of(self, window: audio.Floats) -> str:
        config = self._config
        self._model.entries["encode"].run(None, {"features": audio.features(window)})
        self._model.cut_state(0)
        logits = self._logits_after(config["decoder_start_token_id"])
        language = self._language or max(self._languages.values(), key=lambda token: logits[token])
        logits = self._logits_after(
            language, config["task_to_id"]["transcribe"], config["no_timestamps_token_id"]
        )
        logits[config["begin_suppress_tokens"]] = -np.inf
        tokens: list[int] = []
        while self._model.state_length() <= self._room:
            logits[config["suppress_tokens"]] = -np.inf
            if (token := int(logits.argmax())) == config["eos_token_id"]:
                break
            tokens.append(token)
            logits = self._logits_after(token)
        return str(self._tokenizer.decode(tokens)).strip()


def main() -> None:
    parser = argparse.ArgumentParser("models/whisper/transcribe", description=__doc__)
    for given_by_the_script in ("build", "downloads"):
        parser.add_argument(given_by_the_script, type=Path, help=argparse.SUPPRESS)
    parser.add_argument("files", metavar="WAV", type=Path, nargs="*")
    parser.add_argument("--language", help="such as en or de (default: what it sounds like)")
    parser.add_argument("--threads", type=int, help="default: one for each CPU")
    options = parser.parse_intermixed_args()
    try:
        transcriber = Transcriber(options)
        for path in options.files or [SAMPLE]:
            start, samples = time.perf_counter(), audio.read(path)
            for window in audio.windows(samples):
                print(transcriber.text_of(window) if window.any() else "", flush=True)
            print(
                f"[{len(samples) / audio.RATE:.1f} s in {time.perf_counter() - start:.1f} s]", file=sys.stderr
            )
    except (KeyboardInterrupt, BrokenPipeError):
        os._exit(130)
    except (OSError, ValueError, ingot.Error) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()

"""Saves paragraphs of Python's language reference as MiniLM's inputs. Runs with the exporters.

usage: tune_paragraphs.py FOLDER
"""

import random
import sys
from pathlib import Path
from pydoc_data.topics import topics

import huggingface_hub
import numpy as np
import tokenizers

COUNT, TOKENS, FEWEST_WORDS = 256, 128, 12

tokenizer = tokenizers.Tokenizer.from_file(
    huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
)
tokenizer.enable_padding(length=TOKENS)
tokenizer.enable_truncation(TOKENS)
blocks = {" ".join(block.split()) for text in topics.values() for block in text.split("\n\n")}
paragraphs = sorted(block for block in blocks if len(block.split()) >= FEWEST_WORDS and block.endswith("."))
for index, text in enumerate(tokenizer.encode_batch(random.Random(0).sample(paragraphs, COUNT))):
    folder = Path(sys.argv[1]) / f"paragraph_{index:03}"
    folder.mkdir(parents=True)
    feed = {"input_ids": text.ids, "attention_mask": text.attention_mask, "token_type_ids": text.type_ids}
    for name, values in feed.items():
        np.save(folder / f"{name}.npy", np.array([values], np.int64))

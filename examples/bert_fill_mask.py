"""Fills each [MASK] in a text, with the pretrained BERT.

    pip install ".[data,examples]"
    ms-run examples/bert_fill_mask.py "The capital of France is [MASK]."

The first run downloads 440 MB of weights from the Hugging Face hub.
"""

import argparse
import re
import sys

import mindspore as ms
import numpy as np
from huggingface_hub import hf_hub_download
from mindspore import ops
from mindspore.dataset import text
from models.bert import BertWithHeads
from safetensors import safe_open

MODEL, LONGEST = "google-bert/bert-base-uncased", 512
# From the names of our parameters to the checkpoint's, in turn.
RENAMINGS = {
    r"bert\.words\.embedding_table": "bert.embeddings.word_embeddings.weight",
    r"bert\.positions\.embedding_table": "bert.embeddings.position_embeddings.weight",
    r"bert\.types\.embedding_table": "bert.embeddings.token_type_embeddings.weight",
    r"bert\.norm": "bert.embeddings.LayerNorm",
    "layers": "encoder.layer",
    "(query|key|value)": r"attention.self.\1",
    "mix_norm": "attention.output.LayerNorm",
    "mix": "attention.output.dense",
    "expand": "intermediate.dense",
    "shrink_norm": "output.LayerNorm",
    "shrink": "output.dense",
    "pool": "pooler.dense",
    "^transform": "cls.predictions.transform.dense",
    "^norm": "cls.predictions.transform.LayerNorm",
    "^decode": "cls.predictions",
    "^relate": "cls.seq_relationship",
}


def pretrained():
    network = BertWithHeads()
    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "numpy") as weights:
        for name, parameter in network.parameters_and_names():
            for ours, theirs in RENAMINGS.items():
                name = re.sub(ours, theirs, name)
            parameter.set_data(ms.Tensor(weights.get_tensor(name)))
    return network.set_train(False)


def vocabulary():
    return text.Vocab.from_file(hf_hub_download(MODEL, "vocab.txt"))


def encoded(vocab, sentence):
    tokens = text.BertTokenizer(vocab, lower_case=True)(f"[CLS] {sentence} [SEP]")
    return text.Lookup(vocab, "[UNK]")(tokens)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", default="The capital of France is [MASK].")
    sentence, vocab = parser.parse_args().text, vocabulary()
    ids = encoded(vocab, sentence)
    (positions,) = np.nonzero(ids == vocab.tokens_to_ids("[MASK]"))
    if not positions.size:
        sys.exit("the text has no [MASK]")
    if ids.size > LONGEST:
        sys.exit(f"the text has {ids.size} tokens, and BERT takes {LONGEST}")
    ms.set_context(mode=ms.GRAPH_MODE)
    inputs = ids, np.zeros_like(ids), np.ones_like(ids), positions
    logits, _ = pretrained()(*(ms.Tensor(x[None], ms.int32) for x in inputs))
    chances, words = (x.asnumpy() for x in ops.topk(ops.softmax(logits[0]), 5))
    for row in zip(map(vocab.ids_to_tokens, words), chances, strict=True):
        print(", ".join(f"{word} {chance:.1%}" for word, chance in zip(*row, strict=True)))


if __name__ == "__main__":
    main()

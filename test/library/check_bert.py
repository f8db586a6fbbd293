"""Compares the pretrained BERT and our tokenizer with those of `transformers`, on PyTorch.

    ms-run test/library/check_bert.py PYTHON

PYTHON has torch and transformers.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
MODEL, TOLERANCE = "google-bert/bert-base-uncased", 1e-3
# One padded batch, with two sentences in each row.
PAIRS = [
    ("The capital of France is [MASK].", "It lies on the Seine."),
    ("She plugged the [MASK] into the wall, and the café lit up.", "Penguins can't fly!"),
]
TEXTS = [
    "Don't re-tokenize: U.S.A., e.g. $3.50 (12%) & a@b.org/x_y?z=1",
    "Crème brûlée, naïve São Paulo, Ångström, e\u0301",
    "北京是中国的首都。東京タワー、ひらがな 한국어",
    "Привет, мир! مرحبا بالعالم שלום नमस्ते ไทย",
    "“Curly” ‘quotes’ — dashes – and\ttabs\r\nand\xa0spaces \U0001f600",
    "[CLS] one [MASK], two [SEP] [PAD] [UNK] [mask]",
    "pneumonoultramicroscopicsilicovolcanoconiosis " + "a" * 100 + " " + "a" * 101,
    "",
]
# Here MindSpore's rules, which are ours, are not the published tokenizer's.
DIFFERING = {
    "full case folding": "Straße λόγος",
    "compatibility forms": "ﬁne Ｔokyo ½ …",
    "a control character in a word": "be\x07ll",
    "a word of over 100 bytes, but not 100 characters": "я" * 60,
    "an unused token": "[unused1]",
}


def publish(folder):
    import torch
    from transformers import AutoTokenizer, BertForPreTraining

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    ids = tokenizer(json.loads((folder / "texts.json").read_text()))["input_ids"]
    (folder / "ids.json").write_text(json.dumps(ids))
    inputs = tokenizer(*map(list, zip(*PAIRS, strict=True)), padding=True, return_tensors="pt")
    with torch.no_grad():
        outputs = BertForPreTraining.from_pretrained(MODEL).eval()(**inputs)
    np.savez(folder / "logits.npz", **inputs, **outputs)


def compare(python, folder):
    sys.path.insert(0, str(ROOT / "examples"))
    import bert_fill_mask as example
    import mindspore as ms

    pages = [page.read_text() for page in sorted((ROOT / "docs").glob("*.md"))]
    lines = [line for page in pages for line in page.splitlines() if line and line.isascii()]
    alike = [*TEXTS, *(line for line in lines if "[unused" not in line)]
    (folder / "texts.json").write_text(json.dumps([*alike, *DIFFERING.values()]))
    subprocess.run([python, __file__, "--publish", folder], check=True)

    vocab, published = example.vocabulary(), json.loads((folder / "ids.json").read_text())
    for sentence, ids in zip([*alike, *DIFFERING.values()], published, strict=True):
        is_same = example.encoded(vocab, sentence).tolist() == ids
        assert is_same != (sentence in DIFFERING.values()), sentence
    count = sum(map(len, published[: len(alike)]))
    print(f"the same ids for {len(alike)} texts of {count} tokens; others for {[*DIFFERING]}")

    theirs, network = np.load(folder / "logits.npz"), example.pretrained()
    rows = [example.encoded(vocab, " [SEP] ".join(pair)) for pair in PAIRS]
    ids = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
    np.testing.assert_array_equal(ids, theirs["input_ids"])
    positions = np.indices(ids.shape)[1]
    inputs = ids, theirs["token_type_ids"], theirs["attention_mask"], positions
    for name, mode in {"graph": ms.GRAPH_MODE, "PyNative": ms.PYNATIVE_MODE}.items():
        ms.set_context(mode=mode)
        words, relation = (x.asnumpy() for x in network(*(ms.Tensor(x, ms.int32) for x in inputs)))
        error = max(
            np.abs(words - theirs["prediction_logits"]).max(),
            np.abs(relation - theirs["seq_relationship_logits"]).max(),
        )
        is_masked = ids == vocab.tokens_to_ids("[MASK]")
        best = words[is_masked].argmax(1)
        print(f"{name} mode: {vocab.ids_to_tokens(best)}, and logits within {error:.1e}")
        np.testing.assert_array_equal(best, theirs["prediction_logits"][is_masked].argmax(1))
        assert error < TOLERANCE


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--publish":
        publish(Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(sys.argv[1], Path(scratch))

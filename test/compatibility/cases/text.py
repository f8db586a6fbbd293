"""Names for text.txt."""

import tempfile
from pathlib import Path

from compatibility.cases.dataset import ds, rows  # noqa: F401

text = ds.text
Form, Mode = text.NormalizeForm, text.JiebaMode
_scratch = tempfile.TemporaryDirectory()

MIXED = "Ｔhe Café\u200b STRAßE, ﬁne½ 北京!\tΟΔΟΣ e\u0301\xa0привет…かなカナ 한글 \U0001f600 x\x1cy"
CHINESE = "今天天气太好了，我们去北京大学 walk2km 3.5里。小明喜欢鱼"
WORDS = "[UNK] [CLS] [MASK] the cafe ##s stras ##se un ##aff ##able ##a 北 京 , ! é ##é".split()

# The escapes and signs that a line of cases cannot hold.
DELIMITERS = {
    "space": r"\s+",
    "han": r"[\x{4E00}-\x{9FFF}]|\p{P}",
    "sets": r"[\p{L}&&[^a-z]]",
    "quoted": r"\Q, \E|y\z",
    "empty": "e*",
}
REPLACEMENTS = {
    "groups": (r"(?<first>\w)(x)?(\w+)", r"$3$2${first}$10"),
    "escapes": (r"\s", r"\$\\\n\u00e9"),
    "empty": ("e*", "-"),
}
PAGE = "The <b>big</b> cat &amp; 12 [[dog|Dogs]] {{née}} <p\nq>end"

FILES = {
    "hmm": """# begin, end, middle, single
-0.3 -3.14e+100 -3.14e+100 -1.4
-3.14e+100 -0.5 -0.9 -3.14e+100
-0.6 -3.14e+100 -3.14e+100 -0.8
-3.14e+100 -0.3 -1.3 -3.14e+100
-0.7 -3.14e+100 -3.14e+100 -0.7
小:-2,今:-1,天:-3,喜:-2,北:-2,我:-4,太:-5
明:-2,天:-2,气:-2,欢:-2,学:-2,们:-1,了:-6
京:-2,大:-2,好:-5
了:-1,我:-2,去:-2,太:-3,好:-3,里:-4
""",
    "dictionary": "今天 50 t\n天天 20 d\n天气 40 n\n今天天气 1 i\n北京 90 ns\n大学 80 n\n"
    "北京大学 30 nt\n好 70 a\n了 99 u\n我们 60 r\n",
    "user": "太好了 5\n\n喜欢鱼\n",
    "glove.6B.3d.txt": "a 1 2 3\nb 4 5 6.5\na 7 8 9\n, 1e-2 -1 1\n",
    "wiki.vec": "2 2\na 1 2 \nb 3 4 \n",
    "grams": "2gram-#BEGIN#a 1 2\n2gram-ab 3 4\n3gram-ab#END# 9 0\n",
    "words": "a;x,1\nb,2\nc\n",
    "gap": "a\n\nb\n",
}


def path(name):
    (file := Path(_scratch.name, name)).write_text(FILES[name], "utf-8")
    return str(file)


def plain(result):
    """Arrays of strings as lists, since their dtypes hold their widths."""
    if isinstance(result, tuple):
        return [plain(column) for column in result]
    return result.tolist() if result.dtype.kind in "US" else result


def vocabulary():
    return text.Vocab.from_list(WORDS)


def numbered(vocab):
    return sorted(vocab.vocab().items())


def jieba(mode, *user_dicts):
    tokenizer = text.JiebaTokenizer(path("hmm"), path("dictionary"), mode, True)
    for user_dict in user_dicts:
        tokenizer.add_dict(user_dict)
    return tokenizer


def sentences():
    return ds.NumpySlicesDataset(["The cafes, 北京!", "unaffable zoo"], ["text"], shuffle=False)

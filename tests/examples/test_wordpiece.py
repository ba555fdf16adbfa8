"""The search page's tokenizer, against the `tokenizers` library."""

import json
import random
from pathlib import Path

import pytest

from benchmarks import zoo
from examples import web
from examples.web.catalog import vocabulary
from wasmc.runner.session import Session

TEXTS = [
    "",
    " \t\r\n",
    "Don't pay $3.50+tax (or 20%) for `x^2|y~z`<=>_!",
    "Crème brûlée in İstanbul, STRASSE or Straße; ΟΔΟΣ",
    "東京タワー 서울 Москва مرحبا नमस्ते \U00020000\uf900x",
    "a\0b\ufffdc\u200bd\xade\x0bf\x85g\xa0h\u2028i\u3000j\ufeffk\ue000l",
    "🙂 smile🙂 “quoted”—dash… ½ ﬁn €5",
    "[CLS] a[MASK]b [mask] [SEP][UNK] ##ing constructor __proto__",
    "a" * 100,
    "a" * 101,
    "unbelievably " * 200 + "long",
    *zoo.feeds.SENTENCES,
]
SCRIPT = """
import { createTokenizer } from "./wordpiece.js";
export const tokenize = (vocabulary, texts) => texts.map(createTokenizer(vocabulary));
"""


@pytest.mark.models
def test_the_ids_are_those_of_the_library():
    pieces = json.loads(vocabulary()["vocabulary.json"])
    rng = random.Random(0)
    letters = sorted({*"".join(pieces), *"".join(TEXTS)})
    words = [piece.removeprefix("##") for piece in pieces[999:]]

    def fragment():
        return rng.choice([rng.choice(letters), rng.choice(words), rng.choice(words).upper(), " "])

    texts = TEXTS + ["".join(fragment() for _ in range(20)) for _ in range(1000)]
    with Session("node") as session:
        session.mount("wordpiece.js", Path(web.__file__).parent / "pages" / "search" / "wordpiece.js")
        session.write("probe.js", SCRIPT)
        actual = session.call("probe.js", "tokenize", pieces, texts)
    tokenizer = zoo.tokenizer()
    for text, ids in zip(texts, actual, strict=True):
        assert ids == [token for token in tokenizer.encode(text).ids if token], ascii(text)

"""Whether a text is English, and whether an encoder reads anything else."""

import re
from collections import Counter
from typing import Any

_ENGLISH = frozenset(
    """the of and for with from to on by that this which are is we its their through using between into towards
    under""".split()  # noqa: SIM905
)
# Short words of French, Spanish, Portuguese, Italian, German, Dutch, Nordic and Slavic languages, Turkish and Malay.
_FOREIGN = frozenset(
    """de la le les des du et en un une dans pour sur au aux par chez el los las del para por con una sobre da das dos
    em na uma com di della delle dei degli nel nella il der die und von für mit zur zum im bei auf eine einer ein den
    van het een voor naar och av för og til af på ja dla się pro ve bir için ile dan yang untuk pada dengan
    dalam""".split()  # noqa: SIM905
)
#: What a word says for another language, by the pieces that an English tokenizer cuts it into: 1, 2, 3, or more.
_BY_PIECES = (-1.2, 0.1, 0.6, 1.0)
_ENOUGH = 2.5
_OPENING = 500
_WORD = re.compile(r"[^\W\d_]+")
_LATIN = re.compile(r"[A-Za-zÀ-ɏḀ-ỿ]+")
_PLAIN_ENGLISH = "they would always bring enough water through every mountain village before winter"
#: An encoder for many languages has a larger vocabulary than this.
_ONE_LANGUAGE = 65_000


def is_foreign(text: str, tokenizer: Any) -> bool:
    """By its script, its short words, its accents, and how few of its words the English `tokenizer` knows whole.

    A few names or terms of art do not count as another language, and nor does a text too short to tell.
    """
    words = _WORD.findall(text[:_OPENING])
    latin = [word for word in words if _LATIN.fullmatch(word)]
    others = _LATIN.sub("", "".join(words))
    if len(others.encode()) > max(sum(map(len, latin)) / 2, 3):
        return True
    folded = {word.lower() for word in latin}
    evidence = 2.0 * len(folded & _FOREIGN) - 2.5 * len(folded & _ENGLISH) + sum(not word.isascii() for word in folded)
    shouted = text[:_OPENING].isupper()
    plain = {word.lower() for word in latin if len(word) > 3 and (shouted or word[1:].islower())}  # no acronyms
    pieces = Counter(tokenizer.encode(" ".join(sorted(plain - _FOREIGN)), add_special_tokens=False).word_ids)
    return evidence + sum(_BY_PIECES[min(n, len(_BY_PIECES)) - 1] for n in pieces.values()) > _ENOUGH


def reads_only_english(tokenizer: Any) -> bool:
    words = _PLAIN_ENGLISH.split()
    encodings = (tokenizer.encode(f" {word}", add_special_tokens=False) for word in words)
    whole = [[token.lstrip("▁Ġ") for token in encoding.tokens] for encoding in encodings] == [[word] for word in words]
    return whole and tokenizer.get_vocab_size() < _ONE_LANGUAGE

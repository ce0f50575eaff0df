import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from taxopath.methods.sequences import Lexicon


def frame(*texts):
    return pl.DataFrame({"text": texts}, {"text": pl.String})


def pieces(text, most=50):
    return [text[start:end] for start, end in Lexicon.learn(frame(), most).tokenize(frame(text)).spans]


def test_tokens_are_words_numbers_and_single_characters_at_their_own_offsets():
    assert pieces("GPT-3: ＤＮＡ激光𠀀, co\xadop 😀 ﬁne") == ["GPT", "3", "ＤＮＡ", "激", "光", "𠀀", "co\xadop", "ﬁne"]


def test_case_and_width_change_no_id_and_unknown_terms_are_zero():
    lexicon = Lexicon.learn(frame("laser light 激光"), 50, kinds=3)
    one, other, half = (lexicon.encode(frame(text)) for text in ("laser light", "ＬASER  Light", "laser zzz"))
    assert np.array_equal(one.ids, other.ids)
    assert (one.ids > 0).tolist() == [[True, False, True], [True, True, True]]
    assert half.ids[1].tolist() == [0, 0, 0]
    assert (half.lengths[0], half.familiarity[0]) == (2, 0.5)


def test_a_long_field_is_cut_and_flagged():
    texts = pl.DataFrame({"title": ["a b c", "a"], "abstract": ["long words here!!", "a b c d"]})
    lexicon = Lexicon.learn(texts, 3)
    assert np.diff(lexicon.encode(texts).starts).tolist() == [3, 3, 1, 3]
    assert lexicon.cut_fields(texts).tolist() == [[False, False], [False, True]]


def test_the_commonest_terms_are_kept_and_can_be_spelled():
    texts = frame("Red red blue", "blue red green")
    assert sorted(Lexicon.learn(texts, 50, least=2).words(texts).values()) == ["blue", "red"]
    assert list(Lexicon.learn(texts, 50, size=1).words(texts).values()) == ["red"]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=12), max_size=4))
def test_a_row_is_read_alike_alone_and_among_others(texts):
    lexicon = Lexicon.learn(frame(*texts), 4, kinds=3)
    together = lexicon.encode(frame(*texts))
    for row, text in enumerate(texts):
        assert np.array_equal(lexicon.encode(frame(text)).ids, together.ids[slice(*together.starts[row : row + 2])])

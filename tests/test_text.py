import polars as pl

from taxopath.text import fingerprints, has_words


def test_fingerprints_ignore_case_and_spacing_only():
    same = ["Red lasers, 2", " RED  lasers,\r\n2 "]
    different = ["Red lasers 2", "Redlasers, 2", "lasers, Red 2", "Red lasers, 3", "激光", "光激", ""]
    hashes = fingerprints(pl.DataFrame({"title": same + different}))
    assert hashes[0] == hashes[1]
    assert len(set(hashes[1:])) == len(different) + 1
    assert fingerprints(pl.DataFrame({"title": ["Red"], "abstract": ["lasers, 2"]})) == hashes[0]
    assert len(set(fingerprints(pl.DataFrame({"title": [same[0], different[0]]}), punctuation=False))) == 1


def test_any_letter_or_digit_in_any_field_is_a_word():
    texts = pl.DataFrame({"title": ["", "…_", "7", "", "光"], "abstract": [" ", "🙂", "", "é", ""]})
    assert has_words(texts).tolist() == [False, False, True, True, True]

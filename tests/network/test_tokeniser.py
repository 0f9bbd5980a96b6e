import json
import pickle
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from ppl_topics import PLAIN_WORDS, DocumentNetwork, InputError
from ppl_topics.data import Tokeniser

OPTIONS = [
    {},
    {"ngram_range": (1, 2)},
    {"binary": True, "lowercase": False},
    {"strip_accents": "unicode", "max_features": 3},
    {"token_pattern": r"\S+", "stop_words": None},
    {"min_df": 2, "max_df": 0.9, "stop_words": None, "analyzer": "char"},
    {"analyzer": "char", "stop_words": None},
]


def words(text, **options):
    counts, vocabulary = Tokeniser(**options).count([text])
    return dict(zip(vocabulary, counts.toarray()[0], strict=True))


@given(st.lists(st.text("abThe é’×_1-.\n"), max_size=5), st.sampled_from(OPTIONS))
def test_counts_are_scikit_learns_before_and_after_saving(texts, options):
    texts = [*texts, "some topic words", "words of 1984", "<b>"]
    reference = CountVectorizer(**{"stop_words": "english", **options})
    expected = reference.fit_transform(texts).toarray()
    tokeniser = Tokeniser(**PLAIN_WORDS, **options)
    counts, vocabulary = tokeniser.count(texts)
    assert list(vocabulary) == list(reference.get_feature_names_out())
    assert (counts.toarray() == expected).all()
    loaded = Tokeniser.from_json(json.loads(json.dumps(tokeniser.to_json())))
    assert (loaded.count_known(texts, vocabulary).toarray() == expected).all()


def test_a_saved_tokeniser_keeps_the_stop_words_that_it_had(monkeypatch):
    tokeniser = Tokeniser()
    tokeniser.count(["the fox and the hen"])
    saved = json.loads(json.dumps(tokeniser.to_json()))
    monkeypatch.setattr("ppl_topics.data.languages.stop_words", lambda code: {"fox"})
    loaded = pickle.loads(pickle.dumps(Tokeniser.from_json(saved)))
    assert loaded.count_known([b"The Fox"], ["fox", "the"]).toarray().tolist() == [[1, 0]]
    assert "stop_lists" not in repr(loaded)


def test_combining_marks_stay_in_their_words():
    assert words("हिन्दी भाषा। தமிழ்") == {"हिन्दी": 1, "भाषा": 1, "தமிழ்": 1}
    assert words("Café " + unicodedata.normalize("NFD", "café")) == {"café": 2}


def test_own_stop_words_tokeniser_and_phrases():
    assert words("Über die Brücke", stop_words={"ÜBER", "die"}) == {"brücke": 1}
    assert words("主题模型", tokenizer=list, stop_words=["型"], phrases=["主题"]) == {
        "主题": 1,
        "模": 1,
    }
    phrases = ["Bag of words", "bag of words model", "vitamin D"]
    found = words("A bag-of-words model, a bag of words, vitamin D, a bag", phrases=phrases)
    assert found == {"bag of words model": 1, "bag of words": 1, "vitamin d": 1, "bag": 1}


def test_new_texts_are_counted_like_the_old():
    net = DocumentNetwork.from_texts(["fox hen", "fox hen owl", None], min_df=2)
    assert net.counts.toarray().tolist() == [[1, 1], [1, 1], [0, 0]]
    new = DocumentNetwork.from_texts(["Hen hen owl", float("nan")], like=net)
    assert new.counts.toarray().tolist() == [[0, 2], [0, 0]]
    assert DocumentNetwork.from_texts(["owl"], like=net).counts.nnz == 0


def test_an_unsaved_function_is_asked_for_by_name():
    saved = Tokeniser(tokenizer=str.split).to_json()
    loaded = Tokeniser.from_json(saved)
    assert loaded.to_json() == saved
    with pytest.raises(InputError, match=r"tokenizer=str\.split"):
        loaded.count_known(["c++"], ["c++"])
    assert Tokeniser.from_json(saved, tokenizer=str.split).count_known(["c++"], ["c++"]).sum() == 1


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [
        (["the and of", ""], {}, "No words are left"),
        (["fox", "hen"], {"min_df": 2}, "No words are left"),
        (["fox"], {"mindf": 2}, "Unknown option 'mindf'"),
        (["fox"], {"min_df": -1}, "min_df"),
        (["fox"], {"token_pattern": "("}, "tokenis"),
        (["fox"], {"strip_accents": "yes"}, "strip_accents"),
        (["fox"], {"stop_words": "klingon"}, "must be a list"),
        (["fox"], {"language": "klingon"}, "Unknown language"),
        (["fox"], {"thesaurus": {"a1": "b1", "b1": "a1"}}, "circle"),
        (["fox"], {"thesaurus": [("a1", "b1"), ("a1", "c1")]}, "both"),
        ("one string", {}, "list of strings"),
    ],
)
def test_bad_options_name_their_cause(texts, options, cause):
    with pytest.raises(InputError, match=cause):
        DocumentNetwork.from_texts(texts, **options)

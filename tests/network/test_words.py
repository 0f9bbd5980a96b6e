import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.data import Tokeniser
from ppl_topics.data.languages import recognise
from ppl_topics.io.markup import plain_line

from_texts = pt.DocumentNetwork.from_texts


def counted(texts, **options):
    net = from_texts([texts] if isinstance(texts, str) else texts, **options)
    found = zip(net.vocabulary, net.counts.sum(axis=0).tolist(), strict=True)
    return {word: count for word, count in found if count}


SENTENCES = {
    "en": "The voles dig in the meadow, and their burrows are deeper after a flood.",
    "de": "Die Wühlmaus gräbt in der Wiese, und nach der Flut sind die Gänge tiefer.",
    "fr": "Les campagnols creusent dans la prairie, et leurs terriers sont plus profonds.",
    "es": "Los topillos cavan en el prado, y sus madrigueras son más profundas tras la lluvia.",
    "pt": "Os ratos cavam no prado, e as suas tocas são mais fundas depois da chuva.",
    "it": "Le arvicole scavano nel prato, e le loro tane sono più profonde dopo la piena.",
    "nl": "De woelmuis graaft in het weiland, en na een vloed zijn de gangen dieper.",
    "ru": "Полёвки роют норы на лугу, и после паводка они уже глубже, чем были.",
    "ko": "들쥐는 풀밭에 굴을 파고 홍수가 지나면 굴이 더 깊어진다.",
    "zh": "田鼠在草地里挖洞，洪水过后洞穴更深。",
    "ja": "タービンの騒音がアザラシの行動に与える影響を調査した。",
}


@pytest.mark.parametrize("code", SENTENCES)
def test_the_language_is_recognised(code):
    assert list(recognise([SENTENCES[code]] * 3)) == [code]


def test_each_language_of_a_mixed_corpus_loses_its_stop_words():
    net = from_texts([SENTENCES["en"]] * 8 + [SENTENCES["de"]] * 2)
    assert "English (80.0%) and German (20.0%)" in net.notes[0]
    assert not {"the", "die", "und"} & set(net.vocabulary)
    assert "und" in counted(SENTENCES["de"], language="English")
    assert "und" not in counted("Fuchs und Huhn", language="de")


def test_a_stop_list_keeps_words_that_a_text_can_be_about():
    assert counted("O trabalho e a saúde no sistema", language="pt").keys() == {
        *("trabalho", "saúde", "sistema")
    }


def test_chinese_and_japanese_are_split():
    assert {"田鼠", "草地", "洪水"} <= counted(SENTENCES["zh"]).keys()
    assert {"タービン", "騒音", "行動"} <= counted(SENTENCES["ja"]).keys()
    assert not {"の", "在"} & counted([SENTENCES["zh"], SENTENCES["ja"]]).keys()
    assert {"田鼠", "voles"} <= counted([SENTENCES["en"]] * 99 + [SENTENCES["zh"]]).keys()


@pytest.mark.parametrize(
    ("language", "commoner", "rarer"),
    [
        *[("en", *pair.split()) for pair in ["voles vole", "study studies", "matrices matrix"]],
        *[("en", *pair.split()) for pair in ["virus viruses", "mice mouse", "treemap treemaps"]],
        ("de", "wühlmaus", "wühlmäuse"),
        ("fr", "réseaux", "réseau"),
        ("es", "canción", "canciones"),
        ("it", "modelli", "modello"),
    ],
)
def test_singular_and_plural_are_shown_in_the_commoner_form(language, commoner, rarer):
    net = from_texts([f"{commoner} {rarer}", commoner], language=language)
    assert (list(net.vocabulary), net.counts.toarray().tolist()) == ([commoner], [[2], [1]])
    only = from_texts([commoner], language=language)
    assert counted(rarer, like=only) == {commoner: 1}


def test_other_endings_are_other_words():
    text = "news new physics physic learning learn data datum bias species w0019 w0020"
    assert counted(text) == dict.fromkeys(text.split(), 1)


def test_limits_apply_to_the_merged_word():
    assert counted(["vole owl", "voles", "hen"], min_df=2) == {"vole": 2}
    assert counted("vole voles", binary=True) == {"vole": 1}
    assert counted("red vole red voles", ngram_range=(2, 2))["red vole"] == 2


def test_bare_numbers_are_dropped_unless_they_are_the_words():
    assert counted("co2 rose in 2020 by 3d 15") == {"co2": 1, "rose": 1, "3d": 1}
    assert "2020" in counted("co2 2020", keep_numbers=True)
    assert counted(["17 23 17", "23 99"]) == {"17": 2, "23": 2, "99": 1}
    assert counted("covid 19 in 19 towns", phrases=["covid 19"]) == {"covid 19": 1, "towns": 1}


def test_stop_words_can_be_added_or_replaced(tmp_path):
    text = "The study of the voles and other studies"
    (path := tmp_path / "stop.txt").write_text("# mine\nStudy\n", "utf-16")
    assert counted(text, extra_stop_words=path) == {"voles": 1}
    replaced = from_texts([text], stop_words=["study"])
    assert "the" in replaced.vocabulary
    assert "replace the usual ones" in replaced.notes[0]


def test_phrases_are_found_and_kept_for_new_texts():
    random = np.random.default_rng(0)
    filler = [f"word{number}" for number in range(300)]
    texts = [
        f"{' '.join(random.choice(filler, 20))} of tidal turbine{'s' * (n % 3 > 0)}. Seals, noise"
        for n in range(30)
    ]
    net = from_texts(texts, phrases="auto")
    assert [word for word in net.vocabulary if " " in word] == ["tidal turbines"]
    assert counted("A tidal turbine", like=net) == {"tidal turbines": 1}


@pytest.mark.parametrize(
    "content",
    [
        "label\treplace by\nML\tmachine learning\nfield mouse\tvole\npaper\t\n",
        "ml,machine learning\nfield mouse,vole\npaper\n",
        "paper\nml;machine learning\nfield mouse;vole\n",
    ],
)
def test_a_thesaurus_replaces_and_drops_terms(tmp_path, content):
    (path := tmp_path / "terms.txt").write_text(content)
    found = counted("Papers on ML: machine learning, field mice and voles", thesaurus=path)
    assert found == {"machine learning": 2, "vole": 2}


WORDS = [
    "vole",
    "voles",
    "Study",
    "studies",
    "the",
    "12",
    "tidal turbines",
    "ML",
    "<b>",
    "田鼠草地",
]
CHOICES = [
    {},
    {"phrases": ["tidal turbine"], "thesaurus": {"ml": "machine learning"}},
    {"phrases": "auto", "extra_stop_words": ["study"]},
    {"ngram_range": (1, 2), "lowercase": False},
]


@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=8), max_size=6), st.sampled_from(CHOICES))
def test_a_saved_tokeniser_counts_the_same_texts_the_same(lists, options):
    texts = [*map(" ".join, lists), "reed beds and other reeds"]
    counts, vocabulary = (tokeniser := Tokeniser(**options)).count(texts)
    loaded = Tokeniser.from_json(json.loads(json.dumps(tokeniser.to_json())))
    assert (loaded.count_known(texts, vocabulary) != counts).nnz == 0


def test_a_saved_tokeniser_cannot_name_a_file():
    with pytest.raises(ValueError, match="holds its lists"):
        Tokeniser.from_json({"stop_words": __file__})


def test_a_first_format_fit_keeps_its_tokeniser():
    net = pt.open_network(Path(__file__).parents[1] / "released/version_1/network")
    assert counted("voles vole blades 1984", like=net) == {"voles": 1, "vole": 1, "1984": 1}


def test_seed_words_pass_through_the_same_steps():
    options = {"thesaurus": {"ml": "machine learning"}, "phrases": ["reed bed"]}
    net = from_texts(["voles in reed beds", "machine learning for seals"] * 4, **options)
    seeds = {0: ["ML", "seal"], 1: ["Vole", "voles", "reed-beds"]}
    fit = pt.fit(pt.models.lda, net, topics=2, seed_words=seeds)
    best = pd.DataFrame(fit.beta, columns=net.vocabulary).idxmax().to_dict()
    assert best == {"machine learning": 0, "seals": 0, "voles": 1, "reed bed": 1}
    columns = pt.potentials.SeedWords(seeds)._columns(net)
    assert list(net.vocabulary[columns]) == [
        "machine learning",
        "seals",
        "voles",
        "voles",
        "reed bed",
    ]


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("CO<sub>2</sub> and H<inf>2</inf>O", "CO2 and H2O"),
        ("<jats:title>Abstract</jats:title><jats:p>One.</jats:p><jats:p>Two</jats:p>", "One. Two"),
        ('<mml:math xmlns:mml="http://a.example"><mml:mi>x</mml:mi></mml:math> ray', "x ray"),
        ("m&#x0B3; &amp;amp;amp;amp;amp;amp; &lt;i&gt;Mus&lt;/i&gt;", "m³ & Mus"),
        ('<tex-math notation="LaTeX">$\\alpha k$</tex-math>-means', "k -means"),
        ("a<br/>b <span class='x'>c</span><!-- no -->", "a b c"),
        ("p < 0.05 and n > 3, x<y and z>w, List<Item>, R&D&notes", None),
    ],
)
def test_markup_is_dropped_and_its_lookalikes_stay(written, plain):
    assert plain_line(written) == (plain or written)


def test_plain_words_keep_everything():
    text = "<jats:p>Voles and a vole in 2020, www.example.org</jats:p>"
    assert counted(text) == {"vole": 2}
    assert counted(text, **pt.PLAIN_WORDS).keys() == {
        *("jats", "voles", "vole", "2020", "www", "example", "org")
    }

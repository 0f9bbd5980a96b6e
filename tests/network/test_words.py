import json
import sys
from pathlib import Path
from string import ascii_lowercase as ABC

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import ppl_topics as pt
from ppl_topics.data import Tokeniser, languages, splitting
from ppl_topics.data.repeats import copy_groups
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
    assert from_texts([SENTENCES[code]] * 3).tokeniser.options["language"] == [code]


def test_each_language_of_a_mixed_corpus_loses_its_stop_words():
    net = from_texts([SENTENCES["en"]] * 8 + [SENTENCES["de"]] * 2)
    assert "English (80.0%) and German (20.0%)" in net.notes[0]
    assert not {"the", "die", "und"} & set(net.vocabulary)
    assert "und" in counted(SENTENCES["de"], language="English")
    assert "und" not in counted("Fuchs und Huhn", language="de")


def rows_of(net):
    rows = net.counts.toarray()
    return [{w: n for w, n in zip(net.vocabulary, row, strict=True) if n} for row in rows]


ENGLISH = [
    "The news of the war at sea and of the new embargo was a plan by the mayor, and the tenant was "
    "a man with a car, a plane and two planes",
    "Man at war",
    "Die casting of a tin car",
    "Kalman filters",
    "A filter",
]


@pytest.mark.parametrize("code", sorted(SENTENCES.keys() - {"en"}))
def test_each_text_is_counted_as_it_would_be_among_its_own(code):
    other = [SENTENCES[code]]
    mixed = from_texts(ENGLISH * 20 + other)
    assert mixed.tokeniser.options["language"] == ["en", code]
    assert rows_of(mixed) == rows_of(from_texts(ENGLISH * 20)) + rows_of(from_texts(other))


def test_one_spelling_can_be_the_plural_of_two_words():
    spanish = "Los planes de la ciudad son unos planes que no tienen un plan para el agua"
    net = from_texts([ENGLISH[0] + " and more planes", spanish, *ENGLISH[1:]])
    english, other, *_ = rows_of(net)
    assert (english["planes"], english["plan"], other["plan"]) == (3, 1, 3)
    loaded = Tokeniser.from_json(json.loads(json.dumps(net.tokeniser.to_json())))
    assert (loaded.count_known([spanish], net.vocabulary) != net.counts[[1]]).nnz == 0


def test_an_abstract_with_its_translation_loses_both_lists():
    both = f"{SENTENCES['fr']} {SENTENCES['en']}"
    assert not {"les", "dans", "the", "their"} & counted([both, *ENGLISH]).keys()


def test_a_quoted_word_does_not_make_a_language():
    net = from_texts([f"{ENGLISH[0]} in Seoul (서울)", f"{ENGLISH[0]} (中华人民)"])
    assert net.tokeniser.options["language"] == ["en"]


def test_keywords_stay_english_beside_a_few_foreign_abstracts():
    net = from_texts(["car tyres; tenant rights", "tyre wear; rights"] * 5 + [SENTENCES["fr"]])
    assert rows_of(net)[0] == {"car": 1, "tyre": 1, "tenant": 1, "rights": 1}


@pytest.mark.parametrize(
    "words",
    [
        *("en fire bill interest system", "no arbeid makt folk verdi", "it città stato anno"),
        *("de Wissen Macht Tag", "pt direita viagem", "es sal embargo", "fr dos rare mot"),
        *("tr kaynak iş", "fi kukka", "ja がん うつ いじめ ひきこもり", "ms ekonomi air polis"),
        *("ru имя правда", "sv beslut sex", "sl pravo", "bg живот", "vi nhà răng", "ko 시간 전자"),
        *("ar قوة عين", "fa حق خدمات", "hi घर", "id ibu masalah", "cs design", "zh 结果"),
    ],
)
def test_a_stop_list_keeps_words_that_a_text_can_be_about(words):
    code, *words = words.split()
    assert counted(", ".join(words), language=code).keys() == set(map(str.lower, words))


def test_every_correction_of_a_stop_list_is_needed():
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
    from stopwordsiso import stopwords

    for code, words in languages._corrections()["content"].items():
        listed = ENGLISH_STOP_WORDS if code == "en" else stopwords(code) | {"ولي"}
        assert set(words.split()) <= listed - languages.stop_words(code), code


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("tr", "İzmir’den izmir IRMAK ırmak", {"izmir": 2, "ırmak": 2}),
        ("tr", "IŞIK ışık Konya'nın COVID Covid 1923'te", {"ışık": 2, "konya": 1, "covid": 2}),
        ("fr", "Lorsqu'il pleut, puisqu’on a lʼeau jusqu'à quelqu'un", {"pleut": 1, "eau": 1}),
        ("it", "anch'io senz'acqua nell'acqua", {"acqua": 2}),
        ("uk", "об'єкт об’єкт", {"обʼєкт": 2}),
        ("ro", "ştiinţă şi știință și", {"știință": 2}),
        ("ja", "二十八年に三十五の図書館で十二万人、2015年の副作用", {"図書館": 1, "副作用": 1}),
        ("ja", "がん患者とうつ病", {"がん": 1, "患者": 1, "うつ病": 1}),
        ("zh", "我們這個臺灣的經濟，三十五年台湾经济，台湾经济", {"台湾": 3, "经济": 3}),
        (
            "ko",
            "도서관은 도서관에서 CO2를 책을 읽었다",
            {"도서관": 2, "co2": 1, "책": 1, "읽다": 1},
        ),
        ("ar", "مكتبة وفي المكتبة والمكتبة بالمَكْتَبَة للمكتبة مكتبة", {"مكتبة": 6}),
        ("ar", "احمد أحمد احمد التهاب الالتهاب التهاب", {"احمد": 3, "التهاب": 3}),
        ("ar", "التعليم تعليم تعليم علم جامعة والجامعات", {"تعليم": 3, "علم": 1, "جامعة": 2}),
        ("he", "ספר הספר בספר ספר", {"ספר": 4}),
    ],
)
def test_what_a_language_joins_to_its_words_comes_off(code, text, expected):
    net = from_texts([text], language=code)
    assert rows_of(net) == rows_of(from_texts([text], like=net)) == [expected]


def test_a_language_keeps_its_steps_under_other_options():
    assert counted("İzmir izmir", language="tr", token_pattern=r"\w+") == {"izmir": 2}
    assert counted("도서관은 \ud83d 도서관을", strip_accents="unicode") == {"도서관": 2}


def test_korean_without_its_extra_says_so_and_stays_as_it_was_read(monkeypatch):
    with_extra = from_texts([SENTENCES["ko"]])
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "kiwipiepy", None)
        patch.setattr(splitting, "_kiwi", splitting._kiwi.__wrapped__)
        without = from_texts([SENTENCES["ko"]])
        with pytest.raises(pt.InputError, match="pip install kiwipiepy"):
            from_texts(["들쥐는"], like=with_extra)
    assert "keep their particles" in without.notes[1]
    assert counted("들쥐는", like=without) == {"들쥐는": 1}


LICENCE = "This article is shared under a Creative Commons licence since {}."


def abstracts(count, seed=0):
    words = np.random.default_rng(seed).choice(
        [f"word{c}{d}" for c in ABC for d in ABC], (count, 60)
    )
    return [f"{' '.join(row[:20])}. {' '.join(row[20:])}.".title() for row in words]


def test_a_sentence_of_many_texts_is_left_out_of_old_and_new_ones():
    texts = abstracts(60)
    licensed = [f"{text} {LICENCE.format(2000 + n)}" for n, text in enumerate(texts[:9])]
    licensed[0] = f"{LICENCE.format(1999).upper()}\n{texts[0]}"
    licensed[1] = f"{texts[1][:-1]} {LICENCE.format('')}"
    net = from_texts([*licensed, *texts[9:], "A paper on Creative Commons"])
    assert rows_of(net)[:60] == rows_of(from_texts(texts))
    assert "9 texts" in net.notes[1] and "creative commons licence" in net.notes[1].lower()
    loaded = Tokeniser.from_json(json.loads(json.dumps(net.tokeniser.to_json())))
    assert (loaded.count_known(licensed[:1], net.vocabulary) != net.counts[[0]]).nnz == 0
    assert counted(licensed + texts[9:], keep_boilerplate=True)["licence"] == 9
    assert counted(licensed + texts[9:], **pt.PLAIN_WORDS)["licence"] == 9


def test_a_chinese_notice_is_left_out_but_no_text_is_emptied():
    notice = "本文版权归作者所有未经许可不得转载。"
    net = from_texts([f"{SENTENCES['zh']}{notice}{text}" for text in abstracts(6)] + [notice])
    assert ["版权" in row for row in rows_of(net)] == [False] * 6 + [True]


def test_copies_and_near_copies_keep_their_sentences():
    texts = abstracts(40)
    texts += texts[:2] * 20 + [f"Reprint {letter}. {texts[2]}" for letter in ABC]
    assert rows_of(from_texts(texts)) == rows_of(from_texts(texts, keep_boilerplate=True))


def test_the_order_of_the_texts_changes_nothing(monkeypatch):
    monkeypatch.setattr("ppl_topics.data.tokeniser._SAMPLE_TEXTS", 30)
    texts = [f"{text} {LICENCE.format(1) * (n % 4 == 0)}" for n, text in enumerate(abstracts(50))]
    texts += ENGLISH * 3 + [SENTENCES[code] for code in ("de", "fr", "es", "it", "nl")]
    net = from_texts(texts, phrases="auto")
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(texts))
        shuffled = from_texts([texts[row] for row in order], phrases="auto")
        assert shuffled.tokeniser.to_json() == net.tokeniser.to_json()
        assert rows_of(shuffled) == rows_of(net.subset(order))


def test_copies_are_named_in_the_notes():
    texts = abstracts(20)
    texts += [texts[4], f"Reprint. {texts[4]}", texts[7], "", ""]
    (note,) = [
        note for note in pt.read_network(pd.DataFrame({"text": texts})).notes if "copies" in note
    ]
    assert note.endswith("3 ('4' = '20' and 1 more; '7' = '22').")


@pytest.mark.parametrize("seed", range(3))
def test_groups_of_copies_are_those_that_comparing_every_pair_finds(seed):
    random = np.random.default_rng(seed)
    originals = random.poisson(20 / np.arange(1, 501) ** 0.9, (80, 500))
    counts = originals[random.integers(80, size=200)]
    counts += random.poisson(random.choice([0, 0.01, 0.2], (200, 1)), counts.shape)
    counts[:3] = 0
    shared = np.minimum(counts[:, None], counts).sum(-1)
    alike = shared >= 0.8 * np.maximum(counts[:, None], counts).sum(-1).clip(1)
    labels = connected_components(alike)[1]
    groups = copy_groups(sparse.csr_array(counts))
    assert 80 < len(set(groups)) < 170
    assert (groups == (labels[:, None] == labels).argmax(1)).all()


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
    "und die Pläne der Plane",
    "los planes de las voles y del plan",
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


@pytest.mark.parametrize(
    ("seed", "words"),
    [
        ("Advertis*", {"advertising", "advertisers"}),
        ("*ing", {"advertising", "learning"}),
        ("study*", {"studies"}),
        ("reed bed*", {"reed bed"}),
        ("reed beds", {"reed bed"}),
        ("the machines of Learning", {"machine", "learning"}),
        ("machine learn*", {"machine", "learning"}),
    ],
)
def test_a_seed_may_be_a_pattern_or_a_phrase(seed, words):
    text = "advertising, advertisers advertisers, adverts; machine learning studies of a reed bed"
    net = from_texts([text], phrases=["reed bed"])
    beta = torch.rand(1, len(net.vocabulary), dtype=torch.float64)
    counts = net.counts.toarray()[0] * net.vocabulary.isin(words)
    score = pt.potentials.SeedWords([f"{seed}, {seed}"])(beta, net)
    assert score.item() == pytest.approx(counts @ beta.log().numpy()[0])


def test_a_topic_that_loses_all_its_seeds_is_named():
    net = from_texts(["voles in reeds", "seals on rocks"] * 4)
    with pytest.warns(pt.DataWarning) as caught:
        pt.fit(pt.models.lda, net, topics=2, seed_words={0: ["vol*", "yak"], 1: ["zebr*", "*"]})
    (named,) = [str(each.message) for each in caught if "not seeded" in str(each.message)]
    assert named.startswith("Topic 1") and "zebr*" in named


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

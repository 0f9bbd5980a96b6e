"""Embeddings help where words are few, and are weighed, kept and asked for."""

import json
import shutil
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.data import embeddings
from ppl_topics.metrics import nmi
from tests.planted_clusters import planted_links, planted_words

COUNTS, LABELS = planted_words(400, length=3)
RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(4, 16))[LABELS] + RNG.normal(size=(400, 16))
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PLAIN = pt.inference.EM(neighbours="fixed")  # other steps are paced by the sites that a model has


def fitted(vectors, counts=COUNTS, model=pt.models.lda, links=None, **options):
    net = pt.DocumentNetwork.from_counts(counts, links, embeddings=vectors)
    return pt.fit(model, net, topics=4, **options)


@pytest.fixture(scope="module")
def fit():
    return fitted(VECTORS)


def test_good_vectors_help_short_texts_in_any_units(fit):
    assert nmi(LABELS, fit) > max(0.85, nmi(LABELS, fitted(None)) + 0.3)
    assert nmi(fit.theta.argmax(1), fitted(1000 * VECTORS + 5000)) > 0.97
    np.testing.assert_array_equal(fitted(VECTORS, **fit.options).theta, fit.theta)


def test_random_vectors_are_ignored_and_the_fit_says_so():
    noisy = fitted(RNG.permutation(VECTORS), method=PLAIN)
    assert noisy.options["embedding_weight"] == 0 and "embeddings were ignored" in repr(noisy)
    np.testing.assert_allclose(noisy.theta, fitted(None, method=PLAIN).theta, atol=1e-3)


def test_a_weight_of_zero_keeps_them_out_of_the_start_too():
    without = fitted(VECTORS, embedding_weight=0, method=PLAIN)
    np.testing.assert_allclose(without.theta, fitted(None, method=PLAIN).theta, atol=1e-3)


def test_topics_cross_two_languages():
    counts, labels = planted_words(400, length=30, concentration=2)
    is_other = np.arange(400)[:, None] % 2
    both = sparse.csr_array(np.hstack([counts.toarray() * x for x in (is_other, 1 - is_other)]))
    assert nmi(labels, fitted(None, both)) < 0.6 < 0.85 < nmi(labels, fitted(VECTORS, both))


@pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
@pytest.mark.parametrize(
    "method", [pt.inference.VB(max_iter=5), pt.inference.SVI(batch_size=100, max_iter=3)]
)
def test_other_methods_use_them_beside_links(method):
    links = planted_links(LABELS, 0.7, degree=2)
    assert nmi(LABELS, fitted(VECTORS, model=pt.models.itopic, links=links, method=method)) > 0.85


def test_a_saved_fit_places_new_documents_by_their_vectors(fit, tmp_path):
    fit.save(tmp_path / "fit")
    loaded, wordless = pt.load(tmp_path / "fit"), np.zeros((50, COUNTS.shape[1]))
    placed = loaded.transform(wordless, embeddings=VECTORS[:50]).to_numpy().argmax(1)
    assert (placed == fit.theta[:50].argmax(1)).mean() > 0.9
    with pytest.raises(pt.InputError, match="pass the new documents' embeddings="):
        loaded.transform(wordless)
    with pytest.raises(pt.InputError, match="3 dimensions from an array, but the fit's have 16"):
        loaded.transform(wordless, embeddings=VECTORS[:50, :3])


def test_held_out_words_are_not_seen_through_the_vectors(fit):
    assert pt.evaluation.split_words(fit.net)[0].embeddings is None
    counts = planted_words(800, length=9)[0][400:]
    new = pt.DocumentNetwork.from_counts(counts, ids=range(400, 800))
    scores = [
        pt.evaluation.completion_perplexity(fit, new.with_embeddings(x)) for x in (VECTORS, None)
    ]
    assert scores[0] == scores[1]


def test_vectors_follow_their_documents(tmp_path):
    table = pd.DataFrame({"id": list("abc"), "text": ["red fox", "red hen", "blue jay"]})
    by_id = pd.DataFrame([[3, 3], [1, 1], [np.nan, np.nan]], list("cab"))
    net = pt.read_network(table, embeddings=by_id)
    pt.write_network(net.subset([2, 0, 1]), tmp_path / "net")
    assert pt.open_network(tmp_path / "net").embeddings.vectors[:, 0].tolist() == [3, 1, 0]
    for wrong, message in [
        (np.ones((2, 4)), "a row for each of the 3 documents"),
        (by_id.iloc[:2], "exactly one row for 'b'"),
        ([[1, 2], [1, np.inf], [0, 1]], "embedding of 'b' is not finite"),
        ("missing.npy", "not a NumPy array"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            pt.read_network(table, embeddings=wrong)
    with pytest.raises(pt.InputError, match="can embed only texts"):
        pt.DocumentNetwork.from_counts(COUNTS, embeddings=MODEL)


@pytest.mark.parametrize(
    "given",
    [
        [[1, 2], None, [3, 4]],
        pd.Series([np.array([1, 2]), np.nan, np.array([3, 4])]),
        {3: [3, 4], 1: [1, 2], 2: None, 9: [9, 9]},
        pd.DataFrame([[3, 4], [0, 0], [1, 2]], pd.RangeIndex(3, 0, -1)),
        torch.tensor([[1, 2], [0, 0], [3, 4]], dtype=torch.bfloat16),
        sparse.csr_array([[1, 2], [0, 0], [3, 4]]),
        np.ma.masked_equal([[1, 2], [7, 7], [3, 4]], 7),
    ],
)
def test_vectors_come_in_many_forms(given):
    net = pt.DocumentNetwork.from_counts(COUNTS[:3], ids=[1, 2, 3], embeddings=given)
    assert net.embeddings.vectors.tolist() == [[1, 2], [0, 0], [3, 4]]


def test_a_merged_record_takes_its_vector_with_it():
    table = pd.DataFrame({"id": list("ab"), "text": ["red fox", "red hen"]})
    parts = [table[:1], table]
    for vectors in ([[1], [1], [2]], [[1], [2]]):
        assert pt.read_network(parts, embeddings=vectors).embeddings.vectors.tolist() == [[1], [2]]


def test_tokens_in_an_array_are_embedded_as_those_in_a_list(monkeypatch):
    class Lengths:
        max_seq_length, default_prompt_name, prompts = None, None, MappingProxyType({})

        def encode(self, texts, **options):
            return np.array([[len(text)] for text in texts])

    monkeypatch.setattr("ppl_topics.data.embeddings._model", lambda name: Lengths())
    texts = [["red", "fox"], np.array(["red", "hen"])]
    net = pt.DocumentNetwork.from_texts(texts, embeddings="lengths")
    np.testing.assert_allclose(net.embeddings.vectors, [[7], [7]])


def test_the_estimator_takes_them(fit):
    model = pt.TopicModel(4, model="lda")
    assert nmi(LABELS, model.fit_transform(COUNTS, embeddings=VECTORS).argmax(1)) > 0.85
    np.testing.assert_array_equal(model.components_, fit.beta)
    assert nmi(LABELS, model.transform(0 * COUNTS, embeddings=VECTORS).argmax(1)) > 0.85
    assert np.isfinite(model.score(COUNTS))


@pytest.fixture(scope="module")
def model():
    try:
        return embeddings._model(MODEL)
    except pt.InputError as error:  # without the package, or offline
        pytest.skip(str(error))


def test_a_model_by_name_places_texts_that_share_no_word_with_the_fit(model, tmp_path):
    kinds = [
        "cat dog horse sheep goat rabbit mouse wolf",
        "piano violin flute drum guitar harp cello trumpet",
    ]
    texts = [" ".join(RNG.choice(kinds[n % 2].split(), 2, replace=False)) for n in range(80)]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "texts.csv", index=False)
    out = tmp_path / "out"
    flags = ["--topics", "2", "--embeddings", MODEL, "--out", str(out)]
    assert not main(["fit", str(tmp_path / "texts.csv"), *flags])
    fit = pt.load(out)
    placed = fit.transform(["a donkey and a kitten", "a saxophone and a clarinet"])
    assert placed.to_numpy().argmax(1).tolist() == fit.theta[:2].argmax(1).tolist()
    assert nmi(np.arange(80) % 2, fit) == pytest.approx(1)


OPENING = "This paper reports a study of the matter. " * 30
ENDINGS = ["Voles dig burrows in peat. " * 60, "Banks raise interest rates. " * 60]


def test_the_whole_of_a_long_text_counts(model):
    texts = [*(OPENING + ending for ending in ENDINGS), "Rodents in a marsh", "Monetary policy", ""]
    vectors = pt.DocumentNetwork.from_texts(texts, embeddings=MODEL).embeddings.vectors
    cosines = vectors[:2] @ vectors[2:4].T
    assert (cosines.diagonal() > cosines[::-1].diagonal() + 0.1).all()
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 1, 1, 1, 0], atol=1e-6)
    np.testing.assert_allclose(vectors[2:4], model.encode(texts[2:4]), atol=1e-6)


@pytest.mark.parametrize(
    "text", [OPENING * 9, "湿地的田鼠" * 400, "a " * 900 + "!?" * 900 + "\n\n b"]
)
def test_passages_lose_nothing_and_fit_the_model(model, text):
    passages = embeddings._passages(model, text)
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert max(map(len, model.tokenizer(passages)["input_ids"])) <= model.max_seq_length


def test_new_texts_are_embedded_as_the_stored_ones_were(model, tmp_path):
    net = pt.DocumentNetwork.from_texts([OPENING + ENDINGS[0]], embeddings=MODEL)
    pt.write_network(net, tmp_path / "net")
    like = pt.open_network(tmp_path / "net")
    new = pt.DocumentNetwork.from_texts([OPENING + ENDINGS[0]], like=like)
    np.testing.assert_allclose(new.embeddings.vectors, net.embeddings.vectors, atol=1e-6)


def test_the_user_is_told_before_a_download(monkeypatch, capsys):
    library = pytest.importorskip("sentence_transformers")
    monkeypatch.setattr(library, "SentenceTransformer", lambda *a, **k: capsys.readouterr().err)
    assert "'some/model'. Unless it is in your cache" in embeddings._model.__wrapped__("some/model")
    monkeypatch.setattr(library, "__version__", "5.1.0")
    with pytest.raises(pt.InputError, match="Upgrade sentence-transformers"):
        embeddings._model.__wrapped__("some/model")


@pytest.mark.parametrize("where", ["module", "weights"])
def test_code_in_a_models_folder_is_not_run(model, where, tmp_path):
    folder, mark = tmp_path / "model", tmp_path / "ran"

    class Marking:
        def __reduce__(self):
            return shutil.copy, (__file__, str(mark))

    model.save(str(folder), create_model_card=False)
    if where == "module":
        (folder / "own.py").write_text(f"open({str(mark)!r}, 'w')\nclass Own: ...")
        module = {"idx": 0, "name": "0", "path": "", "type": "own.Own"}
        (folder / "modules.json").write_text(json.dumps([module]))
    else:
        (folder / "model.safetensors").unlink()
        torch.save({"weight": Marking()}, folder / "pytorch_model.bin")
        settings = {"model_args": {"weights_only": False}}
        (folder / "sentence_bert_config.json").write_text(json.dumps(settings))
    with pytest.raises(pt.InputError, match=r"cannot be loaded: .* code"):
        pt.DocumentNetwork.from_texts(["fox"], embeddings=folder)
    assert not mark.exists()

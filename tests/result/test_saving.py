import json

import numpy as np
import pandas as pd
import pytest
import torch

import ppl_topics as pt

TEXTS = ["red green blue", "green blue blue", "cat dog mouse", "dog dog cat", "", "red cat"]
IDS = ["007", "NA", "ü", "a,b", "empty", "12345678901234567890"]
METADATA = pd.DataFrame(
    {
        "title": ["A", None, "C", "D", "E", "F"],
        "year": [2001, 2002, 2003, 2004, 2005, 2006],
        "score": [0.1, np.nan, 1 / 3, 4, 5, 6],
        "tags": [["x"], [], ["y", "z"], ["x"], ["y"], ["z"]],
        "day": pd.date_range("2020-01-01", periods=6),
    }
)
LINKS = pd.DataFrame(
    {"source": IDS[:3], "target": IDS[1:4], "weight": [1.5, 1, 2], "kind": ["a", "b", "a"]}
)


def network(**options):
    return pt.DocumentNetwork.from_texts(TEXTS, LINKS, ids=IDS, metadata=METADATA, **options)


def round_trip(fit, folder, *args, **kwargs):
    fit.save(folder / "saved")
    return pt.load(folder / "saved", *args, **kwargs)


def rewrite(path, change):
    with np.load(path) as stored:
        arrays = dict(stored)
    manifest = json.loads(arrays["manifest"].tobytes())
    change(manifest, arrays)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)


@pytest.fixture(scope="module")
def fit():
    return pt.fit(pt.models.itopic, network(directed=True), topics=2, alpha=np.array([1.2, 1.4]))


def test_everything_comes_back(fit, tmp_path):
    loaded = round_trip(fit, tmp_path)
    pd.testing.assert_frame_equal(loaded.doc_topics, fit.doc_topics, check_exact=True)
    pd.testing.assert_frame_equal(loaded.topic_words, fit.topic_words, check_exact=True)
    pd.testing.assert_frame_equal(loaded.net.metadata, fit.net.metadata, check_exact=True)
    pd.testing.assert_frame_equal(loaded.net.networks["links"], fit.net.networks["links"])
    pd.testing.assert_series_equal(loaded.history, fit.history)
    pd.testing.assert_series_equal(loaded.log_joint(), fit.log_joint())
    new = {"new": "Red DOG"}, [("new", "007")]
    pd.testing.assert_frame_equal(loaded.transform(*new), fit.transform(*new))
    assert (loaded.converged, loaded.method, loaded.net.directed) == (True, fit.method, True)
    assert round_trip(loaded, tmp_path).log_joint().equals(loaded.log_joint())


def test_a_loaded_fit_keeps_the_defaults_it_was_made_with(fit, tmp_path, monkeypatch):
    expected = fit.log_joint()
    monkeypatch.setattr(pt.blocks, "default_eta", lambda *args: 9.0)
    pd.testing.assert_series_equal(round_trip(fit, tmp_path).log_joint(), expected)


def test_own_code_is_named_and_never_replaced_by_a_built_in(tmp_path):
    def dirichlet(source, target):
        return (source * target).sum(-1)

    def itopic(net, topics, potential):
        pt.models.itopic(net, topics, potential=potential, eta=2.0)

    fit = pt.fit(itopic, network(), topics=2, potential=dirichlet)
    assert round_trip(fit, tmp_path).top_words().equals(fit.top_words())
    with pytest.raises(pt.InputError, match="model=itopic"):
        round_trip(fit, tmp_path).transform(["red"])
    with pytest.raises(pt.InputError, match="potential=dirichlet"):
        round_trip(fit, tmp_path, itopic).log_joint()
    whole = round_trip(fit, tmp_path, itopic, potential=dirichlet)
    pd.testing.assert_series_equal(whole.log_joint(), fit.log_joint())


def test_an_own_tokeniser_must_be_supplied_again(tmp_path):
    def letters(text):
        return list(text.replace(" ", ""))

    fit = pt.fit(pt.models.lda, network(tokenizer=letters, stop_words=None), topics=2)
    with pytest.raises(pt.InputError, match="letters"):
        round_trip(fit, tmp_path).transform(["red"])
    again = round_trip(fit, tmp_path, tokenizer=letters).transform(["red"])
    pd.testing.assert_frame_equal(again, fit.transform(["red"]))


def test_float64_and_tensor_options_survive(tmp_path):
    fit = pt.fit(pt.models.lda, network(), topics=2, dtype=torch.float64, eta=torch.tensor(1.5))
    loaded = round_trip(fit, tmp_path)
    assert loaded.values["beta"].dtype == torch.float64
    pd.testing.assert_series_equal(loaded.log_joint(), fit.log_joint(), check_exact=True)


def test_damage_is_reported_or_harmless(fit, tmp_path):
    path = tmp_path / "saved"
    fit.save(path)
    whole, refused = path.read_bytes(), 0
    rng = np.random.default_rng(0)
    flips = [
        whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]
        for at in rng.choice(len(whole), 40)
    ]
    for content in [b"", b"id,text\n", whole[: len(whole) // 2], *flips]:
        path.write_bytes(content)
        try:
            assert pt.load(path).doc_topics.equals(fit.doc_topics)
        except pt.InputError as error:
            refused += "damaged" in str(error)
    assert refused > 25


def test_a_newer_format_says_to_upgrade(fit, tmp_path):
    fit.save(tmp_path / "saved")
    rewrite(tmp_path / "saved", lambda manifest, _: manifest.update(version=99))
    with pytest.raises(pt.InputError, match=r"newer.*upgrade"):
        pt.load(tmp_path / "saved")


def test_pickles_and_foreign_names_are_not_loaded(fit, tmp_path):
    marker = tmp_path / "ran"

    class Touch:
        def __reduce__(self):
            return marker.touch, ()

    changes = [
        lambda _, arrays: arrays.update(extra=np.array([Touch()])),
        lambda manifest, _: manifest.update(model={"library": "os.system"}),
    ]
    for change in changes:
        fit.save(tmp_path / "saved")
        rewrite(tmp_path / "saved", change)
        with pytest.raises(pt.InputError, match="damaged"):
            pt.load(tmp_path / "saved")
    assert not marker.exists()


def test_a_failed_save_leaves_the_earlier_file_whole(fit, tmp_path, monkeypatch):
    fit.save(tmp_path / "saved")
    before = (tmp_path / "saved").read_bytes()

    def full_disk(file, **arrays):
        file.write(b"part")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(tmp_path / "saved")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_model_that_is_a_module_has_the_options_of_its_forward(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, net, topics, *, alpha=None, eta=None):
            pt.models.lda(net, topics, alpha=alpha, eta=eta)

    fit = pt.fit(Model(), pt.simulation.planted(30, 2, 20).net, topics=2)
    assert fit.options.keys() == {"alpha", "eta"}
    fit.save(tmp_path)
    with pytest.raises(pt.InputError, match="alfa"):
        pt.load(tmp_path, Model(), alfa=2)

"""Opening and using someone else's saved fit runs no code, and opens no other file."""

import builtins
import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics.results.storage.values import decode
from tests.released import cases_2

RELEASED = Path(cases_2.__file__).parent / "version_2"


def read(path):
    with np.load(path) as stored:
        return json.loads(stored["manifest"].tobytes()), dict(stored)


def write(path, manifest, arrays):
    np.savez(path, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})


def entries(data):
    """Every place in a manifest, but only the first items of a long list."""
    for key in list(data) if isinstance(data, dict) else range(min(len(data), 2)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from entries(data[key])


@pytest.fixture
def opened(monkeypatch):
    names, real = [], io.open
    for module in builtins, io:
        monkeypatch.setattr(module, "open", lambda f, *a, **k: names.append(f) or real(f, *a, **k))
    return names


@pytest.mark.filterwarnings("ignore")
def test_no_entry_can_name_a_file(tmp_path, opened):
    private, path = tmp_path / "private.npy", tmp_path / "fit.npz"
    np.save(private, np.ones((2, 4)))
    texts = cases_2.PROSE["english"] * 3
    net = pt.DocumentNetwork.from_texts(
        texts, metadata={"year": range(6)}, embeddings=cases_2.VECTORS[:6], **cases_2.WORD_OPTIONS
    )
    pt.fit(pt.models.lda, net, topics=2, seed_words={0: ["reeds"]}).save(path)
    manifest, arrays = read(path)
    loaded = 0
    for holder, key in entries(manifest):
        kept, opened[:] = holder[key], []
        holder[key] = f"datetime64[ns, dateutil/{private}]" if key == "type" else str(private)
        write(path, manifest, arrays)
        holder[key] = kept
        with suppress(Exception):  # nonsense may fail in any way, so long as it opens nothing
            fit = pt.load(path)
            loaded += 1
            pt.DocumentNetwork.from_texts(texts[:2], like=fit.net)
            fit.log_joint()
        assert str(private) not in map(str, opened), key
    assert loaded > 20 and str(path) in map(str, opened)


@pytest.mark.parametrize("name", ["itopic", "potentials.affinity", "os.system"])
def test_only_the_librarys_classes_are_called(name):
    with pytest.raises((ValueError, KeyError), match=r"only a class|os\.system"):
        decode({"made": [{"library": name}, 1, 2]}, {})


def test_rows_that_point_outside_their_matrix_are_refused(tmp_path):
    manifest, arrays = read(RELEASED / "lda.npz")
    starts = manifest["network"]["counts"]["list"][2]["array"]
    arrays[starts] = np.array([0, 10**9, *[0] * 11], np.int32)
    write(tmp_path / "fit.npz", manifest, arrays)
    with pytest.raises(pt.InputError, match="damaged"):
        pt.load(tmp_path / "fit.npz")


def test_a_saved_formula_runs_nothing(tmp_path, capsys):
    manifest, arrays = read(RELEASED / "stm.npz")
    manifest["options"]["prevalence"] = "I(year + ('`' == print('RAN') == '`'))"
    write(tmp_path / "fit.npz", manifest, arrays)
    with pytest.raises(pt.InputError, match="but not I"):
        pt.load(tmp_path / "fit.npz").table("prevalence_coefficients")
    assert not capsys.readouterr().out

"""Real processes on the loopback interface: shards that agree, and kills that lose nothing."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.data import pieces
from tests.scaling import child, zoo

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks, and names Linux's loopback"),
    pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning"),
]
ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Run fits in new processes. Returns exit codes, and results by fit and then by process."""
    folder, names = tmp_path_factory.mktemp("jobs"), count()
    command = [sys.executable, "-m", "tests.scaling.child", folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def outcome(stem):
        files = list(folder.glob(f"{stem}.*"))
        return files and (
            files[0].read_text() if files[0].suffix == ".txt" else dict(np.load(files[0]))
        )

    def run(processes, *fits, **more):
        job = {"name": next(names), "processes": processes, "fits": fits, **more}
        print(json.dumps(job, default=str), file=server.stdin, flush=True)
        codes = json.loads(server.stdout.readline())
        ranks = range(processes)
        return codes, [[outcome(f"{job['name']}-{n}-{r}") for r in ranks] for n in range(len(fits))]

    with subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, **pipes) as server:
        yield run


def assert_agrees(found, fit, tolerance):
    np.testing.assert_allclose(found["history"], fit.history, rtol=tolerance / 100)
    np.testing.assert_allclose(found["theta"], fit.theta, rtol=0, atol=tolerance)
    np.testing.assert_allclose(found["beta"], fit.beta, rtol=0, atol=tolerance)


@pytest.mark.parametrize("processes", [2, 4])
def test_several_processes_agree_with_one(processes, run, tmp_path):
    pt.write_network(zoo.network(), tmp_path / "net")
    names = list(zoo.splittable()) if processes == 2 else ["rtm", "learned"]
    fits = [{"name": name, "settings": {"max_iter": 4}} for name in names]
    fits += [
        {
            "name": "itopic",
            "link_weight": None,
            "settings": {"tol": 1e-4},
            "folder": tmp_path / "net",
        },
        {"name": "netplsa", "settings": {"neighbours": "fixed", "restarts": 2, "max_iter": 4}},
    ]
    codes, results = run(processes, *fits)
    assert codes == [0] * processes
    for arguments, each in zip(fits, results, strict=True):
        alone = child.fit(**arguments)
        for found in each:
            assert_agrees(found, alone, 1e-7)


def test_processes_that_deal_their_own_links_into_sets_nearly_agree_with_one(run):
    arguments = {"name": "choosing", "settings": {"max_iter": 10}}
    codes, (each,) = run(2, arguments)
    assert codes == [0, 0]
    alone = child.fit(**arguments)
    assert all(np.abs(found["theta"] - alone.theta).mean() < 0.03 for found in each)


def test_a_step_sends_the_topics_and_the_boundary_rows_only(run):
    fits = [{"name": "itopic", "settings": {"neighbours": "fixed", "max_iter": n}} for n in (1, 2)]
    _, (short, longer) = run(2, *fits)
    sent = sum(b["sent"] - a["sent"] for a, b in zip(short, longer, strict=True))
    net = zoo.network()
    work = net.counts.indptr + np.arange(91)
    shards = np.split(np.arange(90), [np.searchsorted(work, work[-1] / 2)])
    boundary = sum(len(pieces.halo(net, rows)) for rows in shards)
    assert 0 < sent - 8 * 3 * (2 * 40 + 2 * boundary) < 400  # the rest is a few totals


def test_every_process_is_told_why_a_job_is_refused(run, tmp_path):
    (tmp_path / "notes").write_text("mine")
    fits = {
        "'balance' is not a sum": {"name": "balanced"},
        "'map' cannot run on several processes": {"name": "lda", "method": "map"},
        "is not a checkpoint": {"name": "lda", "checkpoint": tmp_path / "notes"},
    }
    for cause, messages in zip(fits, run(2, *fits.values())[1], strict=True):
        assert all(cause in message for message in messages)
    _, [messages] = run(2, {"name": "lda"}, own_seeds=True)
    assert "the same call" in messages[0]
    assert "another seed" in messages[1]


@pytest.mark.parametrize(
    ("method", "settings"),
    [("em", {"max_iter": 60, "tol": 0}), ("svi", {"max_iter": 15, "batch_size": 30, "warm_up": 0})],
)
def test_a_fit_killed_again_and_again_ends_as_an_unbroken_one(method, settings, run, tmp_path):
    arguments = {"name": "itopic", "method": method, "settings": settings, "init": "random"}
    kept = arguments | {"checkpoint": tmp_path / "progress.npz"}
    for delay in (0.0, 0.002, 0.005):  # most of its time goes on writing, so kills land there too
        assert run(1, kept, kill=(4, delay))[0] == [-9]
        assert kept["checkpoint"].is_file()
    _, [[found]] = run(1, kept)
    assert_agrees(found, child.fit(**arguments), 0)
    assert [path.name for path in tmp_path.iterdir()] == ["progress.npz"]


def test_a_dead_worker_ends_the_job_and_any_number_of_processes_can_resume(run, tmp_path):
    arguments = {"name": "itopic", "settings": {"max_iter": 40, "tol": 0}, "init": "random"}
    kept = arguments | {"checkpoint": tmp_path / "progress.npz"}
    for processes in (2, 3):
        codes, [messages] = run(processes, kept, kill=(4, 0.0))
        assert codes[-1] == -9
        assert all("Another process of this job has stopped" in m for m in messages[:-1])
    assert_agrees(run(1, kept)[1][0][0], child.fit(**arguments), 1e-6)


@pytest.fixture
def two_hosts():
    """Two network namespaces of the test's own, joined by a virtual cable."""
    names = [f"ppl{os.getpid()}{side}" for side in "ab"]

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True, capture_output=True)

    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev cable")
            for interface in ("cable", "lo"):
                ip(f"-n {name} link set {interface} up")
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs iproute2, and the right to make network namespaces")
    else:
        yield {"hosts": [(name, "cable") for name in names], "first_address": "192.0.2.1"}
    finally:
        for name in names:
            with suppress(OSError, subprocess.CalledProcessError):
                ip(f"netns delete {name}")


@pytest.mark.parametrize("apart", [False, True], ids=["one host", "two namespaces"])
def test_one_process_resumes_what_two_left_of_a_large_mapped_network(apart, run, request, tmp_path):
    pt.write_network(zoo.network(), tmp_path / "net")
    arguments = {"name": "itopic", "link_weight": None, "folder": tmp_path / "net"}
    arguments["settings"] = {"max_iter": 30, "tol": 0}
    kept = arguments | {"checkpoint": tmp_path / "progress.npz"}
    where = {"sample": 50} | (request.getfixturevalue("two_hosts") if apart else {})
    _, [[unbroken, _]] = run(2, arguments, **where)
    codes, [messages] = run(2, kept, kill=(4, 0.0), **where)
    assert codes[1] == -9 and "Another process of this job has stopped" in messages[0]
    _, [[resumed]] = run(1, kept, sample=50)
    np.testing.assert_allclose(resumed["theta"], unbroken["theta"], atol=1e-6)


def test_the_command_line_under_torchrun_writes_and_prints_once(tmp_path):
    net = pt.simulation.planted(60, 3, 40, seed=0).net
    pt.write_network(net, tmp_path / "net")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    ours = "-m -- ppl_topics fit net --topics 3 --out out --checkpoint progress.npz"
    command = [sys.executable, *torchrun.split(), *ours.split()]
    done = subprocess.run(
        command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("itopic by em") == done.stderr.count("Wrote ") == 1
    written = pd.read_csv(tmp_path / "out" / "doc_topics.csv", index_col=0)
    np.testing.assert_allclose(written, pt.fit(pt.models.itopic, net, topics=3).theta, atol=2e-3)
    assert (tmp_path / "progress.npz").is_file()

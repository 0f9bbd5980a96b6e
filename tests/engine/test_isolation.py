"""A fit depends on its seed alone, and leaves the user's global state as it was."""

import os
import random
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyro
import pytest
import threadpoolctl
import torch

import ppl_topics as pt

NET = pt.simulation.planted(120, 3, 80).net
# Large enough that the likelihood, the links and the step all run on several threads.
SCRIPT = """
import hashlib, warnings, ppl_topics as pt
warnings.simplefilter("ignore")
net = pt.simulation.planted(4000, 20, 1500, length=120, degree=16).net
fit = pt.fit(pt.models.itopic, net, topics=20, seed=5, method=pt.inference.EM(max_iter=12))
digest = hashlib.sha256(fit.theta.tobytes() + fit.beta.tobytes()).hexdigest()
"""


def global_state():
    store = {name: value.tolist() for name, value in pyro.get_param_store().items()}
    return (
        store,
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),  # noqa: NPY002
        random.getstate(),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        pyro.poutine.util.is_validation_enabled(),
        [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
    )


@pytest.mark.parametrize("options", [{}, {"method": "map"}, {"alpha": 0.5}])
def test_global_state_is_left_as_found(options):
    pt.fit(pt.models.itopic, NET, topics=3)  # loads the libraries whose threads are compared
    with pyro.get_param_store().scope(), torch.no_grad():
        pyro.param("AutoDelta.theta", torch.ones(2))
        before = global_state()
        with suppress(pt.InputError):
            fit = pt.fit(pt.models.itopic, NET, topics=3, dtype=torch.float64, **options)
            fit.log_joint(), fit.transform(NET), fit.guide()
        assert global_state() == before


@pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
@pytest.mark.parametrize("threads", ["1", "3"])
def test_same_seed_same_bits_in_a_fresh_process_on_any_threads(threads):
    for seed in range(10):
        pt.fit(pt.models.itopic, NET, topics=2 + seed % 3, seed=seed, init="random")
    here = {}
    exec(SCRIPT, here)
    names = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    fresh = subprocess.run(
        [
            sys.executable,
            "-c",
            f"import torch; torch.set_num_threads({threads})\n{SCRIPT}print(digest)",
        ],
        env=os.environ | dict.fromkeys(names, threads),
        capture_output=True,
        text=True,
        check=True,
    )
    assert fresh.stdout.strip() == here["digest"]


def test_other_seeds_give_other_starts():
    first, second = (pt.fit(pt.models.lda, NET, topics=3, init="random", seed=s) for s in (0, 1))
    assert first.history.iloc[0] != second.history.iloc[0]

"""Real processes for the tests: `python -m tests.scaling.child FOLDER`.

The library is imported once and then forked, since importing it costs more than these fits.
Each line of standard input is a JSON job, answered by a line with the processes' exit codes.
"""

import ctypes
import json
import os
import signal
import socket
import sys
import warnings
from itertools import count
from pathlib import Path
from threading import Timer

import numpy as np
import torch

import ppl_topics as pt
from ppl_topics import _terminal
from ppl_topics.data import pieces
from ppl_topics.inference import METHODS, shards
from ppl_topics.inference.method import Checkpoint
from ppl_topics.results.storage import checkpoints
from tests.scaling import zoo


def fit(name, method="em", settings=None, **arguments):
    model, options = zoo.splittable().get(name) or (getattr(zoo, name), {})
    method = METHODS[method](**settings or {})
    net = pt.open_network(arguments.pop("folder")) if "folder" in arguments else zoo.network()
    arguments = {"topics": 3, "dtype": torch.float64} | options | arguments
    return pt.fit(model, net, method=method, **arguments)


def watch_sending():
    """A list that gets the size in bytes of each tensor that this process sums or swaps."""
    sent = []

    def counting(operation):
        def counted(self, values, *more):
            sent.append(values.nbytes)
            return operation(self, values, *more)

        return counted

    shards.Group.sum, shards.Group.swap = counting(shards.Group.sum), counting(shards.Group.swap)
    return sent


def work(job, folder):
    sizes = watch_sending()
    pieces.SAMPLE_DOCUMENTS = job.get("sample", pieces.SAMPLE_DOCUMENTS)
    checkpoints.LEAST_SECONDS = checkpoints.WORK_PER_WRITE = 0
    for number, arguments in enumerate(job["fits"]):
        out = folder / f"{job['name']}-{number}-{_terminal.rank()}"
        if job.get("own_seeds"):
            arguments["seed"] = _terminal.rank()
        sizes.clear()
        try:
            result = fit(**arguments)
        except (pt.InputError, pt.ModelError, ConnectionError) as error:
            out.with_suffix(".txt").write_text(str(error))
            continue
        sent = sum(sizes)
        np.savez(out, theta=result.theta, beta=result.beta, history=result.history, sent=sent)


def start(job, folder):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    children = []
    for rank in range(job["processes"]):
        if child := os.fork():
            children.append(child)
            continue
        place = {"RANK": rank, "WORLD_SIZE": job["processes"], "MASTER_PORT": port}
        os.environ |= {name: str(value) for name, value in place.items()}
        os.environ["MASTER_ADDR"] = "127.0.0.1"
        if "hosts" in job:
            enter(*job["hosts"][rank])
            os.environ["MASTER_ADDR"] = job["first_address"]
        signal.alarm(240)  # a deadlock must not outlive the tests
        if "kill" in job and rank == job["processes"] - 1:
            doom(*job["kill"])
        try:
            work(job, folder)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    return children


def enter(namespace, interface):
    with Path("/run/netns", namespace).open() as file:
        assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0
    os.environ["GLOO_SOCKET_IFNAME"] = interface


def doom(writes, delay):
    """`kill -9` this process, at whatever it is doing a moment after it begins some write."""
    offer, begun = Checkpoint.offer, count(1)
    kill = Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))

    def counted(self, state, **more):
        if (number := next(begun)) == writes:
            kill.start()
        if number == writes + 4:
            kill.join()  # on a busy machine, the fit could otherwise end first
        offer(self, state, **more)

    Checkpoint.offer = counted


if __name__ == "__main__":
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    fit("rtm", settings={"max_iter": 1})  # loads the kernels
    fit("itopic", "svi", {"max_iter": 1})
    for line in sys.stdin:
        job = json.loads(line)
        children = start(job, Path(sys.argv[1]))
        codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        print(json.dumps(codes), flush=True)

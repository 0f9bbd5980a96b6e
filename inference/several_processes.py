"""One script for one process or many. Nothing in the model or the call to pt.fit changes.

    python several_processes.py
    torchrun --nproc-per-node 4 --master-addr 127.0.0.1 several_processes.py

Give a file name after the script's to keep a checkpoint there.
"""

import sys

import ppl_topics as pt


def hellinger(source, target):
    return (source * target).sqrt().sum(-1)


net = pt.simulation.planted(documents=2000, topics=5, seed=0).net
checkpoint = sys.argv[1] if len(sys.argv) > 1 else None
fit = pt.fit(pt.models.itopic, net, topics=5, potential=hellinger, checkpoint=checkpoint)

if pt.is_main_process():  # every process has the whole fit, but one is enough to report it
    print(fit)
    print(f"Log joint: {fit.history.iloc[-1]:,.1f}")

"""Run in lleaves' own environment, on a folder with a model and batches of rows. Leaves times and answers there."""

import json
import sys
import time
from pathlib import Path

import lleaves
import numpy as np

ROUNDS = 5

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    model = lleaves.Model(str(folder / "model.txt"))
    model.compile()
    seconds = {}
    for size, stacked in np.load(folder / "batches.npz").items():
        batches, times = list(stacked), []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            for rows in batches:
                model.predict(rows, n_jobs=1)
            times.append(time.perf_counter() - start)
        seconds[size] = min(times) / len(batches)
    (folder / "seconds.json").write_text(json.dumps(seconds))
    np.save(folder / "answers.npy", model.predict(np.load(folder / "rows.npy"), n_jobs=1))

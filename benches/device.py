"""Checks that a fit with a PyTorch device is the local one, and times both.

python benches/device.py cuda embeddings:1e6:768
"""

import argparse
import time

import datasets
import jobs
import numpy as np
import torch

import optics_rs


def timed(X, metric):
    start = time.perf_counter()
    model = optics_rs.OPTICS(min_samples=10, metric=metric, copy_X=False).fit(X)
    return model, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("device")
    parser.add_argument("data", nargs="+")
    parser.add_argument("--metric", default="cosine")
    given = parser.parse_args()
    name = torch.cuda.get_device_name(given.device) if "cuda" in given.device else given.device
    print(f"PyTorch {torch.__version__} on {name}, with {optics_rs._native.cores()} cores.\n")
    print("| data | first fit, s | second fit, s | without the device, s |\n|---|--:|--:|--:|")
    for data in given.data:
        X = datasets.load(data).astype(np.float32, copy=False)
        with optics_rs.run_on(given.device):
            fits = [timed(X, given.metric) for _ in range(2)]
        fits.append(timed(X, given.metric))
        for model, _ in fits[:2]:
            jobs.check_same(model, fits[2][0])
        print(f"| {data} | {' | '.join(f'{seconds:.3g}' for _, seconds in fits)} |", flush=True)


if __name__ == "__main__":
    main()

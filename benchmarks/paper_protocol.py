"""The FedSecure paper's whole protocol, beside a plain PyTorch script.

    python -m venv .venv-peers && .venv-peers/bin/pip install -e . torch
    .venv-peers/bin/python benchmarks/paper_protocol.py train_test_network.csv.gz

botsieve's time is that of the whole command: starting, reading, 200 rounds and testing. PyTorch is
handed the same sites' rows already encoded, and only its rounds are timed, with the same sites in
each. It runs with a DataLoader, as such scripts do, and again slicing tensors, which is faster.
"""

import argparse
import copy
import json
import resource
import subprocess
import sys
import time

import numpy as np

CLIENTS, EPOCHS, BATCH = 100, 5, 64


def run_botsieve(path, features):
    command = [sys.executable, "-m", "botsieve", "simulate", path, "--features", features, "--json"]
    command += ["--rule", "fedsecure", "--recipe", "paper"]
    subprocess.run([*command, "--rounds", "1"], check=True, capture_output=True)  # compiles
    start = time.perf_counter()
    result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    seconds = time.perf_counter() - start
    return result, seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def same_world(path, features):
    """Each site's encoded rows, then the test rows, as botsieve's run had them."""
    import torch

    from botsieve import simulate
    from botsieve.federation.site import class_positions
    from botsieve.flows.options import ReadOptions
    from botsieve.simulation.settings import Settings
    from botsieve.simulation.world import Data, World

    world = World.draw(Data.read(path, None, None, ReadOptions(features=features)), Settings())
    first = simulate(path, rule="fedsecure", recipe="paper", rounds=1, features=features)
    (part,) = first.detector.parts

    def tensors(rows):
        labels = class_positions(rows.flows["label"], part.classes)
        return torch.tensor(part.encoder.encode(rows)), torch.tensor(labels)

    sites = [tensors(world.sites[name].load()) for name in sorted(world.sites)]
    return sites, tensors(world.test.load()), part.network.widths


def geometric_median(updates):
    median = updates.mean(axis=0)
    for _ in range(20):
        pulls = 1 / np.linalg.norm(updates - median, axis=1).clip(1e-6)
        median = pulls @ updates / pulls.sum()
    return median


def fedsecure(updates):
    from sklearn.cluster import DBSCAN

    clusters = DBSCAN(0.5, min_samples=2, metric="cosine").fit_predict(updates)
    if clusters.max() >= 0:
        updates = updates[clusters == np.bincount(clusters[clusters >= 0]).argmax()]
    median = geometric_median(updates)
    cosines = updates @ median / np.linalg.norm(updates, axis=1) / np.linalg.norm(median)
    return np.exp(2 * cosines) @ updates / np.exp(2 * cosines).sum()


def run_torch(sites, test, widths, rounds, with_loader):
    import torch
    from sklearn.metrics import f1_score
    from torch.nn.utils import parameters_to_vector, vector_to_parameters
    from torch.utils.data import DataLoader, TensorDataset

    from botsieve.seeds import stream

    def batches(inputs, labels):
        if with_loader:
            return DataLoader(TensorDataset(inputs, labels), BATCH, shuffle=True)
        return ((inputs[rows], labels[rows]) for rows in torch.randperm(len(labels)).split(BATCH))

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(*widths[:2]))
    for index in range(1, len(widths) - 1):
        model.extend([torch.nn.ReLU(), torch.nn.Linear(*widths[index : index + 2])])
    torch.optim.Adam(model.parameters())  # the first one imports for a second or two
    fedsecure(np.eye(3, dtype=np.float32))
    samples, start = 0, time.perf_counter()
    for round in range(rounds):
        weights, updates = parameters_to_vector(model.parameters()).detach(), []
        for site in np.argsort(stream(0, "sample", round).random(CLIENTS))[:10]:
            local = copy.deepcopy(model)
            optimiser = torch.optim.Adam(local.parameters(), lr=0.001)
            for _ in range(EPOCHS):
                for inputs, labels in batches(*sites[site]):
                    optimiser.zero_grad()
                    torch.nn.functional.cross_entropy(local(inputs), labels).backward()
                    optimiser.step()
                    samples += len(labels)
            updates.append(parameters_to_vector(local.parameters()).detach() - weights)
        step = torch.from_numpy(fedsecure(torch.stack(updates).numpy()))
        vector_to_parameters(weights + step, model.parameters())
    seconds = time.perf_counter() - start
    return seconds, samples, f1_score(test[1], model(test[0]).argmax(1), average="weighted")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--features", choices=["columns", "flow"], default="columns")
    parser.add_argument("--peer-rounds", type=int, default=200, help="fewer are scaled up by rows")
    parser.add_argument("--peer-threads", type=int, default=1)
    given = parser.parse_args()

    # First, and before the heavy imports: a child's peak memory starts from its parent's.
    result, seconds, megabytes = run_botsieve(given.file, given.features)
    print(
        f"botsieve: {seconds:.1f} s ({result['training_seconds']:.1f} s of it local training), "
        f"{megabytes:.0f} MB, {result['inputs']} inputs, {result['samples_trained']:,} rows "
        f"trained, F1 {result['metrics']['f1_weighted']:.3f}",
        flush=True,
    )
    import torch

    torch.set_num_threads(given.peer_threads)
    world = same_world(given.file, given.features)
    for title, with_loader in ("DataLoader", True), ("sliced tensors", False):
        taken, samples, f1 = run_torch(*world, given.peer_rounds, with_loader)
        whole = taken * result["samples_trained"] / samples
        print(
            f"PyTorch, {title}: {whole:.0f} s, {whole / seconds:.1f}x (from {given.peer_rounds} "
            f"rounds in {taken:.0f} s, {samples:,} rows trained, F1 {f1:.3f})",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Find the topics of texts from their embeddings.

Usage: python examples/vectors.py [EMBEDDINGS.npy TEXTS.txt] [--figure FIGURE]

The text file has a line for each row of the embeddings. Without files, both are generated.
"""

import argparse
import textwrap
from pathlib import Path

import numpy as np

from optics_rs import AutoOPTICS


def generate():
    """Twelve topics in three fields, in 256 dimensions."""
    rng = np.random.default_rng(0)
    centres = np.repeat(rng.normal(size=(3, 256)), 4, axis=0) + 0.6 * rng.normal(size=(12, 256))
    topics = rng.integers(12, size=3000)
    texts = [f"A text on topic {topic} of field {topic // 4}" for topic in topics]
    return centres[topics] + 0.5 * rng.normal(size=(3000, 256)), texts


def draw(model, texts, path, count=10):
    """The first valleys of the reachability plot, and the most typical text of each."""
    import matplotlib.pyplot as plt

    from optics_rs import plot

    first = sorted(model.clustering_.clusters, key=lambda topic: topic.span)[:count]
    exemplars = model.summary()["exemplar"]
    figure, (ax, key) = plt.subplots(2, figsize=(9, 6), height_ratios=[3, 2], layout="constrained")
    plot.reachability(model, ax=ax).set_xlim(0, first[-1].span[1])
    ax.set_title(f"The first {len(first)} of {model.clustering_.n_clusters} topics")
    key.set(ylim=(len(first), -1), frame_on=False, xticks=[], yticks=[])
    for line, topic in enumerate(first):
        height = (0.95 if line % 2 else 0.88) * ax.get_ylim()[1]
        ax.text(np.mean(topic.span), height, topic.label, ha="center")
        key.text(0.02, line, topic.label, ha="right", weight="bold")
        key.text(0.12, line, f"{topic.size} texts", ha="right")
        text = textwrap.shorten(texts[exemplars[topic.label]], 90)
        key.text(0.14, line, text, parse_math=False)
    figure.savefig(path, dpi=100)
    plt.close(figure)


def main(embeddings, texts, figure=None):
    model = AutoOPTICS(metric="cosine").fit(embeddings)
    table = model.summary()
    print(f"{len(table['label'])} topics, and {np.sum(model.labels_ == -1)} texts in none")
    for size, row in zip(table["size"][:5], table["exemplar"], strict=False):
        print(f"{size:6} like: {texts[row]}")

    fields = model.with_clustering(model.extract_n_clusters(3))
    print("The same fit as 3 fields:")
    for size, (row,) in zip(np.bincount(fields.assign_noise()), fields.exemplars(), strict=True):
        print(f"{size:6} like: {texts[row]}")
    if figure:
        draw(model, texts, figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("embeddings", nargs="?", type=Path)
    parser.add_argument("texts", nargs="?", type=Path)
    parser.add_argument("--figure", type=Path)
    given = parser.parse_args()
    if given.texts:
        lines = given.texts.read_text(encoding="utf-8").splitlines()
        main(np.load(given.embeddings), lines, given.figure)
    elif given.embeddings:
        parser.error("the embeddings need their texts")
    else:
        main(*generate(), given.figure)

"""BERTopic with our HDBSCAN: fitting, new documents, saving and loading.

It needs ``pip install bertopic``. The documents are generated and their embeddings are word counts,
so nothing is downloaded. Leave out the embeddings to use BERTopic's own language model.
"""

import tempfile
from pathlib import Path

import numpy as np
from bertopic import BERTopic
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer

from optics_rs import HDBSCAN

THEMES = [
    "card lost stolen blocked wallet replace cancel freeze",
    "transfer pending delay recipient abroad arrive sent waiting",
    "password login locked reset code phone forgot verify",
    "fee charged extra rate exchange statement refund wrong",
]
COMMON = "please help my the account today why need thanks"

rng = np.random.default_rng(0)
documents = [
    " ".join([*rng.choice(theme.split(), 6), *rng.choice(COMMON.split(), 4)])
    for theme in THEMES * 200
]
new = ["my card was stolen please freeze and replace", "forgot password need reset login code"]
words = TfidfVectorizer().fit(documents)
embeddings, new_embeddings = (words.transform(texts).toarray() for texts in (documents, new))

# transform needs prediction_data, as with the hdbscan package.
clusterer = HDBSCAN(min_cluster_size=20, prediction_data=True)
model = BERTopic(umap_model=PCA(5), hdbscan_model=clusterer)
topics, strengths = model.fit_transform(documents, embeddings)
print(f"{max(topics) + 1} topics, {topics.count(-1)} outliers")

with tempfile.TemporaryDirectory() as folder:
    for serialization in "pickle", "safetensors":
        path = str(Path(folder, serialization))
        model.save(path, serialization=serialization, save_embedding_model=False)
        loaded = BERTopic.load(path)
        found = loaded.transform(new, new_embeddings)[0]
        print(serialization, [loaded.topic_labels_[topic] for topic in found])

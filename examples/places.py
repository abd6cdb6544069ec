"""Find places in GPS fixes: latitude and longitude in, kilometres out."""

import numpy as np

from optics_rs import OPTICS

# Six places of different extent around one city, and fixes taken on the way between them.
rng = np.random.default_rng(0)
centres = [
    (48.14, 11.58),
    (48.15, 11.55),
    (48.18, 11.61),
    (48.10, 11.50),
    (48.22, 11.47),
    (48.35, 11.78),
]
spreads = [0.0005, 0.001, 0.001, 0.002, 0.003, 0.004]
fixes = [
    rng.normal(centre, spread, (400, 2)) for centre, spread in zip(centres, spreads, strict=True)
]
degrees = np.vstack([*fixes, rng.uniform((48.05, 11.4), (48.4, 11.85), (150, 2))])

# Haversine takes latitude, then longitude, and measures in the unit of the radius.
earth = {"radius": 6371, "degrees": True}
model = OPTICS(min_samples=10, metric="haversine", metric_params=earth).fit(degrees)

places = model.extract_hdbscan(min_cluster_size=50)
print(f"{places.n_clusters} places")
for place in places.clusters:
    latitude, longitude = np.median(degrees[place.members], axis=0)
    gap = place.parent.split_level
    print(f"  {latitude:.2f}, {longitude:.2f}: {place.size} fixes, set apart at {gap:.1f} km")

for km in [0.3, 3]:
    print(f"{model.extract_dbscan(km).n_clusters} clusters at {km} km")

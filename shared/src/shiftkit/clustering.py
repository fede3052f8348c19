"""Groups embeddings by likeness, into as many groups as a person will look through."""

import numpy as np

from .maths import group_sums, unit

# Ward's method needs the square of this in memory. The other images join the nearest group.
SAMPLE = 2000
# More groups than this are more than a person will look through.
MAX_GROUPS = 30
# Groups whose centres lie within this cosine distance are one.
SAME_KIND = 0.07


def cluster(features: np.ndarray) -> np.ndarray:
    """Each row's group, numbered from 0 by falling size."""
    from scipy.cluster.hierarchy import fcluster, linkage

    sample = features[:: -(-len(features) // SAMPLE)]
    if len(sample) < 2:
        return np.zeros(len(features), int)
    # Too many groups do less harm than a mixed one, which cannot be named.
    count = min(MAX_GROUPS, int(np.ceil(len(features) ** 0.5)))
    groups = fcluster(linkage(sample, "ward"), count, "maxclust") - 1
    if groups.max() > 0:
        centres = group_sums(sample, groups, groups.max() + 1)
        merged = fcluster(linkage(centres, "complete", "cosine"), SAME_KIND, "distance") - 1
        groups = merged[groups]
    if len(sample) < len(features):
        groups = (features @ unit(group_sums(sample, groups, groups.max() + 1)).T).argmax(1)
    by_size = np.argsort(-np.bincount(groups), kind="stable")
    return np.argsort(by_size)[groups]

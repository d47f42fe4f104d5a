"""Seeded matrices of kinds that the corpus lacks, so that kernels are not tuned on it alone."""

import re

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay, KDTree
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer


def with_random_values(pattern):
    """Values vary and are not symmetric, so that all of them must be stored."""
    matrix = sp.csr_array(pattern)
    matrix.sum_duplicates()
    values = np.random.default_rng(0).standard_normal(matrix.nnz)
    indices = (array.astype(np.int32) for array in (matrix.indices, matrix.indptr))
    return sp.csr_array((values, *indices), matrix.shape)


def neighbours_on_a_line(side):
    return sp.diags_array([1, 1, 1], offsets=[-1, 0, 1], shape=(side, side), dtype=np.int8)


def stencil(side=112):
    """A 27-point stencil on a cube."""
    line = neighbours_on_a_line(side)
    return with_random_values(sp.kron(sp.kron(line, line, "csr"), line, "csr"))


def stencil_2d(side=400):
    """A 5-point stencil on a square."""
    return with_random_values(sp.kronsum(neighbours_on_a_line(side), neighbours_on_a_line(side)))


def tetrahedra(nodes):
    """The edges of a Delaunay mesh in a cube, its nodes numbered by reverse Cuthill-McKee."""
    cells = Delaunay(np.random.default_rng(0).random((nodes, 3))).simplices
    pairs = np.repeat(cells, 4, axis=1).ravel(), np.tile(cells, 4).ravel()
    edges = sp.csr_array((np.ones(cells.size * 4, np.float32), pairs))
    order = sp.csgraph.reverse_cuthill_mckee(edges, symmetric_mode=True)
    return edges[order][:, order]


def mesh():
    return with_random_values(tetrahedra(40_000))


def mesh_3_unknowns():
    return with_random_values(sp.kron(tetrahedra(10_000), np.ones((3, 3), np.float32), "csr"))


def nearest_neighbours(points=50_000, k=15):
    """Each point's k nearest in five dimensions, the points in no order."""
    places = np.random.default_rng(0).random((points, 5))
    columns = KDTree(places).query(places, k)[1].ravel()
    return with_random_values((np.ones(columns.size), columns, np.arange(points + 1) * k))


def documents(count, mean_words):
    """Texts of made-up words, whose letters and frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)

    def zipf(choices, size):
        weights = 1 / np.arange(1, len(choices) + 1)
        return rng.choice(choices, size, p=weights / weights.sum())

    letters = zipf(list("etaoinshrdlucmfwypvbgkjqxz"), (30_000, 10))
    words = ["".join(word[: rng.integers(2, 11)]) for word in letters]
    lengths = 1 + rng.poisson(rng.gamma(2, mean_words / 2, count))
    return [" ".join(text) for text in np.split(zipf(words, lengths.sum()), lengths.cumsum()[:-1])]


def word_pairs():
    """Counts of words and pairs of words, hashed into 2^18 columns."""
    hasher = HashingVectorizer(n_features=2**18, ngram_range=(1, 2), norm=None)
    return sp.csr_array(hasher.transform(documents(8_000, 60)))


def character_ngrams():
    """Counts of runs of two to four letters in short texts."""
    counter = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4))
    return sp.csr_array(counter.fit_transform(documents(12_000, 5)).sorted_indices())


def matrices(only=None):
    """Yield (name, scipy CSR array) for those whose names match `only`."""
    kinds = mesh, mesh_3_unknowns, stencil_2d, nearest_neighbours, word_pairs, character_ngrams
    for make in kinds:
        if only is None or re.search(only, make.__name__):
            yield make.__name__, make()

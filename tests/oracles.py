"""Dense float64 versions of the paper's equations. They share no code with dcf."""

import numpy as np


def dense(frame, users, items):
    """The ratings X and the indicator Y."""
    x, y = np.zeros((2, len(users), len(items)))
    where = users.get_indexer(frame.iloc[:, 0]), items.get_indexer(frame.iloc[:, 1])
    x[where], y[where] = frame.iloc[:, 2] if frame.shape[1] > 2 else 1, 1
    return x, y


def cosine(features, k=None):
    """Eq. 3.2 and 3.3."""
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    unit = features / np.where(lengths > 0, lengths, 1)
    w = np.maximum(unit @ unit.T, 0)
    np.fill_diagonal(w, 0)
    if k is None:
        return w
    near = np.zeros(w.shape, bool)
    np.put_along_axis(near, np.argsort(-w, axis=1, kind="stable")[:, :k], True, axis=1)
    return w * (near | near.T)


def laplacian(w):
    return np.diag(w.sum(axis=1)) - w


def directed_laplacian(links, teleport):
    """Eq. 3.5, for a walk that teleports."""
    links = links * (1 - np.eye(len(links)))
    out = links.sum(axis=1, keepdims=True)
    walk = np.where(out > 0, links / np.where(out > 0, out, 1), 1 / len(links))
    p = (1 - teleport) * walk + teleport / len(links)
    values, vectors = np.linalg.eig(p.T)
    stationary = np.real(vectors[:, np.argmax(np.real(values))])
    pi = np.diag(stationary / stationary.sum())
    return pi - (pi @ p + p.T @ pi) / 2


def scaled(lap):
    w = np.diag(np.diag(lap)) - lap
    degrees = np.diag(lap)
    scale = np.where(degrees > 0, degrees, np.inf) ** -0.5
    return laplacian(scale[:, None] * w * scale)


def shrinkage(strength, ridge):
    """The two non-negative parts of the penalty on distance from the weighted mean row."""
    return np.diag(strength * (1 + ridge)), np.outer(strength, strength) / max(
        strength.sum(), 1e-300
    )


def parts(lap):
    """L⁺ and L⁻."""
    return (np.abs(lap) + lap) / 2, (np.abs(lap) - lap) / 2


def update(x, y, u, v, positive, negative, power):
    """Eq. 5.16. With `v @ s.T` for `v` it is eq. 6.34, and transposed 5.21 and 6.39."""
    upper, lower = (y * x) @ v + negative @ u, (y * (u @ v.T)) @ v + positive @ u
    return u * (upper / np.maximum(lower, 1e-30)) ** power


def identity(shape):
    """Identity matrices side by side, cut to the shape."""
    short, long = sorted(shape)
    wide = np.tile(np.eye(short), long)[:, :long] * (short / long) ** 0.5
    return wide if shape[0] == short else wide.T


def update_core(x, y, u, s, v, ridge, power):
    """Eq. 6.29, with the penalty `ridge ‖S − I‖²`."""
    upper = u.T @ (y * x) @ v + ridge * identity(s.shape)
    return s * (upper / (u.T @ (y * (u @ s @ v.T)) @ v + ridge * s)) ** power

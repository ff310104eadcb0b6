"""The models. Importing this package registers every built-in one under its name."""

from dcf.models.base import MODELS, Model, load
from dcf.models.bayes import Bayes
from dcf.models.gslim import GSLIM
from dcf.models.ials import IALS
from dcf.models.mf import MF, Bias
from dcf.models.nmf import GWNMF, GWNMTF
from dcf.models.popular import Popular
from dcf.models.slim import SLIM

__all__ = [
    "GSLIM",
    "GWNMF",
    "GWNMTF",
    "IALS",
    "MF",
    "MODELS",
    "SLIM",
    "Bayes",
    "Bias",
    "Model",
    "Popular",
    "load",
]

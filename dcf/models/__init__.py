"""The models. Importing this package registers every built-in one under its name."""

from dcf.models.base import MODELS, Model, load
from dcf.models.bayes import Bayes
from dcf.models.mf import MF, Bias
from dcf.models.nmf import GWNMF, GWNMTF

__all__ = ["GWNMF", "GWNMTF", "MF", "MODELS", "Bayes", "Bias", "Model", "load"]

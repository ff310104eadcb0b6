"""The models. Importing this package registers every built-in one under its name."""

from dcf.models.base import MODELS, Model, load
from dcf.models.bayes import Bayes
from dcf.models.ials import IALS
from dcf.models.mf import MF, Bias
from dcf.models.nmf import GWNMF, GWNMTF
from dcf.models.popular import Popular

__all__ = ["GWNMF", "GWNMTF", "IALS", "MF", "MODELS", "Bayes", "Bias", "Model", "Popular", "load"]

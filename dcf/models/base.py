"""What every model shares: settings, `fit`, `save` and `load`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from dcf import store
from dcf.data import Matrix, Ratings
from dcf.engine import Total, plan
from dcf.errors import InputError, StoreError
from dcf.graphs import Graph
from dcf.models.fitting import Fitted, fit
from dcf.settings import checked, option
from dcf.solvers.problem import Graphs, Problem
from dcf.solvers.state import State, kept, read_state, write_state

MODELS: dict[str, type["Model"]] = {}
OPEN: Any = None  # a setting left to dcf; it has its declared type by the time training reads it
GraphArgument = Graph | str | Sequence[Graph | str] | None


@dataclass(kw_only=True, eq=False, repr=False)
class Model:
    """A dataclass of settings, in which None means "choose for me", plus the steps of training.

    A subclass defines `defaults`, `start` and `sweep`. Those run on a copy whose settings are all
    filled in.
    """

    name: ClassVar[str]

    max_iter: int | None = None
    tol: float | None = None
    seed: int = 0

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            MODELS[cls.name] = cls

    # Training, as subclasses define it.

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        """A value for each setting that may be None."""
        raise NotImplementedError

    def check(self, ratings: Matrix, graphs: Graphs) -> None:
        """Refuse data or graphs that these settings cannot train on."""
        if any(graphs) and "user_weight" not in self.get_params():
            raise InputError(f"{self.name} takes no graph")

    def memory(self, ratings: Matrix, graphs: Graphs) -> tuple[int, int]:
        """Bytes of one copy of the state, and bytes that one thread needs for one block."""
        raise NotImplementedError

    def start(self, problem: Problem) -> State:
        raise NotImplementedError

    def sweep(self, problem: Problem, state: State, number: int) -> tuple[State, Total]:
        """The next state, and the objective's value at this one."""
        raise NotImplementedError

    def finish(self, problem: Problem, state: State) -> State:
        """What to keep of the last state."""
        return state

    def choose(self, problem: Problem, given: "Model") -> tuple[dict[str, Any], float | None]:
        """Better values for settings that are None in `given`, and their validation score."""
        return {}, None

    def validator(self, problem: Problem, held_out: Matrix) -> Any:
        """A function from a state to its score on held-out ratings."""
        raise InputError(f"{self.name} cannot be validated during training")

    def warmed(self, problem: Problem, state: State, earlier: "Model") -> State:
        """The starting state, with what an earlier model learnt matched in by id."""
        raise InputError(f"{self.name} has no warm start")

    def complete(self) -> None:
        """Compute whatever `fit` left for later and a saved model must have."""

    # Use.

    def fit(
        self,
        ratings: Any,
        y: Any = None,
        *,
        user_graph: GraphArgument = None,
        item_graph: GraphArgument = None,
        validation: Any = None,
        warm_start: "Model | store.Location | None" = None,
        checkpoint: store.Location | None = None,
        checkpoint_every: float | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on anything that `Ratings.read` takes.

        Args:
            y: the ratings, if `ratings` has only users and items, as scikit-learn passes them.
            user_graph, item_graph: a graph, its specification, or a list of those to mix.
            validation: ratings to score after each sweep. They change nothing in the model.
            warm_start: a model whose factors and chosen settings to start from.
            checkpoint: a folder or URL to keep a checkpoint in.
            checkpoint_every: seconds between checkpoints; by default 30, or more if they are slow.
            resume: continue from `checkpoint` if it holds one.
        """
        self.fitted_ = fit(
            self,
            with_targets(ratings, y),
            (user_graph, item_graph),
            validation=validation,
            earlier=warm_start if isinstance(warm_start, Model | None) else load(warm_start),
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
            resume=resume,
        )
        return self

    def _fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise InputError(f"this {type(self).__name__} is not trained; call fit first")
        return self.fitted_

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that training used, chosen ones included."""
        return dict(self._fitted().settings)

    @property
    def history(self) -> list[dict[str, float]]:
        """For each sweep: the `loss` before it, the `seconds` so far and any `validation` error."""
        return list(self._fitted().notes["history"])

    @property
    def users(self) -> Any:
        return self._fitted().ratings.rows.to_index("user")

    @property
    def items(self) -> Any:
        return self._fitted().ratings.columns.to_index("item")

    def resolved(self) -> Self:
        """An untrained copy with the settings that training used."""
        known = {name: value for name, value in self.settings.items() if name in self.get_params()}
        return replace(self, **known)

    def info(self) -> dict[str, Any]:
        fitted = self._fitted()
        data = Ratings(fitted.ratings).info()
        notes = {name: value for name, value in fitted.notes.items() if name != "history"}
        return {
            "kind": "model",
            "model": self.name,
            **{name: data[name] for name in ("ratings", "users", "items", "scale")},
            "settings": self.settings,
            "sweeps": len(self.history),
            "loss": self.history[-1]["loss"] if self.history else None,
            **notes,
        }

    def save(self, location: store.Location, *, overwrite: bool = False) -> None:
        """Write zarr and JSON. The model does not depend on the training store."""
        fitted = self._fitted()
        with store.writing(location, "model", overwrite) as record:
            self.complete()
            histories = fitted.ratings.untimed()
            with self.planned("saving"):
                record.content.update(
                    model=self.name,
                    given=self.checked().get_params(),
                    settings=fitted.settings,
                    notes=fitted.notes,
                    ratings=histories.write(record, by_column=False),
                    state=write_state(record, fitted.state),
                )
        if fitted.url == record.url:  # the arrays that it read have just been replaced
            self.fitted_ = load(location).fitted_

    def planned(self, job: str, *, state: int = 0, task: int = 0) -> Any:
        """The memory plan for a job on the trained model, which needs this much besides."""
        own_state, own_task = self.resolved().memory(self._fitted().ratings, ((), ()))
        return plan(job, state=state + 3 * own_state, task=task + own_task // 2)

    # scikit-learn's conventions.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def checked(self) -> Self:
        """An untrained copy whose settings are valid and plain JSON."""
        return replace(self, **{k: checked(k, value) for k, value in self.get_params().items()})

    def set_params(self, **settings: Any) -> Self:
        for name, value in settings.items():
            if name not in self.get_params():
                raise InputError(f"{self.name} has no setting {option(name)}")
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        usual = {field.name: field.default for field in fields(self)}
        given = (f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(usual[k]))
        text = f"{type(self).__name__}({', '.join(given)})"
        if hasattr(self, "fitted_"):
            text = f"<{text}, {len(self.history)} sweeps on {Ratings(self.fitted_.ratings)!r}>"
        return text


def load(location: store.Location, *, lazily: bool = True) -> Any:
    """Open a saved model.

    Args:
        lazily: read arrays when they are needed. Otherwise read them all now, so that the model
            keeps answering after a retrain has replaced its store.
    """
    record = store.read_record(location, "model")
    saved = record.content
    if saved["model"] not in MODELS:
        raise StoreError(
            f"{record.url} is a {saved['model']!r} model; upgrade dcf, or import the module that "
            "defines it"
        )
    model = MODELS[saved["model"]]()
    model.set_params(**{k: v for k, v in saved["given"].items() if k in model.get_params()})
    ratings, state = Matrix.read(record, saved["ratings"]), read_state(record, saved["state"])
    if not lazily:
        ratings, state = ratings.kept(), kept(state)
    model.fitted_ = Fitted(ratings, state, saved["settings"], saved["notes"], record.url)
    return model


def with_targets(pairs: Any, targets: Any) -> Any:
    if targets is None:
        return pairs
    import numpy as np
    import pandas as pd

    frame = pd.DataFrame(pairs.to_pandas() if hasattr(pairs, "to_pandas") else pairs)
    if frame.shape[1] != 2:
        raise InputError("with y, the first argument must have just two columns: user and item")
    return frame.rename(columns={0: "user", 1: "item"}).assign(rating=np.asarray(targets))

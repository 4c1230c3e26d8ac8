"""What the two estimators share: the course of a call, and committing it only on success."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_regressor
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.model_selection import train_test_split

from sksg.backends.choice import NUMPY, Backend, choose, is_lazy, on_host
from sksg.backends.network.layers import Architecture
from sksg.estimators import saving
from sksg.estimators.forms import Form, LinearForm, Model, NetworkForm, dense, same_model
from sksg.estimators.inputs import as_features, as_sample
from sksg.estimators.live import Live
from sksg.estimators.model import FittedModel
from sksg.estimators.parameters import Method, check_each, resolve
from sksg.estimators.progress import Progress
from sksg.estimators.streaming import chunk_of, key_of, new_stream, progress_of, settings_of
from sksg.estimators.training import Training, first_seed
from sksg.estimators.watching import Watch
from sksg.formulas.activations import ACTIVATIONS
from sksg.formulas.losses import LOSSES
from sksg.history import History, continued
from sksg.problem import Array
from sksg.sample import Sample
from sksg.sampling import Sampler
from sksg.solvers import ScaleFree

_BUILT_ON_DEMAND = ("coef_", "intercept_", "history_", "t_")


class BaseSG(CallbackSupportMixin, FittedModel):
    """Base of `SGClassifier` and `SGRegressor`. Subclasses say what targets and outputs mean."""

    _losses: ClassVar[tuple[str, ...]]
    _progress: Progress | None = None

    solver_: Any

    @cached_property
    def history_(self) -> History:
        return self._stream("history_").history(self.solver_.rate)

    @cached_property
    def t_(self) -> float:
        return self._stream("t_").t

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model. If the call fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, n_targets) for regression
        coef_init, intercept_init : array-like, default=None
            Where to start, like `coef_` and `intercept_` (or `coefs_` and `intercepts_`).
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter. A row of weight 0 is left out.
        X_val, y_val, sample_weight_val : default=None
            A validation set, whose loss goes in `history_` and decides `early_stopping`.

        Returns
        -------
        self
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("A validation set needs both X_val and y_val.")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        return self._train(X, y, sample_weight, initial=(coef_init, intercept_init), validation=validation)

    def _train(self, X: Any, y: Any, sample_weight: Any, **call: Any) -> Self:
        backend = choose(self.backend, X)
        with backend.working_on(X):
            return self._train_on(backend, X, y, sample_weight, **call)

    def _train_on(
        self,
        backend: Backend,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        streaming: bool = False,
        classes: Any = None,
        initial: tuple[Any, Any] = (None, None),
        validation: tuple[Any, Any, Any] | None = None,
    ) -> Self:
        resuming = self.__sklearn_is_fitted__() and (streaming or self.warm_start)
        check_each(self, self._losses, streaming)
        # Without callbacks, their tasks would take longer than a small epoch.
        watch = (
            Watch(self, X, y, sample_weight) if not streaming and hasattr(self, "_skl_callbacks") else None
        )
        # All changes go to a draft, which replaces the estimator's state in one assignment.
        draft = object.__new__(type(self))
        draft.__dict__ = dict(self.__dict__)

        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        known = resuming and hasattr(self, "n_features_in_")  # Coefficients may have been assigned.
        lazy, least = is_lazy(X), 0 if streaming and resuming else 1
        if lazy and backend is not NUMPY:
            raise ValueError("backend='cupy' cannot train on Dask input. Set backend='numpy'.")
        if streaming and resuming and LOSSES[self._loss].log_link != LOSSES[self.loss].log_link:
            raise ValueError(
                f"A model of loss={self._loss!r} cannot go on with loss={self.loss!r}, whose scores mean "
                "something else. Call fit, or start from a clone."
            )
        learn = partial(draft._learn_targets, classes=classes, resuming=resuming, streaming=streaming)
        sample, n_outputs = draft._sample(
            backend, (X, y, sample_weight), "", learn, reset=not known, min_rows=least
        )
        elsewhere = "Dask input" if lazy else "" if backend is NUMPY else "backend='cupy'"
        method = resolve(self, streaming, sample.X, elsewhere)
        form = self._form(method, X, sample.X, n_outputs, resuming)
        if streaming and isinstance(method.solver, ScaleFree):
            return self._train_live(draft, method, sample, form, resuming)
        draft._settle()
        earlier = draft._progress if resuming else None
        totals = draft._class_totals(sample, earlier if streaming else None)
        sample, held_out = draft._weighted(sample, totals), None
        if validation:
            encode = partial(draft._encode, name="y_val", n_outputs=n_outputs)
            held_out = draft._sample(backend, validation, "_val", lambda y: (encode(y), n_outputs))[0]
            held_out = draft._weighted(held_out, totals)
        if not sample.n_rows and streaming and resuming:
            return self
        for part, name in ((sample, "sample_weight"), (held_out, "sample_weight_val")):
            if part and not 0 < part.weight < np.inf:
                raise ValueError(f"{name}, times any class weights, must have a non-zero, finite sum.")
        seed = earlier.seed if earlier else first_seed(self.random_state)
        if self.early_stopping and not held_out:
            sample, held_out = (
                sample.split(self.validation_fraction, seed) if lazy else self._split(sample, seed)
            )

        start = draft._start(form, resuming, initial)
        training = Training(
            self,
            backend,
            method,
            form,
            is_regressor(self),
            streaming,
            earlier,
            start,
            seed,
            1 if lazy else self.n_jobs,
        )
        progress, outcome, eta0 = training.run(
            sample, held_out, partial(draft._report, watch) if watch else None
        )

        draft._hold(form.to_user(progress.scaler, progress.model))
        draft._progress = replace(progress, class_totals=totals)
        draft.solver_, draft.eta0_, draft._trained_loss = method.solver, eta0, self.loss
        draft.n_iter_, draft.converged_, draft.optimality_ = (
            outcome.n_iter,
            outcome.converged,
            outcome.optimality,
        )
        draft.t_ = (draft.t_ if earlier else 1.0) + outcome.n_iter * sample.n_rows
        draft.history_ = (
            continued(draft.history_, outcome.history) if earlier and streaming else outcome.history
        )
        if watch:
            watch.end(lambda: draft.__dict__)
        self.__dict__ = draft.__dict__
        return self

    def _report(self, watch: Watch, model: Callable[[], Model]) -> bool:
        """Show a draft's callbacks its latest epoch."""

        def attributes() -> dict[str, Any]:
            self._hold(model())
            return vars(self) | {"_live": None, "_trained_loss": self.loss}

        return watch.epoch(attributes)

    def _sample(
        self,
        backend: Backend,
        data: tuple[Any, Any, Any],
        suffix: str,
        learn: Callable[[Any], tuple[Array, int]],
        **checks: Any,
    ) -> tuple[Any, int]:
        """Return X, y and the weights as a checked sample, and the number of outputs, which `learn` tells."""
        X, y, weights = data
        if is_lazy(X):
            from sksg.estimators.lazy import lazy_sample

            return lazy_sample(self, data, suffix, checks.get("reset", False), lambda few: learn(few)[1])
        matrix = as_features(self, on_host(X) if backend is NUMPY else X, f"X{suffix}", **checks)
        targets, n_outputs = learn(y)
        return as_sample(backend.adopt(matrix), targets, weights, suffix), n_outputs

    def _train_live(self, draft: Self, method: Method, sample: Sample, form: Form, resuming: bool) -> Self:
        """The course of a call to a `scale_free` stream that needed the full checks."""
        settings = settings_of(draft, method, form.n_outputs)
        chunk, by_class = chunk_of(sample, settings), settings.class_weights
        weights = np.ones(len(sample.targets)) if sample.weights is None else sample.weights
        if not (weights if by_class is None else weights * by_class[sample.class_numbers]).any():
            if resuming:
                return self
            raise ValueError("sample_weight, times any class weights, must have a non-zero, finite sum.")

        live = draft._live if resuming else None
        if live and live.key == key_of(self) and not draft._was_assigned():
            live.stream.configure(settings)
        else:
            draft._settle()
            earlier, start = draft._progress if resuming else None, draft._start(form, resuming, always=True)
            stream = new_stream(sample.X, form.n_outputs, settings, start, earlier)
            sampler = (
                Sampler(earlier.seed, earlier.draws) if earlier else Sampler(first_seed(self.random_state))
            )
            past = (draft.t_, draft.history_) if earlier else (1.0, None)
            live = Live(stream, sampler, key_of(self), *past)
        attributes = {name: value for name, value in vars(draft).items() if name not in _BUILT_ON_DEMAND}
        attributes |= {"_live": live, "_progress": None, "_trained_loss": self.loss, "solver_": method.solver}
        attributes |= {"eta0_": settings.rate, "n_iter_": 1, "converged_": False, "optimality_": np.nan}
        live.learn(*chunk, self.shuffle)
        self.__dict__ = attributes
        live.trust(attributes)
        if self.verbose:
            print(f"{live.log[-1][1]:4d}: loss {live.log[-1][0]:.6g}, rows {live.t - 1:.0f}")
        return self

    def _was_assigned(self) -> bool:
        """Return whether `coef_` or `intercept_` no longer is the stream's own."""
        if "coef_" not in self.__dict__ and "intercept_" not in self.__dict__:
            return False
        pairs = zip(self._coefficients(), self._stream("coef_").stream.coefficients(), strict=True)
        return not all(np.array_equal(np.ravel(dense(held)), own.ravel()) for held, own in pairs)

    def _settle(self) -> None:
        """Turn a live stream's state into that of any other fit."""
        if self._live:
            self.__dict__.update({name: getattr(self, name) for name in _BUILT_ON_DEMAND})
            self._progress, self._live = progress_of(self._live), None

    def _learn_targets(self, y: Any, classes: Any, resuming: bool, streaming: bool) -> tuple[Array, int]:
        """Note what `y` says about the model's outputs. Return it encoded, and their number."""
        raise NotImplementedError

    def _encode(self, y: Any, name: str, n_outputs: int) -> Array:
        """Return `y` as `Sample.targets`."""
        raise NotImplementedError

    def _class_totals(self, sample: Sample, earlier: Progress | None) -> Array | None:
        return None

    def _class_weights(self, class_totals: Array | None) -> Array | None:
        return None

    def _weighted(self, sample: Any, class_totals: Array | None) -> Any:
        """Apply class weights. Rows of no weight are left out."""
        by_class = self._class_weights(class_totals)
        return sample if by_class is None else sample.changed(partial(Sample.reweighted, by_class=by_class))

    def _split(self, sample: Sample, seed: int) -> tuple[Sample, Sample]:
        """Set aside `validation_fraction` of the rows, by their numbers, so that X is not copied.

        A warm start has the same seed, so it never trains on the rows that it is judged by.
        """
        rows, seed = sample.rows, seed % 2**32
        strata = None if is_regressor(self) else sample.targets[rows, 0]
        try:
            parts = train_test_split(
                rows, test_size=self.validation_fraction, stratify=strata, random_state=seed
            )
        except ValueError as error:
            raise ValueError(
                f"early_stopping cannot set aside validation_fraction={self.validation_fraction} of the "
                f"rows; change it, or pass X_val and y_val. {error}"
            ) from error
        return replace(sample, members=np.sort(parts[0])), replace(sample, members=np.sort(parts[1]))

    def _form(self, method: Method, X: Any, matrix: Any, n_outputs: int, resuming: bool) -> Form:
        form: Form = LinearForm(n_outputs, matrix.shape[1])
        if method.hidden:
            # Narrow integers are held as float32, yet must give what float64 gives.
            single = matrix.dtype == np.float32 and getattr(getattr(X, "dtype", None), "kind", "f") == "f"
            shape = Architecture((matrix.shape[1], *method.hidden, n_outputs), ACTIVATIONS[self.activation])
            form = NetworkForm(shape, np.float32 if single else np.float64)
        if resuming and (self._is_network != bool(method.hidden) or self._activation != self.activation):
            raise ValueError(
                "hidden_layer_sizes or activation has changed, so the model cannot go on. Call fit without "
                "warm_start, or start from a clone."
            )
        return form

    def _start(
        self, form: Form, resuming: bool, initial: Model = (None, None), always: bool = False
    ) -> Model | None:
        """Return the starting model. None means the default or, unless `always`, where training left off."""
        held = [getattr(self, name, None) for name in form.attributes]
        if not resuming:
            held = [held[0] if self.warm_start or always else None, None]
        names = tuple(
            own if given is None else name
            for own, name, given in zip(
                form.attributes, ("coef_init", "intercept_init"), initial, strict=True
            )
        )
        start = [own if given is None else given for own, given in zip(held, initial, strict=True)]
        if start[0] is None and start[1] is None:
            return None
        model = form.checked((start[0], start[1]), (names[0], names[1]), self.fit_intercept)
        progress = self._progress if resuming and not always else None
        return (
            None if progress and same_model(model, form.to_user(progress.scaler, progress.model)) else model
        )

    def __getstate__(self) -> dict[str, Any]:
        return saving.to_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(saving.from_state(state))

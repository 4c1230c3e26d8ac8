"""The course of one call to `fit` or `partial_fit`. Its changes go to a draft, and count only on success."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor

from sksg.backends import NUMBA, Architecture, choose, in_memory, is_lazy, on_host
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.core.scaling import Scaler
from sksg.estimators.callbacks import CallbackReporter
from sksg.estimators.forms import Form, LinearForm, Model, NetworkForm, same_model, snapshot
from sksg.estimators.narrowing import NarrowForm
from sksg.estimators.parameters import Method, check_each, resolve
from sksg.estimators.plan import Plan, first_seed
from sksg.estimators.predict import BUILT_ON_DEMAND
from sksg.estimators.progress import Progress
from sksg.estimators.repacking import repacked
from sksg.estimators.splits import splits_of
from sksg.estimators.stream import Stream, settings_of
from sksg.estimators.strength import inherited_alpha, kept_alpha
from sksg.estimators.training import Trained, train, train_along_path
from sksg.fitting.history import continued, show
from sksg.formulas.activations import ACTIVATIONS
from sksg.formulas.losses import LOSSES
from sksg.inputs import labels
from sksg.inputs.arrays import as_dataset, as_features, as_targets


class Given(NamedTuple):
    """Data as the user gave it."""

    X: Any
    y: Any
    weights: Any


class Call:
    def __init__(
        self, estimator: Any, given: Given, streaming: bool, validation: Given | None = None
    ) -> None:
        check_each(estimator, estimator._losses)
        if given.y is None:
            raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
        self._estimator, self._given, self._streaming = estimator, given, streaming
        self._validation = validation
        self._resuming = estimator.__sklearn_is_fitted__() and (streaming or estimator.warm_start)
        self._backend, self._lazy = choose(estimator.backend, given.X), is_lazy(given.X)
        self._other_backend = (
            "Dask input" if self._lazy else "" if self._backend is NUMBA else "backend='cupy'"
        )
        self._scans_late = not (streaming or self._lazy)
        # Without callbacks, their tasks would take longer than a small epoch.
        self._callbacks = (
            CallbackReporter(estimator, given, validation)
            if not streaming and hasattr(estimator, "_skl_callbacks")
            else None
        )
        self._draft: Any = estimator._draft()

    def run(self, classes: Any = None, initial: Model = (None, None), groups: Any = None) -> None:
        draft, streaming, resuming = self._draft, self._streaming, self._resuming
        if streaming and resuming and LOSSES[draft._loss].log_link != LOSSES[draft.loss].log_link:
            raise ValueError(
                f"A model of loss={draft._loss!r} cannot go on with loss={draft.loss!r}, whose scores mean "
                "something else. Call fit, or start from a clone."
            )
        with self._backend.working_on(self._given.X):
            method, form, dataset = self._read(classes)
            self._check_cv(method, groups)
            if streaming and method.solver.online:
                with self._estimator._locks.table:
                    self._learn_online(method, form, dataset)
            elif prepared := self._prepare(method, form, dataset, initial, groups):
                plan, dataset, held_out, totals = prepared
                report = partial(self._callbacks.epoch, draft) if self._callbacks else None
                self._record_fit(plan, train(plan, dataset, held_out, report), totals, dataset.n_rows)

    def along_path(self, alphas: Array | int) -> tuple[Array, list[Model], Array, Any]:
        """Return the strengths, the model at each, the features' scales, and the uncommitted draft."""
        with self._backend.working_on(self._given.X):
            method, form, dataset = self._read(None)
            prepared = self._prepare(method, form, dataset, (None, None), None)
            assert prepared
            plan, repacked_rows, *_ = prepared
            alphas, models, scaler = train_along_path(plan, repacked_rows, alphas)
        scaler = plan.form.wide_scaler(scaler) if isinstance(plan.form, NarrowForm) else scaler
        return alphas, models, scaler.scales(dataset.X.shape[1]), self._draft

    def _read(self, classes: Any) -> tuple[Method, Form, Any]:
        draft, streaming, resuming = self._draft, self._streaming, self._resuming
        known = resuming and hasattr(draft, "n_features_in_")  # Coefficients may have been assigned.
        learn = partial(draft._learn_targets, classes=classes, resuming=resuming, streaming=streaming)
        checks = {"reset": not known, "min_rows": int(not (streaming and resuming))}
        dataset, n_outputs = self._dataset(self._given, "", learn, scan=not self._scans_late, **checks)
        if not (streaming or resuming or is_regressor(draft)):
            labels.refuse_identifiers(len(draft.classes_), dataset.X.shape[0])
        method = resolve(draft, streaming, dataset.X, n_outputs, self._other_backend)
        return method, self._form(method, dataset.X, n_outputs), dataset

    def _check_cv(self, method: Method, groups: Any) -> None:
        draft = self._draft
        if draft.cv is None:
            if groups is not None:
                raise ValueError("groups is for a cv that splits by group. Set cv=GroupKFold(), for example.")
        elif self._streaming:
            if not hasattr(draft, "path_"):  # Otherwise the stream goes on from the strength that cv chose.
                raise ValueError("partial_fit cannot cross-validate. Set cv=None, or call fit first.")
        elif not method.searches_alpha(draft):
            raise ValueError(
                "cv chooses alpha, which this fit does not search for. That takes alpha='auto', a penalty, "
                "standardize=True, a tol, and a linear model fitted by 'newton' or 'sdca'. solver='auto' "
                "picks another for early_stopping, eta0, learning_rate, batch_size or average. Or set "
                "cv=None."
            )
        elif self._lazy:
            raise ValueError("cv cannot split Dask input. Set cv=None, which estimates the held-out loss.")

    def _prepare(
        self, method: Method, form: Form, dataset: Any, initial: Model, groups: Any
    ) -> tuple[Plan, Any, Any, Array | None] | None:
        """Return the plan, its rows, the held-out ones and the class totals; or None without weight."""
        draft, streaming = self._draft, self._streaming
        draft._close_stream()
        earlier = draft._progress if self._resuming else None
        totals = draft._class_totals(dataset, earlier if streaming else None)
        dataset, held_out = self._weighted(dataset, totals), None
        if validation := self._validation:
            encode = partial(draft._encode, name="y_val", n_outputs=form.n_outputs)
            held_out = self._dataset(validation, "_val", lambda y: (encode(y), form.n_outputs))[0]
            self._has_weight((held_out := self._weighted(held_out, totals)).weight, "sample_weight_val")
        if not self._has_weight(dataset.weight, "sample_weight"):
            return None
        seed = earlier.seed if earlier else first_seed(draft.random_state)
        if draft.early_stopping and not (streaming or held_out):
            dataset, held_out = dataset.split(draft.validation_fraction, seed, not is_regressor(draft))

        searches = draft.cv is not None and not (streaming or kept_alpha(earlier, method, draft.cv))
        plan = Plan(
            parameters=draft,
            backend=self._backend,
            method=method,
            form=form,
            regression=is_regressor(draft),
            streaming=streaming,
            earlier=earlier,
            start=self._start(form, initial),
            earlier_objective=draft.history_["objective"][-1:].sum() if earlier else np.inf,
            seed=seed,
            is_finite=not self._scans_late,
            n_jobs=1 if self._lazy else draft.n_jobs,
            splits=splits_of(draft.cv, dataset, not is_regressor(draft), on_host(groups)) if searches else (),
        )
        if not self._other_backend:
            plan, dataset, held_out = repacked(plan, dataset, held_out)
        return plan, dataset, held_out, totals

    def _record_fit(self, plan: Plan, trained: Trained, class_totals: Array | None, n_rows: int) -> None:
        draft, streaming, (progress, outcome, eta0, path) = self._draft, self._streaming, trained
        form, method, earlier = plan.form, plan.method, plan.earlier
        draft._hold(model := form.to_user(progress.scaler, progress.model))
        progress = form.widen(progress) if isinstance(form, NarrowForm) else progress
        mark = snapshot(model) if streaming else None
        draft._progress = replace(progress, class_totals=class_totals, snapshot=mark)
        if path:
            draft.path_ = path
        elif not (streaming or kept_alpha(earlier, method, draft.cv)):
            draft.__dict__.pop("path_", None)
        draft.t_ = (draft.t_ if earlier else 1.0) + outcome.n_iter * n_rows
        draft.history_ = (
            continued(draft.history_, outcome.history) if earlier and streaming else outcome.history
        )
        self._commit(method, eta0, outcome.n_iter, outcome.converged, outcome.optimality)

    def _learn_online(self, method: Method, form: Form, dataset: Dataset) -> None:
        """Give an online solver a chunk that needed the full checks."""
        draft = self._draft
        settings = settings_of(draft, method, dataset.X.dtype)
        if not self._has_weight(dataset.reweighted(settings.class_weights).weight, "sample_weight"):
            return
        stream = draft._stream if self._resuming else None
        if stream and stream.key == Stream.key_of(draft) and not draft._was_assigned():
            stream.learner.configure(settings)
        else:
            draft._close_stream()
            earlier = draft._progress if self._resuming else None
            past = earlier or Progress(scaler=Scaler(), x=np.empty(0), seed=first_seed(draft.random_state))
            stream = Stream.start(
                draft, dataset.X, form.n_outputs, settings, self._start(form, always=True), past
            )
            if method.alpha is None and (alpha := inherited_alpha(earlier, method)):
                stream.learner.set_alpha(alpha)
            if earlier:
                stream.t, stream.earlier = draft.t_, draft.history_
        for name in BUILT_ON_DEMAND:
            draft.__dict__.pop(name, None)
        draft._stream, draft._progress = stream, None
        stream.learn_checked(dataset, settings.labels, draft.shuffle)
        self._commit(method, settings.rate, n_iter=1, converged=False, optimality=np.nan)
        stream.note_checked(vars(draft))
        if draft.verbose:
            loss, calls, seconds = stream.log[-1]
            show(calls, {"objective": loss, "seconds": seconds, "rows": stream.t - 1})

    def _commit(self, method: Method, eta0: float, n_iter: int, converged: bool, optimality: float) -> None:
        """Make the draft the estimator. This is the only step that others can see."""
        draft = self._draft
        draft.solver_, draft.eta0_, draft._trained_loss = method.solver, eta0, draft.loss
        draft.n_iter_, draft.converged_, draft.optimality_ = n_iter, converged, optimality
        if self._callbacks:
            self._callbacks.end(draft)
        self._estimator._publish(draft.__dict__)

    def _dataset(
        self, given: Given, suffix: str, learn: Callable[[Any], tuple[Array, int]], **checks: Any
    ) -> tuple[Any, int]:
        """Return a checked sample, and the number of outputs, which `learn` tells."""
        X, backend = given.X, self._backend
        if is_lazy(X):
            if backend is not NUMBA:
                raise ValueError("backend='cupy' cannot take Dask input. Set backend='numpy'.")
            from sksg.inputs.blocks import block_dataset

            return block_dataset(
                self._draft, given, suffix, checks.get("reset", False), lambda y: learn(y)[1]
            )
        X, y, weights = in_memory(X=X, y=given.y, sample_weight=given.weights)
        matrix = as_features(self._draft, on_host(X) if backend is NUMBA else X, f"X{suffix}", **checks)
        matrix, n_outputs = backend.adopt(matrix), 0

        def encode(values: Any) -> Array:
            nonlocal n_outputs
            targets, n_outputs = learn(values)
            return targets

        targets = as_targets(matrix, y, encode, not is_regressor(self._draft))
        return as_dataset(matrix, targets, weights, suffix), n_outputs

    def _weighted(self, dataset: Any, class_totals: Array | None) -> Any:
        by_class = self._draft._class_weights(class_totals)
        return (
            dataset if by_class is None else dataset.changed(partial(Dataset.reweighted, by_class=by_class))
        )

    def _has_weight(self, weight: float, name: str) -> bool:
        """Only a stream that is under way may be given none."""
        if not (0 < weight < np.inf or (weight == 0 and self._streaming and self._resuming)):
            raise ValueError(f"{name}, times any class weights, must have a non-zero, finite sum.")
        return weight > 0

    def _form(self, method: Method, matrix: Any, n_outputs: int) -> Form:
        draft = self._draft
        held = tuple(map(np.size, draft.intercepts_[:-1])) if self._resuming and draft._is_network else ()
        if self._resuming and (held != method.hidden or self._estimator._activation != draft.activation):
            raise ValueError(
                "hidden_layer_sizes or activation has changed, so the model cannot go on. Call fit without "
                "warm_start, or start from a clone."
            )
        if not method.hidden:
            return LinearForm(n_outputs, matrix.shape[1])
        # Narrow integers are held as float32, yet must give what float64 gives.
        single = (
            matrix.dtype == np.float32 and getattr(getattr(self._given.X, "dtype", None), "kind", "f") == "f"
        )
        shape = Architecture((matrix.shape[1], *method.hidden, n_outputs), ACTIVATIONS[draft.activation])
        return NetworkForm(shape, np.float32 if single else np.float64)

    def _start(self, form: Form, initial: Model = (None, None), always: bool = False) -> Model | None:
        """Return the starting model. None means the default or, unless `always`, where training left off."""
        draft = self._draft
        held = [getattr(draft, name, None) for name in form.attributes] if self._resuming else [None, None]
        if not self._resuming and (draft.warm_start or always):
            held[0] = getattr(draft, form.attributes[0], None)
        start = tuple(own if given is None else given for own, given in zip(held, initial, strict=True))
        if start[0] is None and start[1] is None:
            return None
        progress = draft._progress if self._resuming and not always else None
        untouched = progress and progress.snapshot and progress.snapshot == snapshot((start[0], start[1]))
        if untouched and (draft.fit_intercept or not np.any(start[1])):
            return None
        if self._resuming and not draft._is_network and initial[0] is None:
            draft._linear_model()  # `coef_init` may have any shape of the right size, but `coef_` may not.
        names = [
            own if given is None and self._resuming else name
            for own, name, given in zip(
                form.attributes, ("coef_init", "intercept_init"), initial, strict=True
            )
        ]
        model = form.checked((start[0], start[1]), (names[0], names[1]), draft.fit_intercept)
        return (
            None if progress and same_model(model, form.to_user(progress.scaler, progress.model)) else model
        )

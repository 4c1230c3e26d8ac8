"""Fit, search and stream on raw data that ships with scikit-learn."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from sksg import SGClassifier, SGRegressor

# No scaler, no learning rate and no search over alpha.
X, y = load_diabetes(return_X_y=True, scaled=False)
model = SGRegressor().fit(X, y)
print(f"diabetes:      R2 {model.score(X, y):.3f}, alpha {model.alpha_:.2g}, converged: {model.converged_}")

# A search over step sizes, in a pipeline.
X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
pipeline = make_pipeline(SimpleImputer(), SGClassifier(max_iter=20, tol=None, random_state=0))
search = GridSearchCV(pipeline, {"sgclassifier__eta0": [0.001, 0.01, 0.1]}, scoring="neg_log_loss").fit(X, y)
best = search.best_estimator_
print(f"breast cancer: test accuracy {best.score(X_test, y_test):.3f} at eta0={best[-1].eta0_}")

# One pass over a stream.
X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = SGClassifier(random_state=0)
for rows in np.array_split(np.arange(len(X)), 20):
    model.partial_fit(X[rows], y[rows], classes=range(10))
print(f"digits:        test accuracy {model.score(X_test, y_test):.3f} after one pass in 20 chunks")

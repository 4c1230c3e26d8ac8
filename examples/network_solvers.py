"""Every general solver, untuned, on one network: 64-64-10 on the digits that ship with scikit-learn.

python -m examples.network_solvers
"""

from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sksg import SGClassifier, plot_history, solvers

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
PASSES, models = 100, {}
print(f"{'':8}{'objective':>10}{'test accuracy':>15}")
for name in solvers.available():
    if solvers.registry.BY_NAME[name].takes_networks:
        epochs = PASSES // {"svrg": 5, "sarah": 2}.get(name, 1)
        model = SGClassifier(hidden_layer_sizes=(64,), solver=name, max_iter=epochs, tol=None, random_state=0)
        models[name] = model.set_params(exact_history=True).fit(X, y)
        print(f"{name:8}{model.history_['objective'][-1]:10.4f}{model.score(X_test, y_test):15.3f}")

ax = pyplot.subplots(figsize=(8, 5), layout="constrained")[1]
ax.set_prop_cycle(color=pyplot.colormaps["tab20"].colors)
plot_history(models, ax=ax).set(title="A 64-64-10 network on digits", xlim=(0, PASSES), yscale="log")
ax.legend(ncols=3)
ax.figure.savefig("network_solvers.png", dpi=120)

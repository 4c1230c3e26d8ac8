"""Logistic regression in PyTorch and cuML, on CuPy arrays, for `gpu.py`."""

from importlib import import_module
from importlib.util import find_spec

HAS_TORCH = bool(find_spec("torch")) and import_module("torch").cuda.is_available()
HAS_CUML = bool(find_spec("cuml"))


def torch_objective(X, y, alpha):
    """Return the parameters, and the objective as a function of the rows, or of None for all."""
    import torch

    X, y = torch.as_tensor(X, device="cuda"), torch.as_tensor(y, device="cuda").float()
    w, b = (torch.zeros(size, device="cuda", requires_grad=True) for size in (X.shape[1], 1))

    def objective(rows):
        batch, labels = (X, y) if rows is None else (X.index_select(0, rows), y.index_select(0, rows))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(torch.addmv(b, batch, w), labels)
        return loss + alpha / 2 * w.dot(w) if alpha else loss

    return [w, b], objective


def torch_epoch(X, y, alpha, solver, size, captured):
    """Return the function that runs an epoch. A `captured` step is replayed as a CUDA graph."""
    import torch

    (w, b), objective = torch_objective(X, y, 0)
    groups = [{"params": [w], "weight_decay": alpha}, {"params": [b]}]
    kind, more = (torch.optim.SGD, {}) if solver == "sgd" else (torch.optim.Adam, {"capturable": captured})
    optimiser = kind(groups, lr=1e-3, fused=True, **more)

    def step(rows):
        optimiser.zero_grad()
        objective(rows).backward()
        optimiser.step()

    if captured:
        held, graph, side = torch.arange(size, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):  # A capture must be warmed up off the default stream.
            step(held)
        with torch.cuda.graph(graph):
            step(held)

    def epoch():
        for rows in torch.randperm(len(y), device="cuda").split(size):
            if captured:
                held.copy_(rows)
                graph.replay()
            else:
                step(rows)

    return epoch


def torch_lbfgs(X, y, alpha, iterations):
    import torch

    parameters, objective = torch_objective(X, y, alpha)
    optimiser = torch.optim.LBFGS(
        parameters, max_iter=iterations, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def closure():
        optimiser.zero_grad()
        (value := objective(None)).backward()
        return value

    optimiser.step(closure)
    return [part.detach() for part in parameters]


def cuml_lbfgs(X, y, alpha, iterations):
    from cuml.linear_model import LogisticRegression

    model = LogisticRegression(C=1 / (alpha * len(y)), tol=1e-12, max_iter=iterations, output_type="cupy")
    return model.fit(X, y).coef_, model.intercept_

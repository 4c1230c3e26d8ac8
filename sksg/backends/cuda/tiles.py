"""Device functions between a tile of rows and a linear model.

A block scores its tile, a warp per row, and later adds the rows to the gradient while they are still in
the cache. So a pass reads X once. Entries are read less `origin`, if there is one, to the given `power`.
"""

from cupyx import jit

from sksg.backends.cuda.bridge import MAX_BLOCKS
from sksg.backends.cuda.lanes import first_item, item_stride, thread, threads, warp_sum
from sksg.core.problem import Array

REPLICAS = 8  # Copies of a dense gradient, so that fewer blocks wait to add to the same numbers.


def tile_size(n_rows: int, row_size: float) -> int:
    """Return the rows of a tile: enough tiles to fill the device, each small enough for the cache."""
    return max(8, min(n_rows // MAX_BLOCKS, int(16384 / row_size), 256))


def entry(value: float, origin: Array, j: int, power: int) -> float:
    offset = value - (origin[j] if origin.size > 0 else 0.0)
    return offset if power == 1 else (offset * offset if power == 2 else 1.0)


def score_tile(
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
    power: int,
    order: Array,
    first: int,
    count: int,
    weights: Array,
    intercepts: Array,
    scores: Array,
    line: int,
) -> None:
    """Set `count` lines of `scores`, from `line`, for the rows from place `first` in `order`."""
    outputs, lane = int(scores.shape[1]), thread() % 32
    width = int(weights.size) // outputs - 1
    for r in range(thread() // 32, count, threads() // 32):
        i = int(order[first + r])
        for k in range(outputs):
            total = 0.0
            if starts.size > 0:
                for p in range(starts[i] + lane, starts[i + 1], 32):
                    j = int(columns[p])
                    total += entry(values[p], origin, j, power) * weights[j * outputs + k]
            else:
                for j in range(lane, width, 32):
                    total += entry(values[i * width + j], origin, j, power) * weights[k * width + j]
            total = warp_sum(total)
            if lane == 0:
                scores[line + r, k] = total + intercepts[k]


def add_tile(
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
    power: int,
    order: Array,
    first: int,
    count: int,
    slopes: Array,
    line: int,
    sums: Array,
) -> None:
    """Add the rows, times their lines of `slopes`, to `sums`. Its intercepts take the slopes' sums."""
    outputs = int(slopes.shape[1])
    width = int(sums.size) // outputs - 1
    for k in range(thread(), outputs, threads()):
        total = 0.0
        for r in range(count):
            total += slopes[line + r, k]
        jit.atomic_add(sums, width * outputs + k, total)
    if starts.size > 0:
        for r in range(thread() // 32, count, threads() // 32):
            i = int(order[first + r])
            for p in range(starts[i] + thread() % 32, starts[i + 1], 32):
                j = int(columns[p])
                for k in range(outputs):
                    jit.atomic_add(
                        sums, j * outputs + k, entry(values[p], origin, j, power) * slopes[line + r, k]
                    )
    else:
        for place in range(thread(), width * outputs, threads()):
            j, k, total = place % width, place // width, 0.0
            for r in range(count):
                total += (
                    entry(values[int(order[first + r]) * width + j], origin, j, power) * slopes[line + r, k]
                )
            jit.atomic_add(sums, place, total)


def gather(
    values: Array, columns: Array, starts: Array, origin: Array, factor: Array, order: Array, out: Array
) -> None:
    """The kernel that writes the stored entries of the rows in `order` to lines of `out`, a warp per row."""
    width, lane = int(factor.size), first_item() % 32
    for r in range(first_item() // 32, order.size, item_stride() // 32):
        i = int(order[r])
        begin = int(starts[i]) if starts.size > 0 else i * width
        end = int(starts[i + 1]) if starts.size > 0 else begin + width
        for p in range(begin + lane, end, 32):
            j = int(columns[p]) if starts.size > 0 else p - begin
            out[r, j] = entry(values[p], origin, j, 1) * factor[j]

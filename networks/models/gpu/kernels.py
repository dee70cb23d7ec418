"""Triton kernels over maps with channels last. A program takes some of one image's channels and pixels.

An operand is a tuple, and `kinds` has a letter for each: m for a map, n for a `Normed`, g for a gain, and f
for a float. Sums over pixels are left as images × parts × rows × channels, so that their order is fixed.
"""

import triton
import triton.language as tl

TILE = tl.constexpr(1024)  # Values that a program takes at a time.
kernel = triton.jit(do_not_specialize=["pixels"])


@kernel
def add_up(
    maps: tl.tensor, sums: tl.tensor, pixels: tl.tensor, channels: tl.tensor, width: tl.constexpr
) -> None:
    """The maps and their squares. In doubles, no variance cancels."""
    plain, squares = (
        tl.zeros((TILE // width, width), tl.float64),
        tl.zeros((TILE // width, width), tl.float64),
    )
    for tile in tl.range(tl.program_id(1), tl.cdiv(pixels, TILE // width), tl.num_programs(1), num_stages=3):
        at, inside = _tile(tile, pixels, channels, width)
        values = _load(maps + at, inside).to(tl.float64)
        plain, squares = plain + values, squares + values * values
    _store_sums(sums, (plain, squares), channels, width)


@kernel
def evaluate(
    value: tl.constexpr,
    kinds: tl.constexpr,
    operands: tl.tuple,
    result: tl.tensor,
    pixels: tl.tensor,
    channels: tl.tensor,
    width: tl.constexpr,
) -> None:
    prepared = _prepare(kinds, operands, pixels, channels, width)
    for tile in tl.range(tl.program_id(1), tl.cdiv(pixels, TILE // width), tl.num_programs(1), num_stages=3):
        at, inside = _tile(tile, pixels, channels, width)
        arguments, _scores = _read(kinds, prepared, at, inside)
        tl.store(result + at, value(arguments), inside)


@kernel
def add_up_gradients(
    slopes: tl.constexpr,
    kinds: tl.constexpr,
    operands: tl.tuple,
    above: tl.tensor,
    sums: tl.tensor,
    pixels: tl.tensor,
    channels: tl.tensor,
    width: tl.constexpr,
) -> None:
    """Two rows an operand: the gradient by a gain or a norm's bias, and that by a norm's weight."""
    prepared = _prepare(kinds, operands, pixels, channels, width)
    totals: tl.tuple = ()
    for _row in tl.static_range(2 * len(operands)):
        totals += (tl.zeros((TILE // width, width), tl.float32),)
    for tile in tl.range(tl.program_id(1), tl.cdiv(pixels, TILE // width), tl.num_programs(1), num_stages=3):
        at, inside = _tile(tile, pixels, channels, width)
        arguments, scores = _read(kinds, prepared, at, inside)
        found, gradient = slopes(arguments), _load(above + at, inside)
        added: tl.tuple = ()
        for i in tl.static_range(len(operands)):
            own = gradient * found[i]
            added += (
                totals[2 * i] + own if kinds[i] == "n" or kinds[i] == "g" else totals[2 * i],
                totals[2 * i + 1] + own * scores[i] if kinds[i] == "n" else totals[2 * i + 1],
            )
        totals = added
    _store_sums(sums, totals, channels, width)


@kernel
def differentiate(
    slopes: tl.constexpr,
    kinds: tl.constexpr,
    operands: tl.tuple,
    above: tl.tensor,
    sums: tl.tensor,
    targets: tl.tuple,
    pixels: tl.tensor,
    channels: tl.tensor,
    width: tl.constexpr,
) -> None:
    """The gradient by each map. Through a norm, it is that of Ioffe & Szegedy 2015, section 3."""
    prepared = _prepare(kinds, operands, pixels, channels, width)
    means = _means(sums, 2 * len(operands), pixels, channels, width)
    for tile in tl.range(tl.program_id(1), tl.cdiv(pixels, TILE // width), tl.num_programs(1), num_stages=3):
        at, inside = _tile(tile, pixels, channels, width)
        arguments, scores = _read(kinds, prepared, at, inside)
        found, gradient = slopes(arguments), _load(above + at, inside)
        for i in tl.static_range(len(operands)):
            own = gradient * found[i]
            if kinds[i] == "n":
                own = (own - means[2 * i] - scores[i] * means[2 * i + 1]) * prepared[i][1] * prepared[i][4]
            if kinds[i] == "n" or kinds[i] == "m":
                tl.store(targets[i] + at, own, inside)


@triton.jit
def _own_channels(width: tl.constexpr) -> tl.tensor:
    return tl.program_id(2) * width + tl.arange(0, width)[None, :]


@triton.jit
def _tile(tile: tl.tensor, pixels: tl.tensor, channels: tl.tensor, width: tl.constexpr) -> tl.tuple:
    """Where its values are, and which of them are inside the maps."""
    pixel, channel = tile * (TILE // width) + tl.arange(0, TILE // width)[:, None], _own_channels(width)
    return (tl.program_id(0) * pixels + pixel) * channels + channel, (pixel < pixels) & (channel < channels)


@triton.jit
def _load(pointers: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return tl.load(pointers, inside, 0.0).to(tl.float32)


@triton.jit
def _store_sums(sums: tl.tensor, totals: tl.tuple, channels: tl.tensor, width: tl.constexpr) -> None:
    first, channel = (
        (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)) * len(totals),
        _own_channels(width),
    )
    for row in tl.static_range(len(totals)):
        total = tl.sum(totals[row], 0, keep_dims=True)
        tl.store(sums + (first + row) * channels + channel, total, channel < channels)


@triton.jit
def _means(
    sums: tl.tensor, rows: tl.constexpr, pixels: tl.tensor, channels: tl.tensor, width: tl.constexpr
) -> tl.tuple:
    """From sums whose parts have been added together."""
    channel = _own_channels(width)
    means: tl.tuple = ()
    for row in tl.static_range(rows):
        total = tl.load(sums + (tl.program_id(0) * rows + row) * channels + channel, channel < channels, 0.0)
        means += (total * (1.0 / pixels.to(total.dtype)),)
    return means


@triton.jit
def _prepare(
    kinds: tl.constexpr, operands: tl.tuple, pixels: tl.tensor, channels: tl.tensor, width: tl.constexpr
) -> tl.tuple:
    """Load what is the same at every pixel. A norm becomes maps, weight, bias, mean and 1/deviation."""
    channel = _own_channels(width)
    prepared: tl.tuple = ()
    for i in tl.static_range(len(operands)):
        if kinds[i] == "n":
            maps, weight, bias, eps, sums = operands[i]
            mean, square = _means(sums, 2, pixels, channels, width)
            inverse = tl.rsqrt(tl.abs(square - mean * mean).to(tl.float32) + eps)
            scale, shift = (
                _load(weight + channel, channel < channels),
                _load(bias + channel, channel < channels),
            )
            prepared += ((maps, scale, shift, mean.to(tl.float32), inverse),)
        elif kinds[i] == "g":
            prepared += ((_load(operands[i][0] + channel, channel < channels),),)
        else:
            prepared += (operands[i],)
    return prepared


@triton.jit
def _read(kinds: tl.constexpr, prepared: tl.tuple, at: tl.tensor, inside: tl.tensor) -> tl.tuple:
    """The equation's arguments, and the same with each norm's standard score in place of its output."""
    arguments: tl.tuple = ()
    scores: tl.tuple = ()
    for i in tl.static_range(len(prepared)):
        score = _load(prepared[i][0] + at, inside) if kinds[i] == "n" or kinds[i] == "m" else prepared[i][0]
        if kinds[i] == "n":
            score = (score - prepared[i][3]) * prepared[i][4]
        arguments += (score * prepared[i][1] + prepared[i][2] if kinds[i] == "n" else score,)
        scores += (score,)
    return arguments, scores

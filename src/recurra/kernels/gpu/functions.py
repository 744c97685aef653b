"""Triton functions that printed kernels call. They avoid libdevice, which Triton's interpreter lacks."""

import triton
import triton.language as tl


@triton.jit
def sigmoid(x: tl.tensor) -> tl.tensor:
    return 1.0 / (1.0 + tl.exp(-x))


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    """Near zero the exponential form loses its digits, so a series takes over."""
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835))))
    return tl.where(square < 0.0625, series, 1.0 - 2.0 / (tl.exp(x + x) + 1.0))


@triton.jit
def expm1(x: tl.tensor) -> tl.tensor:
    series = x + x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040))))))
    return tl.where(tl.abs(x) < 0.25, series, tl.exp(x) - 1.0)


@triton.jit
def log1p(x: tl.tensor) -> tl.tensor:
    total = x + 1.0
    corrected = tl.log(total) * (x / (total - 1.0))  # the ratio undoes the rounding of 1 + x
    return tl.where(total == 1.0, x, tl.where(x > 1e8, tl.log(x), corrected))


@triton.jit
def row_maximum(x: tl.tensor) -> tl.tensor:
    """NaN if the row holds one, as in torch."""
    return tl.max(x, -1, keep_dims=True) + tl.sum(tl.where(x != x, x, 0.0), -1, keep_dims=True)


@triton.jit
def rounded(x: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """Tensor cores cut a float32 down to TF32, which would shrink the state a little at every step."""
    if PRECISION == "tf32":
        x = tl.inline_asm_elementwise("cvt.rna.tf32.f32 $0, $1;", "=r,r", [x], tl.float32, is_pure=True, pack=1)
    return x


@triton.jit
def length_of(sequence: tl.tensor, batch: tl.tensor, steps: tl.tensor, lengths: tl.tensor) -> tl.tensor:
    """0 past the batch's end. Lengths that change between replays of a CUDA graph are unchecked, hence the bound."""
    if lengths is None:
        length = tl.where(sequence < batch, steps, 0)
    else:
        length = tl.minimum(tl.load(lengths + sequence, mask=sequence < batch, other=0).to(tl.int32), steps)
    return length


@triton.jit
def steps_needed(batch: tl.tensor, steps: tl.tensor, lengths: tl.tensor) -> tl.tensor:
    """The longest length, or one more so as to be odd or even with `steps`: that says where the state ends up."""
    longest, first = 0, 0
    while first < batch:
        longest = tl.maximum(longest, tl.max(length_of(first + tl.arange(0, 256), batch, steps, lengths)))
        first += 256
    return longest + (steps - longest) % 2


@triton.jit
def locate(
    time: tl.tensor,
    reverse: tl.tensor,
    sequence: tl.tensor,
    length: tl.tensor,
    step_rows: tl.tensor,
    sequence_rows: tl.tensor,
    starts: tl.tensor,
    resets: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A step's row in the tables, whether the sequence has that step, and whether its state is zeroed before it."""
    # `where` makes a true bool: in the interpreter, a scalar comparison turns into integers when it is broadcast.
    live = tl.where((time >= 0) & (time < length), True, False)
    # A reset marks a boundary before its step, which a reversed scan crosses after that step.
    has_mark = live & (time + reverse < length)
    if starts is None:
        row = time * step_rows + sequence * sequence_rows
        marked_row = row + reverse * step_rows
    else:
        row = tl.load(starts + time + 0 * sequence, mask=live, other=0) + sequence
        marked_row = tl.load(starts + time + reverse + 0 * sequence, mask=has_mark, other=0) + sequence
    if resets is None:
        cut = live & ~live
    else:
        cut = tl.where(tl.load(resets + marked_row, mask=has_mark, other=0) != 0, True, False)
    return row, live, cut

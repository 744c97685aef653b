"""The forward and backward scans of a step program."""

from collections.abc import Sequence
from itertools import chain

from recurra.cells.graph import Node, Row, ancestors, columns_of, runs_of, width_of
from recurra.cells.program import StepProgram
from recurra.kernels.cpu.scheduler import Scheduler
from recurra.kernels.cpu.stages import Arena, Matmul, Move, Outer, Phase, Place, Port, Schedule, Stage, Sweep
from recurra.kernels.tape import nodes_to_save


def schedule(program: StepProgram, alignment: int) -> tuple[Schedule, Schedule | None]:
    """The forward scan and, for a program with gradients, the backward one. `alignment` counts floats."""
    forward = Scheduler(alignment)
    tape = {node: forward.allocate(Arena.TAPE, node.width) for node in nodes_to_save(program)}
    if not program.state_grads:
        return _forward(program, forward, tape), None
    backward = Scheduler(alignment)
    backward.widths[Arena.TAPE] = forward.widths[Arena.TAPE]
    return _forward(program, forward, tape), _backward(program, backward, tape)


def _provide_inputs(scheduler: Scheduler, nodes: list[Node], places: dict[str, Place]) -> set[str]:
    used = set()
    for node in nodes:
        if node.op == "input" and (name := node.detail[0]) in places:
            scheduler.provide(node, places[name].shifted(node.detail[1]))
            used.add(name)
    return used


def _forward(program: StepProgram, scheduler: Scheduler, tape: dict[Node, Place]) -> Schedule:
    roots = program.forward_roots + list(tape)
    x = scheduler.allocate(Arena.BLOCK, program.input_width)
    states = [scheduler.allocate(Arena.STEP, width) for width in program.state_widths]
    _provide_inputs(scheduler, ancestors(roots), {"x": x} | {f"state{i}": place for i, place in enumerate(states)})
    scheduler.plan(roots)
    new_states = _store_new_states(scheduler, program.new_state)
    outputs_state = program.output == program.new_state[0]
    output = states[0] if outputs_state else scheduler.store(program.output, Arena.STEP, copy=True)

    stages = scheduler.finish(tape)
    _carry(stages, program.new_state, new_states, states, program.state_widths)
    stages[Phase.BEFORE].insert(0, Move("read", Port.INPUT, x, program.input_width))
    stages[Phase.STEP][:0] = _resets(states, program.new_state)
    stages[Phase.STEP].append(Move("write", Port.OUTPUT, output, width_of(program.output)))
    stages[Phase.END].append(Move("pad", Port.OUTPUT, output, width_of(program.output)))
    return Schedule(stages, tuple(scheduler.widths), is_backward=False)


def _backward(program: StepProgram, scheduler: Scheduler, tape: dict[Node, Place]) -> Schedule:
    roots = program.gradient_roots
    widths = [width_of(row) for row in program.state_grads]
    x = scheduler.allocate(Arena.BLOCK, program.input_width)
    output_grad = scheduler.allocate(Arena.STEP, width_of(program.output))
    grads = [scheduler.allocate(Arena.STEP, width) for width in widths]
    inputs = {"x": x, "output_grad": output_grad} | {f"state_grad{i}": place for i, place in enumerate(grads)}
    used = _provide_inputs(scheduler, ancestors(roots, tape), inputs)
    for node, place in tape.items():
        scheduler.provide(node, place)
    scheduler.plan(chain(*program.state_grads), deferrable=roots)
    new_grads = _store_new_states(scheduler, program.state_grads)
    after: list[Stage] = [
        Outer(
            left=scheduler.store(left, Arena.BLOCK),
            height=width_of(left),
            right=scheduler.store(right, Arena.BLOCK),
            width=width_of(right),
            batch_sum=index,
            offset=top * width_of(total.right) + column,
            stride=width_of(total.right),
        )
        for index, total in enumerate(program.batch_sums)
        for top, left in runs_of(total.left)
        for column, right in runs_of(total.right)
    ]
    end: list[Stage] = []
    if program.input_grad:
        input_grad = scheduler.store(program.input_grad, Arena.BLOCK)
        after.insert(0, Move("write", Port.INPUT_GRAD, input_grad, program.input_width))
        end.append(Move("pad", Port.INPUT_GRAD, input_grad, program.input_width))

    stages = scheduler.finish({})
    _carry(stages, program.state_grads, new_grads, grads, widths)
    if "x" in used:
        stages[Phase.BEFORE].insert(0, Move("read", Port.INPUT, x, program.input_width))
    stages[Phase.STEP].insert(0, Move("read", Port.OUTPUT, output_grad, width_of(program.output)))
    stages[Phase.STEP] += _resets(grads, program.state_grads)
    stages[Phase.AFTER] += after
    stages[Phase.END] += end
    return Schedule(stages, tuple(scheduler.widths), is_backward=True)


def _store_new_states(scheduler: Scheduler, rows: Sequence[Row]) -> list[Place]:
    # An old state that is handed on as it is must be copied, or a swap of two states would lose one.
    return [scheduler.store(row, Arena.STEP, copy=any(node.op == "input" for node in row)) for row in rows]


def _resets(places: Sequence[Place], rows: Sequence[Row]) -> list[Stage]:
    return [Move("reset", Port.RESETS, place, width_of(row)) for place, row in zip(places, rows, strict=False)]


def _carry(
    stages: dict[Phase, list[Stage]], rows: Sequence[Row], new: list[Place], old: list[Place], widths: Sequence[int]
) -> None:
    """Read the state at the start, hand it from step to step, and write it at the end."""
    for index, (place, width) in enumerate(zip(old, widths, strict=True)):
        stages[Phase.START].append(Move("read", Port.STATES + index, place, width))
    copies: dict[int, Sweep] = {}
    for index, (row, source, target) in enumerate(zip(rows, new, old, strict=False)):
        stages[Phase.END].append(Move("write", Port.STATES + len(old) + index, target, width_of(row)))
        for column, node in columns_of(row):
            if not _update_in_place(stages[Phase.STEP], node, source.shifted(column), target.shifted(column)):
                copy = copies.setdefault(node.width, Sweep(node.width))
                copy.loads[node] = source.shifted(column)
                copy.stores.append((node, target.shifted(column)))
    stages[Phase.STEP] += copies.values()


def _update_in_place(step: list[Stage], node: Node, source: Place, target: Place) -> bool:
    """Have the sweep that makes a new state overwrite the old one, if nothing would then read the wrong value."""

    def overlaps(place: Place, width: int) -> bool:
        return place.arena == target.arena and -width < place.column - target.column < node.width

    for stage in reversed(step):
        if isinstance(stage, Matmul) and overlaps(stage.operand, stage.depth):
            return False
        if isinstance(stage, Sweep):
            reads = {(place, read.width) for read, place in stage.loads.items() if overlaps(place, read.width)}
            if (node, source) in stage.stores and reads <= {(target, node.width)}:
                stage.stores.append((node, target))
                return True
            if reads:
                return False
    return False

"""Cuts each recurrent product into pieces that do not overlap.

Layer norm reads all gates as one node and the rest of the cell reads them one at a time. Values in registers cannot be
sliced, so a kernel would otherwise multiply by the same weights twice.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from recurra.cells.graph import Graph, Node, Row, ancestors
from recurra.cells.program import StepProgram


def refined(program: StepProgram) -> StepProgram:
    nodes = ancestors(program.forward_roots + program.gradient_roots)
    edges: dict[tuple[Row, object], set[int]] = defaultdict(set)
    for node in nodes:
        if node.op == "product" and node.is_recurrent:
            edges[node.args, node.detail[0]] |= {node.detail[1], node.detail[1] + node.width}
    graph, pieces = Graph(), dict[Node, Row]()

    def rebuilt(row: Row) -> Row:
        return tuple(piece for node in row for piece in pieces[node])

    for node in nodes:
        if node.op == "product":
            matrix, first = node.detail
            stop = first + node.width
            cuts = sorted({first, stop, *(edge for edge in edges[node.args, matrix] if first < edge < stop)})
            pieces[node] = tuple(
                graph.node("product", high - low, rebuilt(node.args), (matrix, low)) for low, high in pairwise(cuts)
            )
        elif node.op == "reduce":
            pieces[node] = graph.reduce(node.detail, _folded_by_width(graph, node.detail, rebuilt(node.args)))
        elif node.op == "spread" or not node.args:
            pieces[node] = (graph.node(node.op, node.width, rebuilt(node.args), node.detail),)
        else:
            pieces[node] = graph.map(node.op, *(pieces[arg] for arg in node.args))
    return replace(
        program,
        output=rebuilt(program.output),
        new_state=tuple(map(rebuilt, program.new_state)),
        input_grad=rebuilt(program.input_grad),
        state_grads=tuple(map(rebuilt, program.state_grads)),
        batch_sums=tuple(
            total._replace(left=rebuilt(total.left), right=rebuilt(total.right)) for total in program.batch_sums
        ),
    )


def _folded_by_width(graph: Graph, op: str, row: Row) -> Row:
    """Pieces of one width are combined first: a reduction makes a program's threads wait for each other."""
    widths = dict.fromkeys(node.width for node in row)
    return tuple(graph.fold(op, [(node,) for node in row if node.width == width])[0] for width in widths)

"""What a forward scan saves for the backward one."""

from recurra.cells.graph import Node, ancestors
from recurra.cells.program import StepProgram


def nodes_to_save(program: StepProgram) -> list[Node]:
    """The forward values that the backward pass reads and cannot get back from the others by pointwise work."""
    candidates = {node for node in ancestors(program.forward_roots) if node.op != "spread"}
    read = [node for node in ancestors(program.gradient_roots, candidates) if not node.is_gradient]
    saved: list[Node] = []
    known: set[Node] = set()
    for node in ancestors(read):
        is_costly = node.op in ("product", "reduce") or node.op == "input" and node.is_recurrent
        if not is_costly and known.issuperset(node.args):
            known.add(node)
        elif node in read and (node in candidates or is_costly):
            known.add(node)
            saved.append(node)
    return saved

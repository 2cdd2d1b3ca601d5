"""Which nodes of a graph have no bearing on some of its results."""

from collections.abc import Collection

from sterling._checking.graphs.graph import Graph


def idle_nodes(graph: Graph, wanted: Collection[int]) -> set[str]:
    """The nodes that the wanted results do not need. The variables are numbered after the outputs.

    Loops, branches and assertions always count as needed.
    """
    count, arguments = len(graph.results), set(graph.arguments)
    needed = {graph.results[i][0] for i in wanted if i < count}
    needed_variables = {graph.arguments[i - count] for i in wanted if i >= count}
    idle = set()
    for node in reversed(graph.work):
        variables = {graph.origin_of(node.inputs[i])[0] for i in node.resource_inputs}
        if not variables <= arguments:
            return set()  # this node might write to any variable
        may_write = node.op != "ReadVariableOp" and not variables.isdisjoint(needed_variables)
        may_fail = node.is_stateful and not variables
        if node.name in needed or may_write or may_fail or not graph.runs_once(node.name):
            needed.update(name for name, _ in node.inputs)
            needed_variables |= variables
        else:
            idle.add(node.name)
    return idle

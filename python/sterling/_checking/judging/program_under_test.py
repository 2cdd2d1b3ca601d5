"""The program under test, as the judge sees it through a channel."""

import functools
import json
from collections.abc import Sequence
from typing import Any

from sterling._checking.channel import CLUSTER_OP, Array, Channel, Message, Tensor
from sterling._checking.graphs.call import (
    Call,
    CannotRunError,
    Stream,
    advanced,
    arguments_in,
    results_in,
)
from sterling._checking.graphs.graph import Graph
from sterling._checking.graphs.nodes import Node, NodeDef


@functools.lru_cache(maxsize=4096)
def unit_in(definition: bytes) -> tuple[Node, Graph]:
    """The node that a NodeDef describes, and the graph that it runs."""
    proto = NodeDef.FromString(definition)
    if proto.op == CLUSTER_OP:
        return Node(proto.name, proto.op), Graph.parse(proto.attr["graph"].s)
    node = Node.parse(proto)
    return node, Graph.of(node)


class ProgramUnderTest:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._last_states: dict[int, Stream] = {}
        self._held_arguments: list[Array] | None = None
        """Those of the call that is being judged, if the program still has them on the device."""

    def call_in(self, message: Message, graph: Graph) -> Call:
        """The call that a message describes. A sample's message lacks the arguments."""
        call = Call(graph, arguments_in(message.tensors))
        # Only the plug-in holds tensors, and it says how many bytes they have.
        self._held_arguments = call.arguments if len(message.texts) > 3 else None
        for tensor in message.tensors:
            if tensor.role != "stream":
                continue
            stream, count, name = tensor.tag.split(" ", 2)
            name = name or graph.work[0].name
            low, high, key = map(int, tensor.value)
            call.streams[name] = state = low, high, key
            if int(count) > 0:
                if self._last_states.get(int(stream)) == state:
                    call.stuck_streams[name] = state
                    call.streams[name] = advanced(state, int(count))
                self._last_states[int(stream)] = state
        return call

    def run(self, call: Call) -> list[Array]:
        """Has the program run the call on its device. This method is a `RunOnDevice`."""
        return results_in(self._ask("run", call.graph.serialized, call=call), call.variables)

    def outputs_of(self, call: Call) -> list[Array]:
        """Like `run`, but with no variables in the answer, and with no upload if it can."""
        if call.arguments is not self._held_arguments:
            return self.run(call)[: len(call.graph.results)]
        return results_in(
            self._ask("outputs", call.graph.serialized, call=call.but(arguments=[])), []
        )

    def read(self, call: Call) -> tuple[Call, list[Array]]:
        """The sampled call with its arguments, and the results that the program got."""
        tensors = self._ask("read")
        whole = call.but(arguments=arguments_in(tensors))
        return whole, results_in(tensors, whole.variables)

    def read_arguments(self, numbers: Sequence[int]) -> list[Array]:
        return arguments_in(self._ask("read", *map(str, numbers))) if numbers else []

    def probe(self, call: Call) -> list[Array]:
        """A graph's results for the sample's arguments, which need not leave the device."""
        return results_in(
            self._ask("probe", call.graph.serialized, call=call.but(arguments=[])), []
        )

    def repeat(self, call: Call) -> list[Array]:
        """Like `run`, for the sampled call itself, whose arguments are still on the device."""
        tensors = self._ask("repeat", call.graph.serialized, call=call.but(arguments=[]))
        return results_in(tensors, call.variables)

    def location(self) -> dict[str, Any]:
        self._channel.send("where")
        return dict(json.loads(self._channel.receive().text(0) or "{}"))

    def resume(self) -> None:
        self._held_arguments = None
        self._channel.send("done")

    def stop(self, reason: str) -> None:
        """Resumes the program, whose next op on the device then raises an error."""
        self._channel.send("stop", reason)

    def _ask(self, question: str, *texts: str | bytes, call: Call | None = None) -> list[Tensor]:
        self._channel.send(question, *texts, tensors=call.tensors() if call else ())
        answer = self._channel.receive()
        if answer.kind != "results":
            raise CannotRunError(answer.text(0))
        return answer.tensors

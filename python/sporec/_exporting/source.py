"""What every format starts from: a network as one function, with the tensors that it reads."""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from sporec import _backends, _effects
from sporec._parallel import context as parallel
from sporec._whole import Whole
from sporec_dialects import Function
from sporec_runtime import _outputs


class Source:
    """`tensors`, `arrays` and `names` are by position among the function's arguments."""

    def __init__(self, net: Callable[..., Any], inputs: Sequence[Any], format_: str) -> None:
        if parallel.job:
            raise ValueError(f"{format_} is exported for one device, not in a mode that partitions")
        whole = Whole.of(net, inputs, "export")
        self._recording = recording = whole.traced.recording
        self.input_count, self.output_count = len(whole.types), len(recording.are_numbers)
        self.nesting = whole.nesting()
        _outputs.arrange(self.nesting, recording.are_numbers)  # refuses other containers
        read = [*recording.older, *recording.captured]
        self.tensors: dict[int, object] = dict(enumerate(read, self.input_count))
        self.arrays = dict(zip(self.tensors, whole.traced.weights(), strict=True))
        given = recording.graph.parameters
        own = {at: name for at, name in given.items() if self.tensors[at] is not _effects.TOKEN}
        reserved = _effects.TOKEN_NAME, "__metadata__"  # the second is safetensors' own
        self.names = given | dict(zip(own, unique_names(own.values(), reserved), strict=True))

    def function(self) -> Function:
        """A write to an input becomes an update, and what only Python kept is left out."""
        function, count = _backends.function_of(self._recording.graph), self.output_count
        updates = dict(enumerate(self._recording.written, count)) | function.updates
        results = [*function.results[:count], *(function.results[at] for at in updates)]
        updates = dict(enumerate(updates.values(), count))
        return replace(function, results=results, parameters=self.names, updates=updates)


def unique_names(names: Collection[str], reserved: Iterable[str] = ()) -> list[str]:
    """The first of several with one name keeps it, and the others are numbered."""
    taken, wanted, unique = {*reserved}, {*names}, []
    for name in names:
        if name in taken:
            numbered = (f"{name}_{number}" for number in itertools.count(1))
            name = next(x for x in numbered if x not in taken and x not in wanted)
        taken.add(name)
        unique.append(name)
    return unique

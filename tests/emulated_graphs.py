"""CUDA graphs' rules, on the CPU: a replay repeats the same operations on the same memory.

Python numbers are frozen, no Python runs, a capture changes nothing, and reading a value or
bringing in data from the host is an error.
"""

from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)


def waits(operation, arguments):
    if operation in INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    return operation is aten.lift_fresh.default or WAITING_TAGS & set(operation.tags)


def changed_by(operation, arguments, keywords):
    given = dict(zip((each.name for each in operation._schema.arguments), arguments, strict=False))
    written = [
        a.name for a in operation._schema.arguments if a.alias_info and a.alias_info.is_write
    ]
    return tree_leaves([(given | keywords).get(name, []) for name in written])


class EmulatedCapture(TorchDispatchMode):
    side_stream = staticmethod(lambda: nullcontext)
    replayed = 0

    def __init__(self, generators):
        super().__init__()
        self.generators = generators

    def begin(self):
        self.operations = []
        self.undo = [(each.set_state, each.get_state()) for each in self.generators]
        self.__enter__()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        assert not waits(operation, arguments), f"{operation} cannot be recorded"
        if torch.Tag.nondeterministic_seeded in operation.tags:
            known = [each._cdata for each in self.generators]
            assert keywords["generator"]._cdata in known, f"{operation} has an unknown generator"
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*arguments, **keywords)
        inputs = tree_map_only(torch.Tensor, torch.detach, (arguments, keywords))
        self.undo += [(each.copy_, each.clone()) for each in changed_by(operation, *inputs)]
        result = operation(*arguments, **keywords)
        outputs = [each.detach() for each in tree_leaves(result) if torch.is_tensor(each)]
        self.operations.append((operation, *inputs, outputs))
        return result

    def end(self):
        self.__exit__(None, None, None)
        operations, self.undo, undo = self.operations, [], self.undo
        with torch.no_grad():
            for restore, before in reversed(undo):
                restore(before)

        @torch.no_grad()
        def replay():
            EmulatedCapture.replayed += 1
            for operation, arguments, keywords, outputs in operations:
                results = filter(torch.is_tensor, tree_leaves(operation(*arguments, **keywords)))
                for output, result in zip(outputs, results, strict=True):
                    if output.data_ptr() != result.data_ptr():
                        output.copy_(result)

        return replay

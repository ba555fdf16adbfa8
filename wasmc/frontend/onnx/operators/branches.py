"""`If`. A condition that is known at compile time leaves only its branch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from wasmc.base.errors import ModelError, UnsupportedError
from wasmc.frontend.onnx.arguments import scalar
from wasmc.frontend.onnx.bodies import Captures
from wasmc.frontend.onnx.registry import operator
from wasmc.frontend.onnx.scope import Call, Fork, Scope, Values
from wasmc.frontend.onnx.structure import Body, check_nesting
from wasmc.frontend.onnx.values import flattened, kind_of, rebuilt
from wasmc.graph import ops
from wasmc.graph.core import Tensor


@operator("If")
def if_(condition: Tensor, *, then_branch: Body, else_branch: Body, call: Call) -> Values:
    choice = _Choice(scalar(condition), then_branch, else_branch)
    known = ops.value_of(choice.condition)
    taken = call.scope.frame.decided.get(choice.condition) if known is None else bool(known)
    if taken is not None:
        return call.scope.inline(then_branch if taken else else_branch)
    results = choice.merged(call, (), Scope.inline)
    if results is None:
        raise choice
    return results


@dataclass
class _Choice(Fork):
    condition: Tensor
    then: Body
    otherwise: Body

    def finish(self, call: Call, rest: Body) -> Values:
        """Branches that differ in rank each get their own copy of what follows them.

        That is how PyTorch exports a squeeze of a dynamic axis. Usually only one copy is valid.
        """
        results = self.merged(call, rest.free, lambda scope, body: scope.inline(rest, scope.inline(body)))
        if results is None:
            raise UnsupportedError(
                f"node {call.step.name!r} (If): its branches lead to results of different rank or type. "
                "Decide its condition with --dim or --const."
            )
        return results

    def merged(self, call: Call, more: Iterable[str], read: Callable[[Scope, Body], Values]) -> Values | None:
        """The results of a run-time branch, or None if the two sides give different kinds of value."""
        check_nesting(call.scope.frame.depth + 1)
        captures = Captures(call.scope, (*self.then.free, *self.otherwise.free, *more))
        scopes, outcomes = [captures.enter(), captures.enter()], list[Values | ModelError]()
        for scope, body, taken in zip(scopes, (self.then, self.otherwise), (True, False), strict=True):
            scope.frame.decided[self.condition] = taken
            try:
                outcomes.append(read(scope, body))
            except ModelError as error:  # such as a branch for other sizes than the ones that were fixed
                outcomes.append(error)
        valid = [outcome for outcome in outcomes if not isinstance(outcome, ModelError)]
        if not valid:
            raise ModelError(str(outcomes[0]))
        if list(map(kind_of, valid[0])) != list(map(kind_of, valid[-1])):
            return None
        graphs = {
            side: scope.frame.builder.finish(flattened(outcome))
            for side, (scope, outcome) in enumerate(zip(scopes, outcomes, strict=True))
            if not isinstance(outcome, ModelError)
        }
        for side, outcome in enumerate(outcomes):
            if isinstance(outcome, ModelError):
                graphs[side] = ops.failing(
                    graphs[1 - side], f"these inputs take an invalid branch: {outcome}"
                )
        results = ops.branch(self.condition, graphs[0], graphs[1], captures.operands)
        call.scope.frame.builder.add(*results, label=call.step.name)
        return rebuilt(valid[0], results)

"""Builds a model with given answers, for one variant."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

import numpy as np

from wasmc.base.choices import Answer, Answers, Choices, Question
from wasmc.base.dtypes import Array
from wasmc.codegen.artifact import Artifact
from wasmc.codegen.incremental import IncrementalCompiler, Swaps
from wasmc.codegen.linker import link
from wasmc.codegen.llvm import emit_object
from wasmc.codegen.module import ModuleText
from wasmc.codegen.objects import LinkError
from wasmc.graph.graph import Graph
from wasmc.loop.stmt import Function
from wasmc.loop.target import TARGETS
from wasmc.passes.pipeline import simplified, to_kernels
from wasmc.program.kernel import Kernels
from wasmc.program.program import Program, lower_graph
from wasmc.program.runtime import TICK


@dataclass(frozen=True)
class Candidate:
    choices: Choices
    artifact: Artifact

    def answer(self, question: Question) -> Answer:
        return self.choices.answers.get(question.key, question.default)

    def steps_of(self, key: str) -> list[int]:
        """The steps of a profile that the answer to a question affects."""
        layers = self.choices.layers.get(key, ())
        steps = zip(self.choices.steps, self.artifact.interface.steps, strict=True)
        return [i for i, (kernel, step) in enumerate(steps) if kernel == key or step.layer in layers]

    def times(self, key: str, rounds: Array) -> Array:
        return np.asarray(rounds[:, self.steps_of(key)].sum(axis=1))


@dataclass(frozen=True)
class Draft:
    """A candidate that LLVM is working on: `program`, with some kernels swapped."""

    choices: Choices
    program: Program
    swaps: Swaps = field(default_factory=dict)


class Workshop:
    """It redoes only what an answer changes. `asked` collects the questions of all its builds."""

    def __init__(self, graph: Graph, variant: str, executor: Executor, sizes: Mapping[str, int]) -> None:
        self.asked: dict[str, Question] = {}
        self.target = TARGETS[variant]
        self._graph, self._sizes, self._executor = simplified(graph), sizes, executor
        self._compiler, self._kernels = IncrementalCompiler(self.target, executor), Kernels()
        self._layers: dict[str, set[str]] = {}
        self._graphs: dict[object, Graph] = {}
        self._last: Draft | None = None  # that was lowered as a whole

    def build(self, answers: Answers) -> Candidate:
        """With a clock around every kernel."""
        return self.finish(self.start(answers))

    def start(self, answers: Answers) -> Draft:
        """The first half of `build`. The executor works on several drafts at once."""
        draft = self._last and self._with_swaps(self._last, answers)
        if draft is None:
            draft = self._last = self._lowered(answers, profile=True)
        self._compiler.start(draft.program.exports[self.target], draft.swaps)
        return draft

    def finish(self, draft: Draft) -> Candidate:
        exports, layout = draft.program.exports[self.target], draft.program.layout
        try:
            return self._candidate(draft, self._compiler.finish(exports, draft.swaps, layout, [TICK.name]))
        except LinkError:  # each function has its own constants, and those of thousands do not fit
            return self.build_whole(draft.choices.answers, profile=True)

    def build_whole(self, answers: Answers, profile: bool = False) -> Candidate:
        """The slow way, which gives the very module of a bundle."""
        draft = self._lowered(answers, profile)
        text = str(ModuleText(draft.program.exports[self.target], self.target))
        code = self._executor.submit(emit_object, text, self.target).result()
        return self._candidate(draft, link(code, draft.program.layout, [TICK.name], self.target.threads))

    def _candidate(self, draft: Draft, module: bytes) -> Candidate:
        artifact = Artifact(draft.program.interface, {self.target.name: module}, draft.program.weights)
        return Candidate(draft.choices, artifact)

    def _lowered(self, answers: Answers, profile: bool) -> Draft:
        choices = Choices(answers, self._sizes, self.asked, self._layers)
        return Draft(
            choices, lower_graph(self._fused(choices), [self.target], profile, choices, self._kernels)
        )

    def _with_swaps(self, last: Draft, answers: Answers) -> Draft | None:
        """None if more changes than the insides of kernels. For threads, those are cut up after lowering."""
        choices = replace(last.choices, answers=answers)
        if self.target.threads or self._algorithms(choices) != self._algorithms(last.choices):
            return None
        swaps: dict[Function, Function] = {}
        for key in dict.fromkeys(choices.steps):
            old, new = (
                self._kernels.of(self._kernels.nodes[key], self.target, c) for c in (last.choices, choices)
            )
            if not new.is_called_like(old) or swaps.setdefault(old.function, new.function) != new.function:
                return None
        return Draft(choices, last.program, swaps)

    def _algorithms(self, choices: Choices) -> object:
        return frozenset((key, choices.fingerprint(key)) for key in self._layers if key in choices.answers)

    def _fused(self, choices: Choices) -> Graph:
        """The passes run again only for new answers to their own questions."""
        if self._algorithms(choices) not in self._graphs:
            graph = to_kernels(self._graph, choices=choices)
            first = list(self._graphs.items())[:1]  # no more are kept, as each holds a copy of the weights
            self._graphs = dict([*first, (self._algorithms(choices), graph)])
        return self._graphs[self._algorithms(choices)]

"""Builds a model with given answers, for one variant."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from wasmc.base.choices import Answer, Answers, Choices, Question
from wasmc.base.dtypes import Array
from wasmc.codegen.artifact import Artifact
from wasmc.codegen.incremental import IncrementalCompiler
from wasmc.codegen.linker import link
from wasmc.codegen.llvm import emit_object
from wasmc.codegen.module import ModuleText
from wasmc.codegen.objects import LinkError
from wasmc.graph.graph import Graph
from wasmc.loop.target import TARGETS
from wasmc.passes.pipeline import simplified, to_kernels
from wasmc.program.kernel import Kernel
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


Draft = tuple[Choices, Program]


class Workshop:
    """It redoes only what an answer changes. `asked` collects the questions of all its builds."""

    def __init__(self, graph: Graph, variant: str, executor: Executor, sizes: Mapping[str, int]) -> None:
        self.asked: dict[str, Question] = {}
        self._graph, self._sizes = simplified(graph), sizes
        self._target = TARGETS[variant]
        self.threaded = self._target.threads
        self._executor = executor
        self._compiler = IncrementalCompiler(self._target, executor)
        self._layers: dict[str, set[str]] = {}
        self._graphs: dict[object, Graph] = {}
        self._kernels: dict[object, Kernel] = {}

    def build(self, answers: Answers) -> Candidate:
        """With a clock around every kernel."""
        return self.finish(self.start(answers))

    def start(self, answers: Answers) -> Draft:
        """The first half of `build`. The executor works on several drafts at once."""
        choices, program = self._lower(answers, profile=True)
        self._compiler.start(program.exports[self._target])
        return choices, program

    def finish(self, draft: Draft) -> Candidate:
        _, program = draft
        try:
            module = self._compiler.finish(program.exports[self._target], program.layout, [TICK.name])
        except LinkError:  # each function has its own constants, and those of thousands do not fit
            module = self._as_a_whole(program)
        return self._candidate(draft, module)

    def build_final(self, answers: Answers) -> Candidate:
        """The very module that a bundle gets."""
        choices, program = self._lower(answers, profile=False)
        return self._candidate((choices, program), self._as_a_whole(program))

    def _candidate(self, draft: Draft, module: bytes) -> Candidate:
        choices, program = draft
        return Candidate(choices, Artifact(program.interface, {self._target.name: module}, program.weights))

    def _as_a_whole(self, program: Program) -> bytes:
        text = str(ModuleText(program.exports[self._target], self._target))
        code = self._executor.submit(emit_object, text, self._target).result()
        return link(code, program.layout, [TICK.name], self._target.threads)

    def _lower(self, answers: Answers, profile: bool) -> Draft:
        choices = Choices(answers, self._sizes, self.asked, self._layers)
        return choices, lower_graph(self._fused(choices), [self._target], profile, choices, self._kernels)

    def _fused(self, choices: Choices) -> Graph:
        """The passes run again only for new answers to their own questions."""

        def algorithms() -> object:
            return frozenset(
                (key, choices.fingerprint(key)) for key in self._layers if key in choices.answers
            )

        if algorithms() not in self._graphs:
            graph = to_kernels(self._graph, choices=choices)
            first = list(self._graphs.items())[:1]  # each holds a copy of the weights
            self._graphs = dict([*first, (algorithms(), graph)])
        return self._graphs[algorithms()]

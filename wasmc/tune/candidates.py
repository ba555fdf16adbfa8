"""Builds a model with given answers, for one variant."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from wasmc.base.choices import Answer, Choices, Question
from wasmc.base.dtypes import Array
from wasmc.codegen.artifact import Artifact
from wasmc.codegen.linker import link
from wasmc.codegen.llvm import emit_object
from wasmc.codegen.module import ModuleText
from wasmc.graph.graph import Graph
from wasmc.loop.target import TARGETS
from wasmc.passes.pipeline import simplified, to_kernels
from wasmc.program.program import lower_graph
from wasmc.program.runtime import TICK

Answers = Mapping[str, Answer]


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


class Workshop:
    """LLVM's part of each build goes to `executor`. Only text and bytes travel, so it may be a remote one."""

    def __init__(self, graph: Graph, variant: str, executor: Executor) -> None:
        self._graph = simplified(graph)
        self._target = TARGETS[variant]
        self._executor = executor
        self._last: tuple[Choices, Graph] | None = None

    def build(self, batch: Sequence[Answers], profile: bool = True) -> list[Candidate]:
        started = []
        for answers in batch:
            choices, graph = self._kernels(answers)
            program = lower_graph(graph, [self._target], profile, choices)
            text = str(ModuleText(program.exports[self._target], self._target))
            started.append((choices, program, self._executor.submit(emit_object, text, self._target)))
        built = []
        for choices, program, code in started:
            module = link(code.result(), program.layout, [TICK.name] * profile)
            built.append(
                Candidate(choices, Artifact(program.interface, {self._target.name: module}, program.weights))
            )
        return built

    def _kernels(self, answers: Answers) -> tuple[Choices, Graph]:
        """The passes run again only if an answer to one of their questions has changed."""
        if self._last is None or any(
            answers.get(key) != self._last[0].answers.get(key) for key in self._last[0].asked
        ):
            choices = Choices(answers)
            self._last = choices, to_kernels(self._graph, choices=choices)
        asked, graph = self._last
        return Choices(answers, dict(asked.asked), asked.layers), graph

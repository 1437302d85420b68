"""Lets the agents of one process share their calls into NumPy and onnxruntime, which cost more than the sums in them.

A routine is one agent's work, written as a generator. Where it would call a function that takes a list, it yields
a `Request` and is sent its answer. `run_together` advances many routines to their next request, and serves all that
ask for the same with one call. Who else has asked may change an answer's last bits, and nothing more.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from typing import Any, TypeVar

_Result = TypeVar("_Result")
Work = Callable[[list[Any]], Sequence[Any]]
Request = tuple[Work, Hashable, Any]
"""The function; a key that is equal for questions that fit into one call; and the question."""
Routine = Generator[Request, Any, _Result]

CATCH_UP: Request = (list, None, None)
"""Asks for nothing. Code that runs for one agent after another stays in the processor's cache, at half the cost."""


def run_together(routines: Iterable[Routine[_Result]]) -> list[_Result]:
    """Each routine's result, in order."""
    ready: list[tuple[tuple[int, Routine[_Result]], Any]] = [(numbered, None) for numbered in enumerate(routines)]
    results: list[Any] = [None] * len(ready)
    while ready:
        waiting: dict[tuple[Work, Hashable], tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        for numbered, answer in ready:
            try:
                work, key, question = numbered[1].send(answer)
            except StopIteration as end:
                results[numbered[0]] = end.value
            else:
                askers, questions = waiting[work, key]
                askers.append(numbered)
                questions.append(question)
        ready = []
        for (work, _), (askers, questions) in waiting.items():
            ready += zip(askers, work(questions), strict=True)
    return results


def run_alone(routine: Routine[_Result]) -> _Result:
    answer = None
    while True:
        try:
            work, _, question = routine.send(answer)
        except StopIteration as end:
            result: _Result = end.value
            return result
        answer = work([question])[0]


def answers_to(requests: Iterable[Request]) -> list[Any]:
    """For one caller who has many questions."""

    def asking(request: Request) -> Routine[Any]:
        return (yield request)

    return run_together(map(asking, requests))

"""How well each cell of a radio map explains the levels that a device has heard:

    level of anchor a = map(a, cell) + the device's gain + an error common to all anchors + an error of its own

The common error is integrated out, and the others follow Student's t, so that one odd anchor cannot decide.
"""

from collections.abc import Sequence

import numpy as np

from peerfix.models.hearing import Levels
from peerfix.shared.arrays import Floats, Integers
from peerfix.shared.lockstep import Request, answers_to

_MAX_ANCHORS = 16  # that one tick weighs
_HEARD_FIRST = np.array([1, 10, 0], np.float32)  # in choosing those, a level counts 10 dB more at full weight
_TAILS = 6.0  # degrees of freedom of Student's t
_NUMBERS_AT_ONCE = 1 << 14  # in one array, so that the few in use stay in the processor's cache
_ZERO, _ONE = np.float32(0), np.float32(1)

Radio = tuple[float, float]
"""A device's gain in dB, and the precision of the error that is common to its levels."""
_Question = tuple[Floats, Floats, Radio]


def weighing(terms: Floats, heard: Levels, radio: Radio, belief: Floats) -> Request:
    """Is answered with two numbers per cell: the log likelihood, and the dB by which all levels are off.

    `terms` are a `RadioMap`'s. Of many anchors, those count that are loudest, or should be where `belief` lies.
    """
    table = heard.table
    if terms.shape[1] > _MAX_ANCHORS:
        loudness = terms[0].dot(belief) + radio[0]
        np.copyto(loudness, _HEARD_FIRST.dot(table), where=table[1] > table[2])
        rows = (-loudness).argsort(kind="stable")[:_MAX_ANCHORS]
        return _weigh_each, None, (terms, table, radio, rows)
    return _weigh_on_one_map, id(terms), (terms, table, radio)


def plausibility(terms: Floats, prior: Floats, readings: Sequence[Levels], radio: Radio) -> float:
    """The mean log likelihood of these readings on that map, each from anywhere."""
    answers = answers_to(weighing(terms, heard, radio, prior) for heard in readings)
    logs = np.array([log_likelihood for log_likelihood, _ in answers])
    peaks = logs.max(axis=1)
    return float(np.mean(peaks + np.log(np.exp(np.maximum(logs - peaks[:, None], -50)) @ prior)))


def _weigh_each(questions: list[tuple[Floats, Floats, Radio, Integers]]) -> list[tuple[Floats, Floats]]:
    return [
        _weigh_on_one_map([(terms.take(rows, 1), table.take(rows, 1), radio)])[0]
        for terms, table, radio, rows in questions
    ]


def _weigh_on_one_map(questions: list[_Question]) -> list[tuple[Floats, Floats]]:
    terms, answers = questions[0][0], []
    at_once = 3 * _NUMBERS_AT_ONCE // terms.size + 1
    for first in range(0, len(questions), at_once):
        _, tables, radios = zip(*questions[first : first + at_once], strict=True)
        logs, common = _weigh(terms, np.array(tables), np.array(radios, np.float32)[:, :, None])
        answers += [(logs[device, 0], common[device, 0]) for device in range(len(tables))]
    return answers


def _weigh(terms: Floats, heard: Floats, radios: Floats) -> tuple[Floats, Floats]:
    """The axes are devices, anchors and cells."""
    levels, precisions, log_spreads = terms[0], terms[1], terms[2]
    weight, silence, common_precision = heard[:, 1:2], heard[:, 2:], radios[:, 1:]
    surprise = (heard[:, 0, :, None] - radios[:, :1]) - levels
    total_precision = weight @ precisions
    total_precision += common_precision
    misfit = surprise * precisions
    common = weight @ misfit
    common /= total_precision
    surprise -= common
    np.square(surprise, misfit)
    misfit *= precisions
    misfit *= 1 / _TAILS
    misfit += _ONE
    np.log(misfit, misfit)
    penalty = weight @ misfit
    misfit *= surprise < _ZERO  # a silent anchor objects only to the cells in which it would be loud
    penalty += silence @ misfit
    penalty *= _TAILS + 1
    penalty += common * common * common_precision
    penalty += np.log(total_precision)
    penalty *= -0.5
    penalty -= weight @ log_spreads
    return penalty, common

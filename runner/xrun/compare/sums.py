"""A few sums that stand for a long list of numbers. Two lists can be compared by them, with any few places left out.

Sum j adds each number times the j-th power of its place. So `sums[j + 1] - place * sums[j]` no longer depends on the
number at that place, and leaving out a place uses up one sum. Erasure codes work in the same way:
https://en.wikipedia.org/wiki/Reed%E2%80%93Solomon_error_correction#Syndrome_decoding
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

_PRIME = 65521
"""The largest that has four hexadecimal digits."""


def sums_of(numbers: Sequence[int], count: int) -> list[int]:
    sums = []
    for _ in range(count):
        sums.append(sum(numbers) % _PRIME)
        numbers = [number * place % _PRIME for place, number in enumerate(numbers, 1)]
    return sums


def leaving_out(sums: list[int], indexes: Iterable[int]) -> list[int]:
    for index in indexes:
        sums = [(higher - (index + 1) * lower) % _PRIME for lower, higher in pairwise(sums)]
    return sums

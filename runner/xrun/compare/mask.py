"""Which elements mismatch, at one bit each, and the heat map that is drawn from that."""

import math

import numpy as np

from xrun.compare.types import Array
from xrun.record.model import HeatMap

_TILES = 64
_PIECE = 1 << 20


class Mask:
    def __init__(self, size: int) -> None:
        self.size = size
        self._packed = np.zeros((size + 7) // 8, np.uint8)

    def mark(self, start: int, flags: Array) -> None:
        """Record the mismatches of a piece that begins at element `start`, which must be a multiple of 8."""
        packed = np.packbits(flags)
        self._packed[start // 8 : start // 8 + packed.size] = packed

    def flags(self, start: int = 0, stop: int | None = None) -> Array:
        stop = self.size if stop is None else stop
        return np.unpackbits(self._packed[start // 8 : (stop + 7) // 8])[start % 8 :][: stop - start].view(bool)

    def first(self) -> int:
        """Return the index of the first mismatch, rounded down to a multiple of 8."""
        return 8 * int((self._packed != 0).argmax())

    def heat_map(self, shape: tuple[int, ...]) -> HeatMap:
        width = shape[-1] if shape else 1
        height = self.size // width
        tile_height = math.ceil(height / _TILES)
        # The tile width is a power of two, so that tiles line up with vector lanes.
        tile_width = 1 << (math.ceil(width / (_TILES if height > 1 else 2 * _TILES)) - 1).bit_length()
        edges = np.arange(0, width, tile_width)
        counts = np.zeros((math.ceil(height / tile_height), edges.size), np.int64)
        for band, top in enumerate(range(0, height, tile_height)):
            bottom, rows = min(top + tile_height, height), max(1, _PIECE // width)
            for row in range(top, bottom, rows):
                start, stop = row * width, min(row + rows, bottom) * width
                if width <= _PIECE:
                    counts[band] += np.add.reduceat(self.flags(start, stop).reshape(-1, width).sum(0), edges)
                else:
                    tiles = (self.flags(start + edge, min(start + edge + tile_width, stop)) for edge in edges.tolist())
                    counts[band] += [np.count_nonzero(tile) for tile in tiles]
        return HeatMap(
            height=height, width=width, tile_height=tile_height, tile_width=tile_width, counts=counts.tolist()
        )

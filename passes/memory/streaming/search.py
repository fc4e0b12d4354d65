"""Where to cut a function into streams.

For a limit on bytes, the quickest set of segments is a shortest path through the cut points. The lowest limit
that stays within an allowance of time is found by bisection. The order of the ops is taken as given.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

from irc_compiler.passes.memory.streaming.segments import Segment


class Search:
    def __init__(self, segments: Sequence[Segment], count: int, floor: int) -> None:
        self.segments = sorted(segments, key=lambda segment: segment.start)
        self.count = count
        self.limits = sorted({max(segment.bytes, floor) for segment in segments})

    def quickest(self, limit: float) -> tuple[float, list[Segment]]:
        """The extra cycles, which are infinite if nothing fits, and the segments."""
        cycles, last = [0.0] + [math.inf] * self.count, dict[int, Segment]()
        for segment in self.segments:
            if segment.bytes <= limit and cycles[segment.start] + segment.extra_cycles < cycles[segment.stop]:
                cycles[segment.stop], last[segment.stop] = (
                    cycles[segment.start] + segment.extra_cycles,
                    segment,
                )
        chosen, at = [], self.count
        while at in last:
            chosen.append(last[at])
            at = last[at].start
        return cycles[-1], chosen[::-1]

    def lowest_limit(self, most_cycles: float) -> int:
        """Some streams cannot be avoided, so `most_cycles` counts from the quickest plan of all."""
        allowed = min(self.quickest(math.inf)[0] + most_cycles, 1e300)
        return self.limits[
            bisect_left(self.limits, True, key=lambda limit: self.quickest(limit)[0] <= allowed)
        ]

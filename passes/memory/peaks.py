"""The bytes that are live at once when steps run in some order."""

from collections.abc import Callable, Sequence

from irc_compiler.passes.memory.dataflow import Buffer, Dataflow, Step


def peak_of(flow: Dataflow, order: Sequence[int]) -> int:
    """The most bytes live at once, scratch included. No placement of this order can use fewer."""
    peak, live = sum(buffer.size for buffer in flow.initial), live_at_start(flow)
    done: set[int] = set()
    for index in order:
        done.add(index)
        during, live = run_step(flow.steps[index], live, done.__contains__)
        peak = max(peak, during)
    return peak


def _kept(buffer: Buffer) -> int:
    """What a buffer still occupies just after it is written."""
    return buffer.size if buffer.readers or buffer.returned else 0


def live_at_start(flow: Dataflow) -> int:
    return sum(map(_kept, flow.initial))


def run_step(step: Step, live: int, is_done: Callable[[int], bool]) -> tuple[int, int]:
    """The bytes live during a step and after it. `is_done` already counts the step itself."""
    dying = [read for read in step.reads if not read.returned and all(map(is_done, reversed(read.readers)))]
    in_place = any(buffer in step.may_overwrite for buffer in dying)
    during = live + step.scratch + sum(buffer.size for buffer in step.results[in_place:])
    return during, live + sum(map(_kept, step.results)) - sum(buffer.size for buffer in dying)


def footprint(step: Step) -> int:
    """What a step needs in any order."""
    result = 0 if step.may_overwrite else step.writes.size
    return sum(buffer.size for buffer in step.reads) + step.scratch + result


def peak_floor(flow: Dataflow) -> int:
    """No order has a lower peak."""
    return max([sum(buffer.size for buffer in flow.initial), *map(footprint, flow.steps)])

"""Viterbi search where a jump costs its length squared, in time linear in the number of states.

With ``height[j] = total[j] / jump_cost + j^2``, reaching state i from j costs
``height[j] - 2 i j + i^2``: a line in i. The best predecessors are therefore the lower envelope of
one line a state, as in the distance transform of Felzenszwalb and Huttenlocher.
"""

import numpy as np

from framescore.kernels import clear, kernel


class JumpViterbi:
    """Finds the cheapest path when a jump of d states costs ``jump_cost * d^2``."""

    def __init__(self, frames: int, states: int, jump_cost: float) -> None:
        self._scale = 1 / jump_cost
        self._squares = np.arange(states, dtype=np.float64) ** 2
        self._heights = self._squares.copy()
        self._came_from = np.empty((frames, states), np.uint16)
        self._done = 0

    def advance(self, costs: np.ndarray) -> None:
        """Take in the next frames' ``(frames, states)`` costs."""
        _advance(costs, self._scale, self._heights, self._came_from[self._done :])
        self._done += len(costs)

    def cheapest_path(self) -> np.ndarray:
        """One state for each frame taken in."""
        last = int(np.argmin(self._heights - self._squares))
        return _trace_back(self._came_from[: self._done], last)


@kernel(fastmath=True, error_model="numpy", inline="always")
def _first_win(rise: float, distance: int | np.int32, states: int) -> np.int32:
    """The first state that is cheaper to reach from a line than from one ``distance`` before it."""
    return np.int32(min(max(rise / (2.0 * distance) + 1, 0.0), states))


@kernel(fastmath=True, error_model="numpy")
def _advance(costs: np.ndarray, scale: float, heights: np.ndarray, came_from: np.ndarray) -> None:
    # Counters are unsigned to spare the check for negative indices.
    one = np.uintp(1)
    states = len(heights)
    beats_previous = np.empty(states + 1, np.int32)
    beats_previous[0], beats_previous[states] = 0, states
    candidates = np.empty(states, np.uint32)
    lines, starts = np.empty(states, np.uint32), np.empty(states, np.uint32)
    takes_over = np.empty(states + 1, np.uint16)
    inherited = np.empty(states)
    for frame in range(len(costs)):
        # Only a line that is somewhere below both its neighbours can be on the envelope.
        for state in range(states - 1):
            beats_previous[state + 1] = _first_win(heights[state + 1] - heights[state], 1, states)
        count = np.uintp(0)
        for state in range(states):
            candidates[count] = state
            count += np.uintp(beats_previous[state] < beats_previous[state + 1])

        size = np.uintp(0)
        for index in range(np.intp(count)):
            line, start = candidates[index], np.int32(0)
            while size:
                rival = lines[size - one]
                distance = np.int32(line) - np.int32(rival)
                start = _first_win(heights[line] - heights[rival], distance, states)
                if start > starts[size - one]:
                    break
                size -= one
                start = np.int32(0)
            lines[size], starts[size] = line, start
            size += one

        clear(takes_over)
        for index in range(np.intp(size)):
            takes_over[starts[index]] = lines[index]
        best = np.uint16(0)
        for state in range(states):
            best = max(best, takes_over[state])
            came_from[frame, state], inherited[state] = best, heights[best]
        for state in range(states):
            slope = np.int32(2 * state * (state - came_from[frame, state]))
            heights[state] = inherited[state] + slope + scale * costs[frame, state]


@kernel()
def _trace_back(came_from: np.ndarray, last: int) -> np.ndarray:
    path = np.empty(len(came_from), np.intp)
    for frame in range(len(path) - 1, -1, -1):
        path[frame] = last
        last = came_from[frame, last]
    return path

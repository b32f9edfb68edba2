"""Sums up a metric's history for plotting, in memory that does not grow with it."""

MOST_POINTS = 3000  # an even number, so that thinning keeps the last


class Curve:
    """Every `stride`th point of a metric. The stride doubles whenever there are too many."""

    def __init__(self) -> None:
        self.points: list[tuple[int, float]] = []  # step and value
        self.stride = 1
        self._sums: list[float] = []  # of all values up to each kept point, kept or not
        self._count, self._sum = 0, 0.0

    def add(self, step: int, value: float) -> None:
        self._count += 1
        self._sum += value
        if self._count % self.stride == 0:
            self.points.append((step, value))
            self._sums.append(self._sum)
            if len(self.points) == MOST_POINTS:
                self.points, self._sums = self.points[1::2], self._sums[1::2]
                self.stride *= 2

    def moving_means(self, width: int) -> list[float]:
        """At each kept point, the mean of the last `width * stride` values, or of all so far."""
        sums = [0.0, *self._sums]
        spans = ((max(end - width, 0), end) for end in range(1, len(sums)))
        return [(sums[end] - sums[start]) / ((end - start) * self.stride) for start, end in spans]

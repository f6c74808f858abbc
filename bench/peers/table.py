"""One quantity, measured for several contenders, and the ratios between them."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from measure import Figure

Outcome = TypeVar("Outcome")


@dataclass
class Table:
    title: str
    unit: str
    digits: int = 2
    plotted: bool = False
    medians: dict[str, Figure] = field(default_factory=dict)
    ratios: list[Figure] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})"

    @property
    def figures(self) -> list[Figure]:
        return [*self.medians.values(), *self.ratios]

    def fill(
        self, outcomes: Mapping[str, Sequence[Outcome]], value: Callable[[Outcome], float]
    ) -> Self:
        for name, trials in outcomes.items():
            rounds = tuple(map(value, trials))
            median = statistics.median(rounds)
            self.medians[name] = Figure(name, median, self.unit, digits=self.digits, rounds=rounds)
        return self

    # These two do nothing for a contender that was left out.

    def limit(self, name: str, most: float | None) -> Self:
        if name in self.medians:
            self.medians[name] = replace(self.medians[name], limit=most)
        return self

    def ratio(
        self, over: str, under: str, most: float | None = None, least: float | None = None
    ) -> Self:
        if over in self.medians and under in self.medians:
            value = self.medians[over].value / self.medians[under].value
            self.ratios.append(Figure(f"{over} ÷ {under}", value, "x", limit=most, least=least))
        return self

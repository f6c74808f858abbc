"""One quantity, measured for several contenders, and the ratios between them."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from measure import Figure

from peers.contenders import PEERS

Outcome = TypeVar("Outcome")


@dataclass
class Table:
    title: str
    unit: str
    digits: int = 2
    plotted: bool = False
    more_is_better: bool = False
    medians: dict[str, Figure] = field(default_factory=dict)
    ratios: list[Figure] = field(default_factory=list)
    leads: dict[str, Figure] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})"

    @property
    def figures(self) -> list[Figure]:
        return [*self.medians.values(), *self.ratios, *self.leads.values()]

    def fill(
        self, outcomes: Mapping[str, Sequence[Outcome]], value: Callable[[Outcome], float]
    ) -> Self:
        for name, trials in outcomes.items():
            rounds = tuple(map(value, trials))
            median = statistics.median(rounds)
            self.medians[name] = Figure(name, median, self.unit, digits=self.digits, rounds=rounds)
        return self

    # These do nothing for a contender that was left out.

    def target(self, name: str, most: float | None = None, least: float | None = None) -> Self:
        if name in self.medians:
            self.medians[name] = replace(self.medians[name], limit=most, least=least)
        return self

    def ratio(
        self, over: str, under: str, most: float | None = None, least: float | None = None
    ) -> Self:
        if over in self.medians and under in self.medians:
            value = self.medians[over].value / self.medians[under].value
            self.ratios.append(Figure(f"{over} ÷ {under}", value, "x", limit=most, least=least))
        return self

    def lead(self, name: str, least: float | None = None) -> Self:
        """How many times better it is than the best of the peers that ran."""
        peers = [figure for peer, figure in self.medians.items() if peer in PEERS]
        if peers and name in self.medians:
            ours = self.medians[name]
            best = (max if self.more_is_better else min)(peers, key=lambda each: each.value)
            over, under = (ours, best) if self.more_is_better else (best, ours)
            ratio = over.value / under.value
            self.leads[name] = Figure(f"{over.name} ÷ {under.name}", ratio, "x", least=least)
        return self

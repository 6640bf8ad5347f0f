"""A benchmark's table, as Markdown, CSV and LaTeX."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from novelpair.experiments.output.latex import escaped, heading, usual_name
from novelpair.experiments.plans import DEFAULTS
from novelpair.experiments.results import OPEN
from novelpair.io.files import write_whole
from novelpair.tables.writing import write_table

_LOWER_IS_BETTER = ("reliability.error", "pida.", "errors.unseen_as_")
_NONE_IS_BETTER = ("calibrated.bias", "errors.attribute_right", "errors.object_right", "errors.neither_right")


@dataclass(frozen=True)
class Figure:
    """One figure in a table.

    Attributes:
        mean: Over all draws and seeds. None if no run defines it.
        standard_error: Of that mean. None without two distinct runs.
        quoted: The published figure, where the data is a known public benchmark.
        chance: What random scores would give.
        decimals: How many are printed.
    """

    mean: float | None
    standard_error: float | None
    quoted: float | None
    chance: float | None = None
    decimals: int = 1

    def __str__(self) -> str:
        text = "n/a" if self.mean is None else f"{self.mean:.{self.decimals}f}"
        text += "" if self.standard_error is None else f" ± {self.standard_error:.{self.decimals}f}"
        return text + ("" if self.quoted is None else f" (quoted {self.quoted:.1f})")


@dataclass(frozen=True)
class Interval:
    """A difference with its 95% interval, from a paired bootstrap over pairs.

    Attributes:
        mean: The difference.
        low: The lower end of the interval.
        high: Its upper end.
    """

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.1f} [{self.low:+.1f}, {self.high:+.1f}]"


@dataclass(frozen=True)
class Line:
    """One row's results on one data set and split.

    Attributes:
        data: The data set's name.
        split: The split's name.
        name: The row's name.
        runs: How many runs finished.
        failures: Why the others failed.
        figures: The figures by name. In a table of both worlds, the open world's names begin with "open.".
        features: What the method was given, in words.
        recipe: The name or file of the row's recipe, or "defaults".
        difference: This row minus the table's baseline, on the table's headline figure.
        why_no_difference: The reason, where a difference could not be computed.
        notes: Reasons to read the figures with care.
        repeats: How many of the runs were the same as another seed's. The standard errors leave them out.
    """

    data: str
    split: str
    name: str
    runs: int
    failures: list[str]
    figures: dict[str, Figure]
    features: str = ""
    recipe: str = DEFAULTS
    difference: Interval | None = None
    why_no_difference: str | None = None
    notes: list[str] = field(default_factory=list)
    repeats: int = 0


@dataclass(frozen=True)
class Table:
    """What `benchmark` found.

    Attributes:
        title: The table's heading.
        lines: One for each data set, split and row.
        sources: Where the quoted figures come from.
        world: "closed", "open" or "both".
        checkpoints: The figures that come from a checkpoint of their own, each with the validation metric that
            picked it.
        baseline: The row that the differences are from.
        headline: The figure that the differences are in.
        split: The images that the figures are of: "test" or "val".
        top_k: An image counted as right if its pair was among this many best.
        feasibility: The `words` and `threshold` of the open world's mask, if any. None means each run's own choice.
    """

    title: str
    lines: list[Line]
    sources: list[str]
    world: str = "closed"
    checkpoints: dict[str, str] = field(default_factory=dict)
    baseline: str | None = None
    headline: str | None = None
    split: str = "test"
    top_k: int = 1
    feasibility: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The table as nested dicts, ready for JSON."""
        return asdict(self)

    def markdown(self) -> str:
        """The table in Markdown."""
        grid = [self._header()]
        for group in self._groups():
            for line in group:
                figures = [str(figure) for figure in line.figures.values()]
                grid.append(self._labels(line) + figures + self._difference(line))
            if any(chances := _chances(group[0])):
                place = self._labels(group[0])[:-3]
                grid.append([*place, "chance", "", "", *chances, *[""] * self._has_differences()])
        grid = [[_markdown_text(cell) for cell in cells] for cells in grid]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        grid.insert(1, ["-" * width for width in widths])
        rows = ["| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in grid]
        note = self._note("Quoted figures", self._titles(), self._has_differences())
        return "\n".join([f"## {self.title}", "", *rows, "", note, ""])

    def latex(self, intervals: bool = False) -> str:
        """For the booktabs package. The best of each column, within a data set and split, is in bold.

        Args:
            intervals: Add each row's difference from the baseline, with its paired interval.
        """
        intervals = intervals and self._has_differences()
        titles = {name: heading(title) for name, title in self._titles().items()}
        note = self._note("Figures in parentheses are quoted, and", titles, intervals, usual_name)
        header = ["Method", *titles.values()]
        if intervals and self.headline:
            header.append(f"{titles[self.headline]} difference")
        label = "-".join(re.findall(r"[a-z0-9]+", f"{self.title.partition(':')[0]} {self.lines[0].data}".lower()))
        groups = self._groups()
        rows = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escaped(f'{self.title}. {note}')}}}",
            rf"\label{{tab:{label}}}",
            rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
            r"\toprule",
            " & ".join(map(escaped, header)) + r" \\",
        ]
        for group in groups:
            rows.append(r"\midrule")
            if len(groups) > 1:
                place = escaped(", ".join(filter(None, [group[0].data, group[0].split])))
                rows.append(rf"\multicolumn{{{len(header)}}}{{l}}{{\emph{{{place}}}}} \\")
            for line in group:
                cells = [_latex_figure(figure, _is_best(figure, name, group)) for name, figure in line.figures.items()]
                if intervals:
                    cells.append(f"${line.difference}$" if line.difference else self._difference(line)[0])
                rows.append(" & ".join([escaped(usual_name(line.name)), *cells]) + r" \\")
            if any(chances := _chances(group[0])):
                rows.append(" & ".join(["Chance", *chances, *[""] * intervals]) + r" \\")
        return "\n".join([*rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])

    def write(self, folder: Path) -> None:
        """Write the table as Markdown, LaTeX and CSV.

        Args:
            folder: The folder for the files.
        """
        write_whole(folder / "results.md", self.markdown())
        write_whole(folder / "results.tex", self.latex())
        write_whole(folder / "results-intervals.tex", self.latex(intervals=True))
        header = ["data", "split", "method", "runs", "figure", "mean", "standard_error", "quoted", "recipe"]
        header += ["baseline", "difference", "difference_low", "difference_high", "chance"]
        rows = []
        for line in self.lines:
            for name, figure in line.figures.items():
                row: list[Any] = [line.data, line.split, line.name, line.runs, name]
                row += [figure.mean, figure.standard_error, figure.quoted, line.recipe]
                if line.difference and name == self.headline:
                    row += [self.baseline, line.difference.mean, line.difference.low, line.difference.high]
                else:
                    row += [None] * 4
                rows.append([*row, figure.chance])
        write_table(folder / "results.csv", header, rows)

    def _groups(self) -> list[list[Line]]:
        """The lines of each data set and split."""
        groups: dict[tuple[str, str], list[Line]] = {}
        for line in self.lines:
            groups.setdefault((line.data, line.split), []).append(line)
        return list(groups.values())

    def _has_splits(self) -> bool:
        return any(line.split for line in self.lines)

    def _has_differences(self) -> bool:
        return self.baseline is not None and any(line.name != self.baseline for line in self.lines)

    def _titles(self) -> dict[str, str]:
        """Each figure's heading: the last part of its name, unless two would then be the same."""
        titles = {}
        for name in self.lines[0].figures:
            short = name.removeprefix(OPEN) if "pida." in name else name.rpartition(".")[2]
            titles[name] = f"open {short}" if name.startswith(OPEN) else short
        if len(set(titles.values())) < len(titles):
            return {name: name for name in titles}
        return titles

    def _header(self) -> list[str]:
        titles = self._titles()
        header = ["data", "split"] if self._has_splits() else ["data"]
        header += ["method", "recipe", "runs", *titles.values()]
        if self.headline and self._has_differences():
            header.append(f"{titles[self.headline]} difference")
        return header

    def _labels(self, line: Line) -> list[str]:
        place = [line.data, line.split] if self._has_splits() else [line.data]
        runs = f"{line.runs} ({len(line.failures)} failed)" if line.failures else str(line.runs)
        if line.repeats:
            runs += f" ({line.runs - line.repeats} distinct)"
        return [*place, line.name, line.recipe, runs]

    def _difference(self, line: Line) -> list[str]:
        """The line's last cell, if the table has that column."""
        if not self._has_differences():
            return []
        if line.name == self.baseline:
            return ["baseline"]
        return [str(line.difference or "n/a")]

    def _protocol(self) -> list[str]:
        """How the figures were measured, in sentences."""
        counts = " or ".join(map(str, sorted({line.runs for line in self.lines})))
        split = "Test split" if self.split == "test" else "Validation split, which also chose the checkpoints"
        has_errors = any(line.runs - line.repeats > 1 for line in self.lines)
        sentences = [f"{split}; {'mean ± standard error' if has_errors else 'mean'} over {counts} run(s)."]
        if self.top_k > 1:
            sentences.append(f"A hit is the true pair among the top {self.top_k}, except in Causal's protocol.")
        if self.world == "open":
            sentences.append("Every pair is a candidate (open world).")
        if self.world == "both":
            sentences.append("Columns marked open have every pair as a candidate; the others are closed world.")
        if self.feasibility:
            words = Path(self.feasibility["words"]).name
            threshold = self.feasibility["threshold"]
            bar = "a threshold chosen on validation" if threshold is None else f"{threshold:g}"
            sentences.append(f"The open world then drops unseen pairs whose feasibility by {words} is below {bar}.")
        return sentences

    def _note(
        self, quoted_figures: str, titles: dict[str, str], with_differences: bool, spell: Callable[[str], str] = str
    ) -> str:
        sentences = self._protocol()
        sentences += dict.fromkeys(note for line in self.lines for note in line.notes)
        if repeated := dict.fromkeys(spell(line.name) for line in self.lines if line.repeats):
            sentences.append(f"Seeds of {', '.join(repeated)} gave the same run, which counts once in an error.")
        for name, metric in self.checkpoints.items():
            sentences.append(f"The column {titles[name]} is from the checkpoint with the best validation {metric}.")
        if with_differences:
            baseline = spell(self.baseline or "")
            sentences.append(f"Differences are from {baseline}, with a 95% paired bootstrap interval over pairs.")
            reasons = [line.why_no_difference for line in self.lines if line.name != self.baseline]
            for reason in dict.fromkeys(filter(None, reasons)):
                sentences.append(f"A difference is missing because {reason}.")

        rows_by_features: dict[str, list[str]] = {}
        for line in self.lines:
            rows_by_features.setdefault(line.features, []).append(spell(line.name))
        if len(rows_by_features) > 1:
            given = [f"{', '.join(dict.fromkeys(rows))} had {features}" for features, rows in rows_by_features.items()]
            sentences.append(f"The features differ: {'; '.join(given)}.")
        elif self.lines[0].features:
            sentences.append(f"Every row had {self.lines[0].features}.")
        if self.sources:
            sentences.append(f"{quoted_figures} were not measured here: {'; '.join(self.sources)}.")
        return " ".join(sentences)


def _chances(line: Line) -> list[str]:
    return ["" if figure.chance is None else f"{figure.chance:.2f}" for figure in line.figures.values()]


def _markdown_text(text: str) -> str:
    return re.sub(r"([|<*\\])", r"\\\1", text)


def _latex_figure(figure: Figure, bold: bool) -> str:
    text = "n/a" if figure.mean is None else f"{figure.mean:.{figure.decimals}f}"
    if bold:
        text = rf"\textbf{{{text}}}"
    if figure.standard_error is not None:
        text += rf" $\pm$ {figure.standard_error:.{figure.decimals}f}"
    if figure.quoted is not None:
        text += rf" {{\scriptsize ({figure.quoted:.1f})}}"
    return text


def _is_best(figure: Figure, name: str, group: list[Line]) -> bool:
    """Means that are printed alike tie."""
    plain_name = name.removeprefix(OPEN)
    if figure.mean is None or len(group) < 2 or plain_name in _NONE_IS_BETTER:
        return False
    means = [line.figures[name].mean for line in group]
    defined = [mean for mean in means if mean is not None]
    best = min(defined) if plain_name.startswith(_LOWER_IS_BETTER) else max(defined)
    return round(figure.mean, figure.decimals) == round(best, figure.decimals)

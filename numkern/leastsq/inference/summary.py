"""The table of a regression, as text and as HTML."""

import html
from typing import Any, NamedTuple

import numpy as np


class Section(NamedTuple):
    """What is said about one target."""

    title: str
    #: The first row is the heading, and the first column the names.
    cells: list[list[str]]
    notes: list[str]

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.cells)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])]).rstrip()
            for name, *values in self.cells
        ]
        return "\n".join([self.title, *lines, *self.notes])

    def html(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row(cells, "td") for cells in self.cells[1:])
        table = f"<caption>{html.escape(self.title)}</caption>{row(self.cells[0], 'th')}{body}"
        return f"<table>{table}</table><p>{'<br>'.join(map(html.escape, self.notes))}</p>"


class Summary:
    def __init__(self, sections: list[Section]) -> None:
        self._sections = sections

    @classmethod
    def of(cls, fit: Any, level: float, targets: tuple[str, ...]) -> "Summary":
        """From a `Regression`."""
        bounds, tail = fit.conf_int(level), 50 * (1 - level)
        columns = fit.params, fit.stderr, fit.tvalues, fit.pvalues, bounds[..., 0], bounds[..., 1]
        numbers = np.stack(columns, axis=-1).reshape(len(fit.names), len(targets), len(columns))
        heading = ["", "estimate", "std. error", "t", "p", f"{tail:g}%", f"{100 - tail:g}%"]
        formats = ".6g", ".6g", ".2f", ".3g", ".6g", ".6g"
        sections = []
        for t, target in enumerate(targets):
            cells = [heading]
            for name, identified, values in zip(fit.names, fit.identified, numbers[:, t]):
                cells.append([name + ("" if identified else " *"), *map(format, values, formats)])
            r2, adjusted, sigma = (np.ravel(value)[t] for value in (fit.r2, fit.adjusted_r2, fit.sigma))
            notes = [
                f"Residual deviation {sigma:.6g} on {fit.df_resid:,} degrees of freedom",
                f"R² {r2:.4f}, adjusted {adjusted:.4f}",
            ]
            if not fit.identified.all():
                notes.append("* not identified by the data: the estimate is that of least norm")
            subject = f" of {target}" if target else ""
            title = f"Least squares{subject} on {fit.rows:,} rows, with {fit.cov} standard errors"
            sections.append(Section(title, cells, notes))
        return cls(sections)

    def __repr__(self) -> str:
        return "\n\n".join(section.text() for section in self._sections)

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self._sections)

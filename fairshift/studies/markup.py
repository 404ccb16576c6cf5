"""Tables as Markdown and as LaTeX. Users' labels stay text in both."""

import re

from fairshift.results.summary import Table

_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "\n": " "}
    | {"±": r"$\pm$", "−": "$-$", "λ": r"$\lambda$", "ω": r"$\omega$", "γ": r"$\gamma$"}
)


def markdown(table: Table) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", " ".join(words.split()))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    rule = ["---"] * table.keys + ["---:"] * (len(table.columns) - table.keys)
    grid = "\n".join(map(line, [table.columns, rule, *table.rows]))
    title = [f"## {text(table.title)}"] if table.title else []
    return "\n\n".join([*title, grid, *map(text, table.notes)]) + "\n"


def latex(table: Table) -> str:
    """Needs the booktabs package."""

    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    caption = " ".join(filter(None, [table.title and f"{table.title}.", *table.notes]))
    columns = "l" * table.keys + "r" * (len(table.columns) - table.keys)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(_LATEX)}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.columns), r"\midrule"]
    lines += [*map(line, table.rows), r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"

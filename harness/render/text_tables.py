"""Tables as Markdown and LaTeX. Names stay text in both."""

import re

from harness.render.tables import Table

_LATEX_WORDS = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum"}
_LATEX_WORDS |= {"<": "textless", ">": "textgreater", "|": "textbar"}


def markdown_text(text: str) -> str:
    # An underscore within a word starts no emphasis, and names are full of them.
    return re.sub(r"[\\`*\[\]<>|&#~$@]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def markdown_table(table: Table) -> str:
    lines = [" | ".join(map(markdown_text, row)) for row in (table.header, *table.rows)]
    lines.insert(1, " | ".join("---" for _ in table.header))
    return f"**{markdown_text(table.title)}**\n\n" + "".join(f"| {line} |\n" for line in lines)


def _latex_text(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        if match[0] in _LATEX_WORDS:
            return f"\\{_LATEX_WORDS[match[0]]}{{}}"
        return f"{{{match[0]}}}" if match[0] in "[]*" else "\\" + match[0]

    return re.sub(r"[\\~^<>|&%$#_{}\[\]*]", escaped, " ".join(text.split()))


def latex_table(table: Table) -> str:
    header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in (table.header, *table.rows))
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{_latex_text(table.title)}}}"]
    lines += [
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        r"\hline",
        header,
        r"\hline",
        *rows,
        r"\hline",
    ]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])

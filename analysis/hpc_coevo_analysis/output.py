"""Writing a report's files, and removing those of an earlier report that would now mislead."""

import base64
import io
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import matplotlib
import pandas as pd

from hpc_coevo_analysis import formats
from hpc_coevo_analysis.figures import style
from hpc_coevo_analysis.wording import encodable

_DPI = 200  # of the PNG files, and of images inside the PDF files
_SCREEN_DPI = 112  # at which a figure's 8-point text matches the page's small text
_LONGEST_NAME = 60  # characters of a section's title that go into a file's name


class Picture(NamedTuple):
    """A drawn figure, as the page embeds it."""

    name: str
    caption: str
    png: str  # in base 64
    width: int  # in pixels


class Output:
    """A report's folder, which remembers what has been written to it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: list[str] = []

    def write(self, name: str, content: str | bytes) -> Path:
        """Write a file at the relative path `name`, and give its whole path."""
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encodable(content).encode() if isinstance(content, str) else content)
        self._written.append(name)
        return path

    def table(self, name: str, table: pd.DataFrame, csv_only: bool = False) -> None:
        """Write a table as CSV, Markdown and LaTeX, unless it is empty."""
        if table.empty:
            return
        self.write(f"tables/{name}.csv", formats.to_csv(table))
        if not csv_only:
            self.write(f"tables/{name}.md", formats.to_markdown(table))
            self.write(f"tables/{name}.tex", formats.to_latex(table))

    def figure(self, prefix: str, drawing: style.Drawing) -> Picture:
        """Draw a figure, and write it as PNG and PDF under a name that begins with `prefix`."""
        plain_prefix = re.sub("[^a-z0-9]+", "-", prefix.lower())[:_LONGEST_NAME].strip("-")
        name = f"{plain_prefix}-{drawing.name}"
        png, pdf = io.BytesIO(), io.BytesIO()
        with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings(action="ignore"):
            figure = drawing.draw()
            figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
            figure.set_layout_engine(None)  # it is laid out now
            figure.savefig(pdf, format="pdf", dpi=_DPI, metadata={"CreationDate": None})
        self.write(f"figures/{name}.png", png.getvalue())
        self.write(f"figures/{name}.pdf", pdf.getvalue())
        width = round(figure.get_figwidth() * _SCREEN_DPI)
        return Picture(name, drawing.caption, base64.b64encode(png.getvalue()).decode(), width)

    def remove_outdated(self) -> None:
        """Remove what an earlier report wrote and this one did not. Users' own files stay."""
        listing = self._folder / ".report-files"
        earlier = set(listing.read_text().splitlines()) if listing.exists() else set()
        for path in [*self._folder.glob("figures/*"), *self._folder.glob("tables/*")]:
            name = path.relative_to(self._folder).as_posix()
            if name in earlier and name not in self._written:
                path.unlink()
        listing.write_text("\n".join(self._written))

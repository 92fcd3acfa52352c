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

_DPI, _SCREEN_DPI = 200, 112


class Picture(NamedTuple):
    name: str
    caption: str
    png: str  # in base 64
    width: int


class Output:
    def __init__(self, folder: Path) -> None:
        self._folder, self._written = folder, list[str]()

    def write(self, name: str, content: str | bytes) -> Path:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self._written.append(name)
        return path

    def table(self, name: str, table: pd.DataFrame, for_reading: bool = True) -> None:
        if len(table):
            self.write(f"tables/{name}.csv", formats.to_csv(table))
        if len(table) and for_reading:
            self.write(f"tables/{name}.md", formats.to_markdown(table))
            self.write(f"tables/{name}.tex", formats.to_latex(table))

    def figure(self, prefix: str, drawing: style.Drawing) -> Picture:
        name = re.sub("[^a-z0-9]+", "-", prefix.lower())[:60].strip("-") + f"-{drawing.name}"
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
        listing = self._folder / ".report-files"
        earlier = set(listing.read_text().splitlines()) if listing.exists() else set()
        for path in [*self._folder.glob("figures/*"), *self._folder.glob("tables/*")]:
            name = path.relative_to(self._folder).as_posix()
            if name in earlier and name not in self._written:
                path.unlink()
        listing.write_text("\n".join(self._written))

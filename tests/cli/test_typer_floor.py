"""The oldest typer that pyproject.toml allows works with the click that pip chooses for it."""

import os
import re
import subprocess
import sys

from support import ROOT, command


def test_the_oldest_typer_runs_the_commands(tmp_path):
    floor = re.search(r'"typer>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())[1]
    site = tmp_path / "site"
    install = "install", "--quiet", "--no-compile", "--target", site, f"typer=={floor}"
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    path = os.pathsep.join([str(site), str(ROOT)])
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}
    version = "import typer; print(typer.__version__)"
    assert command("-c", version, program=[sys.executable], **options).stdout.startswith(floor)
    assert "report" in command("--help", **options).stdout
    assert "--set KEY=VALUE" in command("run", "--help", **options).stdout
    assert "wrote search.toml" in command("init", "search.toml", "--search", **options).stdout
    assert "Missing argument" in command("run", status=2, **options).stderr

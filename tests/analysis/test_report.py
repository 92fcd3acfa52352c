import doctest
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import hpc_coevo
import hpc_coevo_analysis
from hpc_coevo_analysis import AnalysisError, load, report
from hpc_coevo_analysis.formats import to_latex
from hpc_coevo_analysis.grouping import panels_of
from support import ROOT, SMALL_RING, command, interrupted, need

pytestmark = pytest.mark.xdist_group("analysis")

NAMES = "<b>a_b & 5%", "=1+1", "[x] $a$ \\ | #{}~^ \N{GREEK SMALL LETTER ALPHA} é 中文 🙂"
SEARCH = {
    "algorithm": "ga",
    "problem.name": "max-ones",
    "problem.size": 30,
    "search.population": 20,
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    rings = SMALL_RING | {"sweep": {"ring.cells": [2, 3], "ring.radius": [0, 1]}}
    budgets = zip(NAMES, (3000, 30, 31), strict=True)
    searches = [SEARCH | {"name": name, "search.budget": budget} for name, budget in budgets]
    variants = [rings, SMALL_RING | {"algorithm": "canonical-ae"}, *searches]
    hpc_coevo.run({"trials": 5, "variants": variants}, out)
    return out


@pytest.fixture(scope="module")
def written(sweep, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    command("report", sweep, "--out", out)
    return out


def test_tables_are_tidy_and_a_run_found_twice_counts_once(sweep):
    study = load(sweep, sweep / "runs")
    assert len(study.runs) == 40
    chosen = study.runs[study.runs["ring.cells"] == 3]
    result = hpc_coevo.load_result(chosen["path"].iloc[0])
    assert chosen["test_l1"].iloc[0] == result.summary["test_l1"]
    history = study.history(chosen)
    assert len(history) == 10 * 3 * 6
    last = history.query("generation == 6 and cell == 2")["l1"].iloc[0]
    assert last == result.arrays("history")["l1"][5, 2]


def test_the_tables_hold_the_runs_numbers(sweep, written):
    runs = load(sweep).runs
    row = pd.read_csv(written / "tables/autoencoders.csv").set_index("method").loc["canonical-ae"]
    assert row["median L1"] == pytest.approx(
        runs.query("algorithm == 'canonical-ae'")["test_l1"].median()
    )
    searches = pd.read_csv(written / "tables/optimisers.csv").set_index("method")
    assert searches.loc["'=1+1", ["solved", "mean evals", "ERT"]].tolist() == [0, 30, np.inf]
    tests = pd.read_csv(written / "tables/comparisons.csv").query("measure == 'evaluations'")
    assert tests["verdict"].tolist() == ["worse", "worse", "undecided"]  # failing early is no win
    assert tests["corrected p"].iloc[0] == pytest.approx(3 * tests["rank-sum p"].iloc[0])
    steps = pd.read_csv(written / "tables/iohanalyzer-max.csv").groupby(["algorithm_id", "run_id"])
    assert steps["evaluations"].last()["'=1+1"].tolist() == [30] * 5


def test_every_figure_is_a_pdf_and_a_png_in_a_self_contained_page(written):
    page, pictures = (written / "index.html").read_text(), list(written.glob("figures/*.png"))
    assert page.count("src=") == page.count('src="data:image/png') == len(pictures) == 11
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in pictures)


def test_names_stay_text(written):
    page = (written / "index.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;a_b &amp; 5%" in page
    assert r"&lt;b&gt;a\_b &amp; 5%" in (written / "tables/optimisers.md").read_text()
    assert (
        r"\textless{}b\textgreater{}a\_b \& 5\%" in (written / "tables/optimisers.tex").read_text()
    )
    for path in written.glob("tables/*.csv"):
        assert ",=" not in path.read_text()


def compile_latex(body, folder):
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (folder / "t.tex").write_text(document)
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=folder, check=True, timeout=60)
    assert (folder / "t.pdf").exists()


def test_the_latex_compiles(written, tmp_path):
    need("pdflatex")
    body = "\n\n".join(path.read_text() for path in written.glob("tables/*.tex"))
    assert body.count("tabular") == 8
    compile_latex(body, tmp_path)


def test_any_character_compiles_and_names_stay_distinct(tmp_path):
    need("pdflatex")
    codes = [*range(0x500), *range(0x1E00, 0x2300), 0x4E2D, 0x6587, 0xD800, 0xFEFF, 0x1F642]
    names = ["".join(map(chr, codes[start : start + 16])) for start in range(0, len(codes), 16)]
    tabular = to_latex(pd.DataFrame({"name": names}, dtype=object))
    compile_latex(tabular, tmp_path)
    assert tabular.isascii()
    names = ["\N{GREEK SMALL LETTER ALPHA}=1", "Müller", "中", "文", "a--b"]
    assert to_latex(pd.DataFrame({"name": names})).splitlines()[4:9] == [
        r"$\alpha$=1 \\",
        r"M\"{u}ller \\",
        r"{[}U+4E2D{]} \\",
        r"{[}U+6587{]} \\",
        r"a-{}-{}b \\",
    ]


def test_one_of_anything_is_singular(tmp_path):
    hpc_coevo.run(SEARCH, tmp_path)
    page = report(tmp_path, tmp_path / "report", figures=2).read_text()
    assert "1 finished run from" in page and "1 more figure." in page


def test_the_examples_in_docstrings_and_docs_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hpc_coevo.run(SMALL_RING | {"trials": 2, "sweep": {"ring.cells": [2, 3]}}, "runs/a")
    hpc_coevo.run(SEARCH | {"trials": 2}, "runs/b")
    public = {name: getattr(hpc_coevo_analysis, name) for name in hpc_coevo_analysis.__all__}
    for name, thing in public.items():
        examples = doctest.DocTestParser().get_doctest(thing.__doc__, public, name, None, None)
        outcome = doctest.DocTestRunner().run(examples)
        assert outcome.attempted and not outcome.failed
    exec(re.search(r"```python(.*?)```", (ROOT / "docs/analysis.md").read_text(), re.DOTALL)[1])
    assert "ring.cells" in (tmp_path / "report/index.html").read_text()


def test_by_and_against_steer_the_comparison(sweep):
    study = load(sweep)
    panels = panels_of(study, ["cells"], "canonical-ae")
    rings = [panel for panel in panels if panel.trains and len(panel.groups) > 1]
    assert [panel.label[-8:] for panel in rings] == ["radius=0", "radius=1"]
    assert [g.label for g in rings[0].groups] == [
        "canonical-ae",
        "lipi-ae cells=2",
        "lipi-ae cells=3",
    ]
    assert rings[0].baseline.label == "canonical-ae"
    assert panels_of(study, (), "cells=2,radius=0")[0].baseline.label == "lipi-ae cells=2 radius=0"
    assert panels_of(study, (), "=1+1")[1].baseline.label == "=1+1"
    for by, against in (["cels"], None), ((), "nobody"), ((), "lipi-ae"):
        with pytest.raises(AnalysisError):
            panels_of(study, by, against)


def test_other_data_under_the_same_name_is_never_pooled(tmp_path):
    settings = {
        "algorithm": "canonical-ae",
        "data.source": tmp_path / "x.npy",
        "training.generations": 1,
    }
    for seed in 1, 2:
        np.save(tmp_path / "x.npy", np.random.default_rng(seed).random((20, 3)))
        hpc_coevo.run(settings | {"sweep": {"seed": [1, 2]}}, tmp_path / "out")
    panels = panels_of(load(tmp_path / "out"))
    assert [len(group.runs) for panel in panels for group in panel.groups] == [2, 2]
    assert panels[0].label != panels[1].label


def test_a_file_is_one_task_however_it_is_spelt_but_other_units_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.random.default_rng(0).random((20, 3)) * [1, 10, 100])
    settings = {"algorithm": "canonical-ae", "sweep": {"data.scaling": ["global", "columns"]}}
    for trials, name in (2, "x.npy"), (3, "./x.npy"):
        hpc_coevo.run(settings | {"trials": trials, "data.source": name}, "checkpoints")
    panels = panels_of(load("checkpoints"), ["scaling"], "scaling=global")
    assert [[len(group.runs) for group in panel.groups] for panel in panels] == [[3], [3]]


def test_trials_that_stop_at_the_target_tie_in_fitness(tmp_path):
    settings = {"trials": 5, "problem": {"name": "sphere", "size": 2, "target": 20}}
    hpc_coevo.run(settings | {"sweep": {"algorithm": ["ga", "one-plus-one-es"]}}, tmp_path)
    report(tmp_path, tmp_path / "report", figures=0)
    row = pd.read_csv(tmp_path / "report/tables/comparisons.csv").iloc[0]
    assert (row["measure"], row["A"], row["rank-sum p"]) == ("best_fitness", 0.5, 1)


@pytest.mark.parametrize("extreme", [-np.inf, np.inf])
def test_infinite_fitness_failures_and_no_target_are_reported(tmp_path, extreme):
    problem = {"fitness": lambda x: extreme if x[0] else np.nan, "size": 30, "goal": "max"}
    settings = {"problem": problem, "search.budget": 100, "trials": 3}
    hpc_coevo.run(settings | {"sweep.algorithm": ["daga-auto", "ga", "daga"]}, tmp_path / "runs")
    assert " of 300 evaluations failed" in report(tmp_path / "runs", tmp_path / "out").read_text()
    table = pd.read_csv(tmp_path / "out/tables/optimisers.csv")
    assert (table["mean"] == extreme).all() and "solved" not in table


def test_a_half_done_sweep_says_what_it_lacks(tmp_path):
    results = hpc_coevo.run(SEARCH | {"trials": 5}, tmp_path)
    report(tmp_path, tmp_path / "report", figures=1)
    results[0].path.unlink()
    results[1].path.write_bytes(results[1].path.read_bytes()[:3000])
    broken = {"algorithm": "ga", "problem": {"fitness": lambda x: 1 / 0, "size": 3, "goal": "max"}}
    with pytest.raises(hpc_coevo.RunsFailed):
        hpc_coevo.run(broken, tmp_path)
    page = report(tmp_path, tmp_path / "report", figures=0).read_text()
    assert all(
        text in page for text in ("1 missing", "1 unreadable", "1 failed", "ZeroDivisionError")
    )
    row = pd.read_csv(tmp_path / "report/tables/optimisers.csv").iloc[0]
    assert (row["trials"], row["unfinished"]) == (3, 2)
    assert not list(tmp_path.glob("report/figures/*"))
    shutil.rmtree(tmp_path / "runs")
    assert "5 missing" in report(tmp_path, tmp_path / "report").read_text()


def test_an_unfinished_run_shows_what_its_claim_says(tmp_path):
    interrupted(SMALL_RING, tmp_path)
    ((state, detail),) = load(tmp_path).unfinished[["state", "detail"]].to_numpy()
    (path,) = tmp_path.glob("state/*.claim")
    claim = json.loads(path.read_text())
    assert (state, detail) == ("stopped", f"at {claim['progress']}")
    assert "1 stopped" in report(tmp_path, tmp_path / "report").read_text()

    path.write_text(json.dumps(claim | {"stopped": False, "host": "node7", "updated": 86_400}))
    page = report(tmp_path, tmp_path / "report").read_text()
    assert "1 running or killed" in page and "on node7, 1970-01-02 00:00:00 UTC" in page

    path.with_suffix(".failure").write_text(json.dumps("bad \udcff byte"))
    assert r"bad \udcff byte" in report(tmp_path, tmp_path / "report").read_text()

    (tmp_path / "runs").mkdir(exist_ok=True)
    (tmp_path / "runs" / f"{path.stem}.h5").touch()
    assert load(tmp_path).unfinished["state"].tolist() == ["unreadable"]


def test_the_daga_papers_figures(tmp_path):
    quick = {"trials": 1, "search.learning_rate": 0.1, "problem.pattern": "BXXB"}
    hpc_coevo.run(ROOT / "configs/daga/figures2-3.toml", tmp_path, quick)
    hpc_coevo.run(ROOT / "configs/daga/figure1a.toml", tmp_path)
    hpc_coevo.run(ROOT / "configs/daga/figure1b.toml", tmp_path, {"trials": 1})
    report(tmp_path, tmp_path / "report")
    kinds = {path.stem.rpartition("-")[2] for path in tmp_path.glob("report/figures/*.pdf")}
    assert kinds >= {"transitions", "hamming", "saved", "samples"}
    generations = load(tmp_path).runs.set_index("name")["generations"]
    saved = pd.read_csv(tmp_path / "report/tables/transfer.csv").set_index("method")["saved"]
    assert saved["after XB"] == generations["afresh"] - generations["after XB"]


def test_the_analysis_installs_and_reports_on_its_own(sweep, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    install = "install", "--quiet", "--no-compile", ROOT / "analysis"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    installed = {path.name for path in tmp_path.glob("env/lib/*/site-packages/*")}
    assert not installed & {"torch", "numba", "mpi4py", "submitit", "hpc_coevo"}
    reporter = tmp_path / "env/bin/hpc-coevo-report"
    subprocess.run([reporter, sweep, "--figures", "1"], cwd=tmp_path, check=True)
    assert "40 finished runs" in (tmp_path / "report/index.html").read_text()

import bz2
import gzip
import lzma
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp

from hpc_coevo.errors import UserError
from hpc_coevo.problems.dimacs import read_dimacs
from hpc_coevo.problems.knapsack_files import read_knapsack

CNF = "p cnf 3 2\n1 -2 0\n2 3 0\n"
NUMBERED = "3\n0 6 5\n1 4 3\n2 3 3\n7\n"
ORLIB = "3 2 11.5\n4.5 7 1\n1 2 3\n3 2 1\n3 5\n"


def written(tmp_path, text, name="x.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        CNF,
        "\ufeffA title\r\nc \u00e9\r\nP  CNF\t3 2\r\n\r\n1 -2\r\n0 2\r\nc x\r\n3 0\r\n%\r\n0\r\n",
        CNF + "0",
    ],
)
def test_cnf_as_it_is_found(tmp_path, text):
    assert read_dimacs(written(tmp_path, text)).clauses == [[1, -2], [2, 3]]


@pytest.mark.parametrize(
    "text", ["p wcnf 2 3 9\n9 1 2 0\n3 -1 0\n4 -2 0\n", "c{\nh 1 2 0\n3 -1 0\n4 -2 0\n"]
)
def test_a_broken_hard_clause_costs_more_than_all_soft_ones(tmp_path, text):
    problem = read_dimacs(written(tmp_path, text))
    assert problem(np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.uint8)).tolist() == [8, 3, 4, 7]
    assert problem.space.goal == "min"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CNF[:-3], "line 3: the clause has no closing 0"),
        (CNF[:-6], "line 2: the file ends after 1 of the header's 2 clauses"),
        (CNF[:-6] + "0\n", "line 3: clause 2 of 2 is empty"),
        (CNF + "1 0\n", "line 4: there are more than the header's 2"),
        (CNF.replace("2 3", "2 4"), "line 3: literal 4 is outside"),
        (CNF.replace("-2", "x"), "line 2: 'x' is not a whole number"),
        ("p cnf 4000000000 1\n1 0\n", "line 1: the header claims 4,000,000,000 variables"),
        (CNF[10:], "line 1: there is no p cnf header"),
        ("h 1 2\nh 3 0\n", "line 1: the clause has no closing 0"),
    ],
)
def test_bad_dimacs_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=re.escape(f"x.txt, {message}")):
        read_dimacs(written(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "instance"),
    [
        (ORLIB, None),
        ("My knapsack\r\n\r\n" + ORLIB.replace(" ", "\t"), 1),
        ("2\n1 1 0\n1 1 1\n" + ORLIB, 2),
        (
            "Prose\n2 2 // an example\n+++\nproblem A.DAT\n+++\n"
            "2 3\n4.5 7 1\n3 5\n1 2 3\n3 2 1\n11.5\n",
            "a",
        ),
    ],
)
def test_knapsack_layouts(tmp_path, text, instance):
    problem = read_knapsack(written(tmp_path, text), instance)
    assert problem(np.array([[1, 1, 0], [0, 0, 1], [1, 1, 1]], np.uint8)).tolist() == [11.5, 1, -4]
    assert problem.optimum == 11.5


@pytest.mark.parametrize("text", ["3 5\n4 1\n7 2\n1 3\n", "\n3\n5\n\n4 1\n7 2\n1 3\n1 1 0\n"])
def test_knapsack_pairs(tmp_path, text):
    problem = read_knapsack(written(tmp_path, text), None)
    assert (problem.profits.tolist(), problem.weights.tolist()) == ([4, 7, 1], [[1, 2, 3]])


@pytest.mark.parametrize("text", [NUMBERED, "3 7\n1 6 5\n2 4 3\n3 3 3\n"])
def test_numbered_items(tmp_path, text):
    problem = read_knapsack(written(tmp_path, text, "items.in"), None)
    every_choice = np.indices((2, 2, 2), np.uint8).reshape(3, -1).T
    assert problem(every_choice).tolist() == [0, 3, 4, 7, 6, -1, -1, -4]


@pytest.mark.parametrize(("library", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_instances_may_be_compressed(tmp_path, library, suffix):
    def packed(text, name, end=None):
        path = tmp_path / f"{name}.{suffix}"
        path.write_bytes(library.compress(text.encode())[:end])
        return path

    assert read_dimacs(packed(CNF, "f.cnf")).clauses == [[1, -2], [2, 3]]
    assert read_dimacs(packed("3 -1 0\nh 1 2 0\n", "f.wcnf")).weights == [3, 4]
    assert read_knapsack(packed(ORLIB, "k.txt"), None).optimum == 11.5
    with pytest.raises(UserError, match="cut short"):
        read_dimacs(packed("3 -1 0\nh 1 2 0\n", "f.wcnf", -4))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ORLIB[:-3], "line 5: the file ends 1 number short"),
        (ORLIB + "7\n", "line 6: there is more than the header announces: 1 number"),
        (ORLIB.replace("4.5", "4,5"), "line 2: '4,5' is not a number"),
        (ORLIB.replace("11.5", "50"), "line 1: the stated optimum 50 is impossible"),
        (ORLIB.replace("\n", " "), "line 1: the layout is ambiguous"),
        ("2 1\n5 1\n1 1\n1 1\n", "line 1: the layout is ambiguous"),
        (NUMBERED[:-2], "line 4: the file ends 1 number short of the capacity"),
        (NUMBERED.replace("2 3 3", "5 3 3"), "line 4: this should be item 2"),
        ("4000000000 1 0\n1\n", "line 1: there cannot be 4000000000 items"),
        ("2\n" + ORLIB * 2, "set problem.instance to a number from 1 to 2"),
    ],
)
def test_bad_knapsacks_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        read_knapsack(written(tmp_path, text), None)


@given(st.integers(0, len(CNF) - 2), st.integers(0, len(ORLIB) - 2))
def test_no_truncation_goes_unnoticed(tmp_path_factory, cnf, orlib):
    folder = tmp_path_factory.mktemp("cut")
    with pytest.raises(UserError):
        read_dimacs(written(folder, CNF[:cnf]))
    with pytest.raises(UserError):
        read_knapsack(written(folder, ORLIB[:orlib]), None)


@given(
    st.lists(
        st.sampled_from(
            ["0", "1", "2", "-1", "1.5", "h", "p cnf", "p wcnf", "%", "\n", "\n", "problem"]
        )
    )
)
def test_any_text_gives_a_problem_or_a_message(tmp_path_factory, words):
    path = written(tmp_path_factory.mktemp("any"), " ".join(words), "x.wcnf")
    for reader in read_dimacs, lambda path: read_knapsack(path, 1):
        try:
            problem = reader(path)
            assert np.isfinite(problem(np.ones((1, problem.space.size), np.uint8)))
        except UserError as error:
            assert "x.wcnf" in str(error)


def exact(costs, rows, low, high):
    options = {"integrality": 1, "bounds": (0, 1), "options": {"mip_rel_gap": 0}}
    return (
        milp(costs, constraints=LinearConstraint(rows, low, high), **options)
        .x.round()
        .astype(np.uint8)
    )


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("uf20-01.cnf", 91),
        ("par8-1-c.cnf", 254),
        ("ais6.cnf", 581),
        ("MANN_a9.clq.wcnf", 29),
        ("auctions_*.wcnf", 61169),
    ],
)
def test_an_exact_solver_reaches_the_published_optimum_of_a_formula(instances, name, optimum):
    problem = read_dimacs(instances(name))
    size, count = problem.space.size, len(problem.clauses)
    rows = np.hstack([np.zeros((count, size)), np.eye(count)])
    for row, clause in zip(rows, problem.clauses, strict=True):
        np.add.at(row, np.abs(clause) - 1, np.sign(clause))
    needed = [1 - sum(literal < 0 for literal in clause) for clause in problem.clauses]
    solution = exact([0] * size + list(problem.weights or [1] * count), rows, needed, np.inf)
    assert problem(solution[None, :size]) == optimum


@pytest.mark.parametrize("name", [*(f"uf100-0{n}.cnf" for n in range(1, 6)), "pret60_25.cnf"])
def test_public_formulas_agree_with_a_naive_reading(instances, name):
    problem = read_dimacs(instances(name))
    clauses = re.findall(
        r"^ *(-?\d+) +(-?\d+) +(-?\d+) +0", instances(name).read_text(), re.MULTILINE
    )
    solutions = problem.space.random(9, np.random.default_rng(0))
    expected = [
        sum(any(x[abs(int(v)) - 1] == (v[0] != "-") for v in c) for c in clauses) for x in solutions
    ]
    assert problem(solutions).tolist() == expected


@pytest.mark.parametrize(
    ("name", "instance", "optimum"),
    [
        *(
            ("mknap1.txt", n, best)
            for n, best in enumerate([3800, 8706.1, 4015, 6120, 12400, 10618, 16537], 1)
        ),
        ("mknap2.txt", "WEING8", 624319),
        ("mknap2.txt", 3, 141278),
        ("weing8.dat", None, 624319),
        ("daga_knapsack_500.dat", None, 10104),
        ("kplib_*.kp", None, 46537),
        ("knapPI_1_500_1000_1", None, 28857),
    ],
)
def test_an_exact_solver_reaches_the_published_optimum_of_a_knapsack(
    instances, name, instance, optimum
):
    problem = read_knapsack(instances(name), instance)
    solution = exact(-problem.profits, problem.weights, 0, problem.capacities)
    assert problem(solution[None]) == optimum
    assert problem.optimum in (None, optimum)


def test_every_problem_of_the_public_collections_loads(instances):
    assert all(read_knapsack(instances("mknap2.txt"), number).optimum for number in range(1, 49))
    for number in range(1, 31):
        problem = read_knapsack(instances("mknapcb1.txt"), number)
        assert (problem.weights.shape, problem.optimum) == ((5, 100), None)

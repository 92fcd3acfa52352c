"""`hpc-coevo report`, for machines that have only the analysis."""

import argparse

from hpc_coevo_analysis import AnalysisError, report


def main() -> None:
    description = "Write index.html, figures and tables for one or more results folders."
    parser = argparse.ArgumentParser("hpc-coevo-report", description=description)
    parser.add_argument("results", nargs="+", help="one or more results folders")
    parser.add_argument("--out", default="report", help="the folder to write to")
    parser.add_argument("--by", action="append", default=[], help="compare along this setting only")
    parser.add_argument("--against", help="the baseline: a name, an algorithm or KEY=VALUE")
    parser.add_argument("--figures", type=int, help="the most figures to draw")
    try:
        print(report(**vars(parser.parse_args())))
    except AnalysisError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()

"""The command line of the benchmarks that hold whole matrices of a corpus against scipy's."""

import ctensor as ct
import harness


def parse(parser):
    """Add the shared options to `parser`, read them, and set the thread count."""
    parser.add_argument("corpus", help="folder of .npz matrices")
    parser.add_argument("--threads", type=int, default=ct.get_num_threads())
    parser.add_argument("--dtype", default="float32", help="of whole matrices")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--matrices", help="pattern that matrix names must match")
    parser.add_argument("--operations", default="", help="pattern that operations must match")
    parser.add_argument("--borrowed", action="store_true", help="share scipy's index arrays")
    options = parser.parse_args()
    ct.set_num_threads(options.threads)
    print(f"{harness.machine()}; {options.threads} threads\n")
    return options


def matrices(options):
    for name, matrix in harness.corpus(options.corpus, options.matrices):
        yield name, harness.with_precision(matrix, options.dtype)


def print_speedups(heading, speedups):
    """Print each row's mean over scipy, and every matrix on which it is the slower."""
    rows = []
    for name, by in speedups.items():
        slower = [
            f"{matrix} {by[matrix]:.2f}" for matrix in sorted(by, key=by.get) if by[matrix] < 1
        ]
        rows.append(
            [name, harness.geometric_mean(by.values()), min(by.values()), ", ".join(slower)]
        )
    rows.append(["geometric mean", harness.geometric_mean(row[1] for row in rows), "", ""])
    harness.print_table([heading, "x scipy", "lowest", "slower on"], rows)


def adopt(matrix, options):
    return ct.sparse(matrix, copy=not options.borrowed)

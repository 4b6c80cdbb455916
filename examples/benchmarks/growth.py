"""How the default Bayesian fit grows with rows, features, classes, words and repeated fits. Compilation is left out."""

import warnings

from bench import environment, gaussian_classes, memory, peak_memory, seconds, show
from throughput import documents

from bayesnb import BayesianClassifier


def measured(name: str, X, y) -> list:
    BayesianClassifier(warmup=0, draws=2).fit(X, y)
    model = BayesianClassifier(random_state=0)
    (time,) = seconds(lambda: model.fit(X, y))
    return [name, f"{time:.2f}", model.diagnose().ok, f"{peak_memory():,.0f}"]


def main() -> None:
    warnings.simplefilter("ignore")
    X, y = gaussian_classes(1000, 2, 2)
    sizes = []
    for seed in range(220):
        BayesianClassifier(chains=2, warmup=20, draws=20, random_state=seed).fit(X[seed:], y[seed:])
        sizes.append(memory())
    print(f"200 refits grew the process by {sizes[-1] - sizes[19]:.1f} MB\n", flush=True)

    shapes = [(1_000, 2, 2), (10_000, 2, 20), (1_000, 20, 2), (1_000, 20, 5), (100_000, 20, 5), (1_000_000, 20, 5)]
    rows = [
        measured(f"20,000 rows, {words:,} words, 20 classes", *documents(20_000, words, 20)) for words in (10**4, 10**5)
    ]
    rows += [
        measured("{:,} rows, {} features, {} classes".format(*shape), *gaussian_classes(*shape)) for shape in shapes
    ]
    show(["table", "fit, s", "diagnostics pass", "peak MB so far"], rows)
    print(environment())


if __name__ == "__main__":
    main()

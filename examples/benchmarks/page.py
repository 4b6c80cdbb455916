"""CPU time to turn a finished comparison of wine into its page, imports included, beside the release.

BAYESNB_RELEASE=path/to/checkout python examples/benchmarks/page.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

JOB = """
import time, sklearn.datasets, bayesnb
comparison = bayesnb.compare(*sklearn.datasets.load_wine(return_X_y=True, as_frame=True), prior="conjugate")
comparison.summary(), comparison.tables()
start = time.process_time()
page = comparison.report("report.html").read_text("utf-8")
print(f"{time.process_time() - start:.1f} CPU s for {page.count('<img')} figures, {len(page) / 1e6:.2f} MB")
"""

for name, tree in {"this tree": Path(__file__).parents[2], "release": os.environ.get("BAYESNB_RELEASE")}.items():
    if tree:
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"PYTHONPATH": str(Path(tree).resolve())}
            print(name, end=": ", flush=True)
            subprocess.run([sys.executable, "-W", "ignore", "-c", JOB], cwd=folder, env=environment, check=True)

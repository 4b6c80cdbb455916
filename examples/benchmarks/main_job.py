"""Time and peak memory of `bayesnb compare wine`, from start to exit, beside one fit of the textbook NumPyro model."""

import os
import tempfile

from bench import environment, shared
from streaming import measure

if __name__ == "__main__":
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BAYESNB_CACHE"] = folder
        compare = ["-m", "bayesnb", "compare", "wine", "--quiet", "-o", folder]
        jobs = {
            "compare wine, empty cache": compare,
            "compare wine, again": compare,
            "textbook NumPyro, one fit": [shared("baselines", "textbook_numpyro.py"), "wine"],
        }
        print("| job | seconds | peak MB |\n|---|---|---|")
        for job, arguments in jobs.items():
            print("| {} | {:.0f} | {:.0f} |".format(job, *measure(*arguments)), flush=True)
    print(f"\n{environment()}")

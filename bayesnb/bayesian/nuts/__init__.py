"""What NUTS samples: a block's data, fast densities, and the coordinates in which a posterior is nearly normal.

Start at ``chains.py``, and then ``hierarchical.py``. Importing it loads JAX.
"""

# ArviZ leaves both packages in sys.modules as lazy stubs. A submodule imported through a stub is run twice and
# loses its own submodules; reading a name first finishes the import properly.
from jax import __version__ as _jax_version  # noqa: F401
from numpyro import __version__ as _numpyro_version  # noqa: F401

"""SciPy's special functions. Take them from here, where importing them takes half the time."""

from oloproof_core.lazy import deferring

# To serve other libraries' arrays, SciPy would import all of NumPy, its testing tools included.
with deferring("scipy._external.array_api_compat"):
    from scipy.special import (
        bdtr,
        betainc,
        betaincinv,
        expit,
        gammaincc,
        gammaln,
        logit,
        logsumexp,
        ndtri,
        rel_entr,
    )

__all__ = [
    "bdtr",
    "betainc",
    "betaincinv",
    "expit",
    "gammaincc",
    "gammaln",
    "logit",
    "logsumexp",
    "ndtri",
    "rel_entr",
]

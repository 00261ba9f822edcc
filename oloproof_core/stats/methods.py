"""The interval methods that a rule may decide on, by id and version.

Each has an audit in the tests, which fail if the two lists differ. A change to a method's results
takes a new version.
"""

CLOPPER_PEARSON = "clopper_pearson/1"
EXACT_SPENDING = "exact_spending/1"
PREDICTED_RATE = "predicted_rate/1"
GAFFKE = "gaffke/1"
GAFFKE_GROUPED = "gaffke_grouped/1"
GAFFKE_PAIRED = "gaffke_paired/1"
ORDER_STATISTICS = "order_statistics/1"
PAIRED_QUANTILES = "paired_quantiles/1"
UNPAIRED_RATES = "unpaired_rates/1"
UNPAIRED_MEANS = "unpaired_means/1"
UNPAIRED_QUANTILES = "unpaired_quantiles/1"
HOEFFDING_AUC = "hoeffding_auc/1"
LABEL_CORRECTED = "label_corrected/1"
DELONG_LOGIT = "delong_logit/1"

ADMITTED = frozenset(
    {
        CLOPPER_PEARSON,
        EXACT_SPENDING,
        PREDICTED_RATE,
        GAFFKE,
        GAFFKE_GROUPED,
        GAFFKE_PAIRED,
        ORDER_STATISTICS,
        PAIRED_QUANTILES,
        UNPAIRED_RATES,
        UNPAIRED_MEANS,
        UNPAIRED_QUANTILES,
        HOEFFDING_AUC,
        LABEL_CORRECTED,
    }
)
APPROXIMATE = frozenset({DELONG_LOGIT})  # only under allow_approximate_methods

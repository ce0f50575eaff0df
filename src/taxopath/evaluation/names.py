"""What the measures are called in tables. The command line reads this before it imports anything heavy."""

NAMES = {
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "exact": "Exact",
    "top_3": "Top 3",
    "top_5": "Top 5",
    "macro_auroc": "AUROC",
    "calibration_error": "Calibration error",
}

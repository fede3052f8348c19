"""What the scores are called in qisk's tables, and what those names mean."""

HEADINGS = {
    "mean_accuracy": "Mean acc.",
    "worst_accuracy": "Worst acc.",
    "balanced_accuracy": "Balanced",
    "worst_balanced_accuracy": "Worst balanced",
    "macro_f1": "Macro-F1",
}
RANKING_HEADINGS = {"average_precision": "AP", "auc": "AUC"}
SHORT = {  # for a paper's table
    **{"Mean acc.": "Acc.", "Worst acc.": "Worst", "Balanced": "Bal.", "Worst balanced": "W. bal."},
    **{"Macro-F1": "F1", "Log loss": "Loss", "Size, kB": "kB"},
}
TERMS = {
    "Mean acc.": "The share of all scored rows that were predicted right.",
    "Worst acc.": "The same in the window where it was lowest.",
    "Balanced": "Each class's share of rows predicted right, averaged over the classes.",
    "Worst balanced": "Balanced accuracy in the window where it was lowest.",
    "AP": "Average precision of the rarer of two classes. Guessing gets its share of the rows.",
    "AUC": "The chance that two rows of different classes are ranked right. Guessing gets 50.",
}

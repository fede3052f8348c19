"""What the terms in qisk's reports mean, beyond those that all reports share."""

TERMS = {
    "Mean acc.": "The share of all scored rows that were predicted right.",
    "Worst acc.": "The same in the window where it was lowest.",
    "Balanced": "Each class's share of rows predicted right, averaged over the classes.",
    "Worst balanced": "Balanced accuracy in the window where it was lowest.",
}

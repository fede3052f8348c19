"""What the terms in reports mean. A report explains each one where it first stands."""

TERMS = {
    "Acc_S": "The share of known images that were accepted and given the right class.",
    "Acc_N": "The share of unknown images that were rejected.",
    "Acc_H": "The harmonic mean of the accuracies on known and on unknown images. "
    "It is high only if both are.",
    "AUROC": "The chance that an unknown image scores as more unknown than a known one. "
    "Guessing gives one half.",
    "FPR95": "The share of unknown images that pass when 95% of known ones do. Lower is better.",
    "A_avg": "Mean accuracy over all pairs of a year trained up to and a year tested on.",
    "A_crt": "Mean accuracy on the year that was just learned.",
    "A_bck": "Mean accuracy on earlier years: what was not forgotten.",
    "A_fwd": "Mean accuracy on later years: how well a model ages.",
    "KID": "The kernel distance between two sets of images, by their embeddings. "
    "It is near 0 if they look alike, and grows as they differ.",
    "Wilcoxon": "A test of whether one side of paired scores is higher. Its p is the chance of so "
    "one-sided a result if neither is.",
    "Holm": "A correction that raises each p for the number of tests made. "
    "Below 0.05, a difference is unlikely to be chance.",
    "t interval": "The range of true values that the spread between seeds leaves likely.",
    "Macro-F1": "The harmonic mean of a class's precision and recall, averaged over the classes.",
    "Log loss": "The mean of −ln(the probability given to the true class). Lower is better.",
    "AUC": "The chance that a row of a class gets a higher probability for it than another row. "
    "Guessing gives one half.",
}

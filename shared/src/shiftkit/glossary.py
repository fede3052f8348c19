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

# A method is explained under the first table that has it in one of these columns.
METHOD_COLUMNS = ("Method", "Against", "Classifier")
METHODS = {
    # costa
    "zero-shot": "The frozen model. It rejects an image that fits no class name clearly.",
    "max-cosine": "The frozen model. It rejects an image whose best cosine to a name is low.",
    "adand": "AdaND: the frozen model, and a detector of unknowns that learns on the stream.",
    "neglabel": "NegLabel: rejects an image that unrelated words fit better than the classes do.",
    "stata": "StatA: a mixture of Gaussians over a large batch, anchored at the class names.",
    "adaneg": "AdaNeg: NegLabel with a memory of images under each word.",
    "tda": "TDA: corrects the frozen model from a cache of the images that it was sure of.",
    "dpe": "DPE: adapts a text and an image prototype of each class.",
    "costa": "Our reconstruction of COSTA: a detector filters the stream, and the rest adapts.",
    "costa-plus": "Our method, and the default of `costa classify`.",
    "fixed-threshold": "The nearest class, with one fixed threshold and no adaptation.",
    "tent": "Tent: tunes the encoder's normalisation layers to make its answers surer.",
    "sotta": "SoTTA: like Tent, on a class-balanced memory of sure images.",
    "tpt": "TPT: tunes the prompt anew for each image.",
    # qisk
    "rbf-svm": "A support vector machine with a Gaussian kernel.",
    "fixed-kernel": "The paper's baseline, whose quantum-inspired kernel is not trained.",
    "arf": "Adaptive Random Forest: online trees, each replaced when it detects a drift.",
    "hat": "Hoeffding Adaptive Tree: one online tree that regrows the branches that go stale.",
    "srp": "Streaming Random Patches: online trees, each on a random part of the features.",
    "logistic": "Logistic regression, learned online.",
    "boosting": "Gradient-boosted trees, fitted again as labels arrive.",
    "extra-trees": "A forest of randomised trees, fitted again as labels arrive.",
    "nearest": "The label of the most similar earlier row.",
    "last-label": "Repeats the latest label. Beating it shows that the features are used.",
    "qisk-paper": "QISK as published.",
    "qisk-fast": "Our model with its fast preset.",
    "qisk": "Our model, `QISKClassifier`.",
    # camit
    "ncm": "The nearest class mean, from the latest period alone.",
    "ncm-ti": "The nearest class mean, from all periods so far.",
    "fecam": "FeCAM: the nearest class by Mahalanobis distance, with a covariance for each class.",
    "randumb": "RanDumb: a Mahalanobis classifier on random Fourier features.",
    "ranpac": "RanPAC: ridge regression on wide random features.",
    "kernel": "Our kernel ridge regression, in a fixed budget of memory.",
    "probe": "A linear probe: logistic regression on the embeddings.",
}

"""The terms that the pages use, each with a sentence for a reader who is new to zsbench."""

import re

# Each term, the pattern that finds its uses, and what it means.
_TERMS = [
    ("unseen, ZSL", "unseen|ZSL", "Only the labels that had no training examples are scored."),
    ("known", "known", "Only the seen labels, which had training examples, are scored."),
    ("gzsl, GZSL", "gzsl", "Generalised zero-shot: seen and unseen labels are scored together."),
    ("ifs, IFS", "ifs", "Instance-first split: test instances are set aside, and the unseen "
     "labels are then hidden on the training instances."),
    ("lfs, LFS", "lfs", "Label-first split: every instance that has an unseen label is a test "
     "instance, so training never meets one."),
    ("supervised", "supervised", "The instances of ifs, with every label seen."),
    ("shots", "shots", "How many training instances are revealed for each unseen label."),
    ("annotated", "annotated", "The share of the seen labels' training cells that is known."),
    ("AP", "AP|[LI]-MAP", "Average precision: 100 if a ranking has all its positives first, and "
     "about their share if it is random."),
    ("L-MAP", "L-MAP", "Each label ranks the test instances, and the labels' APs are averaged."),
    ("I-MAP", "I-MAP", "Each instance ranks the labels, and the instances' APs are averaged."),
    ("VOC-MAP", "VOC-MAP", "L-MAP with the 11-point AP of PASCAL VOC2007."),
    ("P@k, R@k, F1@k", r"(?:P|R|F1)@\d+", "Precision, recall and their harmonic mean, when each "
     "instance is given its k best labels."),
    ("ma-F1@k", "ma-F1", "The mean over labels of each label's own F1@k."),
    ("AUC", "AUC", "The area under each label's ROC curve, averaged. Chance is 50."),
    ("nDCG@k", "nDCG", "How early an instance's true labels come among its k best."),
    ("OF1, CF1", "[OC]F1", "F1 of yes-or-no decisions: over all cells, and from the labels' mean "
     "precision and mean recall."),
    ("ECE", "ECE", "Expected calibration error: how far probabilities are from the frequencies "
     "that they predict. Lower is better."),
    ("harmonic, H", r"harmonic|H(?=\()", "The harmonic mean of a score on the seen and on the "
     "unseen labels."),
    ("joint", "joint", "Seen and unseen labels compete for each instance's best k places."),
    ("Curve area, AUSUC", "joint|AUSUC", "The area under the curve of seen against unseen recall, "
     "as the seen labels' scores are shifted."),
    ("trial", "trials?", "One draw of the split and the seeds. All methods share each trial."),
    ("SEM", "SEM", "The standard error of the mean over the trials, which follows the sign ±."),
    ("paired interval", "intervals?", "The 95% interval of the difference between two methods, "
     "taken trial by trial. If it holds zero, the two cannot be told apart."),
]  # fmt: skip


def terms_in(text: str) -> dict[str, str]:
    """The terms that a text uses, with their meanings."""
    return {
        term: meaning
        for term, pattern, meaning in _TERMS
        if re.search(rf"\b(?:{pattern})\b", text, re.IGNORECASE)
    }

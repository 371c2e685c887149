"""tfbert as a scikit-learn estimator, scored by cross-validation.

Run: python examples/cross_validation.py [MODEL]
"""

import logging
import sys

import pandas as pd
from sklearn.model_selection import cross_val_score

import tfbert

MODEL = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"

logging.getLogger("tfbert").setLevel(logging.ERROR)

reviews = pd.read_csv("docs/examples/reviews.csv")
classifier = tfbert.TextClassifier(model=MODEL, epochs=8, batch_size=16)
scores = cross_val_score(classifier, reviews["text"], reviews["label"], cv=2, error_score="raise")
print(f"accuracy {scores.mean():.2f} +/- {scores.std():.2f}")

"""What a SavedModel does with strings: a tokenizer.json, rebuilt from TensorFlow's operations.

TensorFlow Text's and KerasHub's tokenizers normalize and split by other rules, and so give other
ids. Here, whatever depends on Unicode's tables is asked of the `tokenizers` library itself.
"""

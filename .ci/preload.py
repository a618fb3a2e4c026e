"""Imported once by the process from which each notebook's process is forked."""

import atexit
import gc
from importlib import import_module

SLOW_IMPORTS = """
    anywidget distributed gensim.models matplotlib.pyplot matplotlib_inline.backend_inline
    nbdev.test nltk numba openpyxl pandas polars pyarrow.parquet scipy.stats sentence_transformers
    sklearn.cluster sklearn.linear_model sklearn.svm torch._dynamo torch_geometric
"""
for name in SLOW_IMPORTS.split():
    import_module(name)
gc.collect()
gc.freeze()  # or each notebook's collections would scan, and so copy, all that was imported
atexit.register(gc.unfreeze)  # or Triton would report its objects as leaked

"""Scripts that write the CSV files in nbs/results. They are not part of the wheel.

Run one from the repository's root as `python -m benchmarks.NAME`. With `--help`, each prints its
method and its options. `COLLECTIONS` in a usage line is a directory with one subdirectory for
each collection, as `textlinks_nb.experiments.data.collections.load_collection` reads them.
"""

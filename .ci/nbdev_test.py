"""nbdev's own test command, with its options, but with a new process for each notebook.

A notebook registers its saved record types anew, so a later one in the same process would fail.
`make test` installs this as .venv/bin/nbdev_test.
"""

import multiprocessing
import os
from functools import partial
from unittest.mock import patch

from notebooks import configure_environment

if __name__ == "__main__":
    configure_environment()
    os.environ["OMP_NUM_THREADS"] = "1"
    multiprocessing.set_forkserver_preload(["preload"])

    from nbdev import test

    isolated = partial(test.parallel, method="forkserver", max_tasks_per_child=1)
    with patch.object(test, "parallel", isolated):
        test.nbdev_test()

"""Runs the real command line in a process of its own, forked from one that has already imported the slow libraries."""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        *("deconfound.sweep.trial", "deconfound.api.study", "transformers.models.bert.modeling_bert"),
        *("deconfound.methods.erm", "deconfound.cli"),
        *("sklearn.linear_model", "sklearn.feature_extraction.text", "scipy.stats", "pyarrow.dataset"),
        *("matplotlib.style", "matplotlib.backends.backend_pdf", "matplotlib.backends.backend_agg", "fontTools.subset"),
        "tests.support.source_keys",
    ]
)


def run_preloaded(folder, arguments, before=None):
    """`before` is called in that process first, and must be picklable."""
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, "stdout"), Path(scratch, "stderr")]
        given = (Path(folder).absolute(), arguments, dict(os.environ), streams, before)
        process = _PROCESSES.Process(target=_run, args=given)
        process.start()
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text() for path in streams))


def import_from(folder):
    """For `before`: the command runs the copy of the package that is in `folder`."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "deconfound"]:
        del sys.modules[name]
    sys.path.insert(0, str(folder))


class Background:
    """The command in a session of its own, with both its streams in the file `log`. It has a few of Popen's methods."""

    def __init__(self, folder, arguments, environment, log):
        self.log = log
        self._process = _PROCESSES.Process(target=_run, args=(folder, arguments, environment, [log, log], os.setsid))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def communicate(self, timeout=None):
        self._process.join(timeout)
        return self.log.read_text(), None


def _run(folder, arguments, environment, streams, before):
    gc.freeze()  # or a collection would copy every page that the libraries take
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    if before:
        before()
    sys.argv = ["deconfound", *arguments]
    runpy.run_module("deconfound", run_name="__main__")

"""Worker processes on this machine, without Ray.

multiprocessing's own pools either run the user's script again in each worker, or leave workers behind after `kill -9`.
Here a worker reads its jobs from a pipe, and ends the moment that the pipe closes, however that came about.
"""

import os
import pickle
import signal
import sys
import tempfile
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from queue import SimpleQueue
from subprocess import PIPE
from typing import IO, Any

import psutil

from deconfound.imports import collect_seldom, lasting

# Takes a job's number, and a function by which to send messages back.
Work = Callable[[int, Callable[[Any], None]], None]
_DONE = "done"
_DIED = "died"


def run_on_workers(
    work: Work, jobs: int, receive: Callable[[int, Any], None], environments: Sequence[Mapping[str, str]], fork: bool
) -> dict[int, str]:
    """Runs jobs in order, each on the first worker that is free. A worker that dies or raises is replaced.

    Args:
        work: What a worker does with a job. Unless `fork`, it must be picklable.
        jobs: How many there are.
        receive: Gets a job's number and each of its messages, in this process.
        environments: One for each worker: the variables that it has beside those of this process.
        fork: Whether workers are copies of this process, which need import nothing, or new interpreters.

    Returns:
        By number, why each job whose worker died was lost.
    """
    waiting = deque(range(jobs))
    vacant = deque(environments)
    inbox: SimpleQueue[tuple[_Worker, Any]] = SimpleQueue()
    running: dict[_Worker, int] = {}
    lost = {}

    def give_next(worker: _Worker) -> None:
        running[worker] = waiting.popleft()
        worker.send(running[worker])

    with ExitStack() as stack:
        while waiting or running:
            while waiting and vacant:
                give_next(stack.enter_context(closing(_Worker(work, vacant.popleft(), fork, inbox))))
            worker, message = inbox.get()
            if worker not in running:
                continue
            if message == _DIED:
                lost[running.pop(worker)] = worker.last_words()
                vacant.append(worker.environment)
                worker.close()
            elif message != _DONE:
                receive(running[worker], message)
            elif waiting:
                give_next(worker)
            else:
                del running[worker]
                worker.close()
    return lost


class _Worker:
    """This process's end of a worker. A thread puts all that the worker sends into `inbox`."""

    def __init__(self, work: Work, environment: Mapping[str, str], fork: bool, inbox: SimpleQueue[Any]) -> None:
        self.environment = environment
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        if fork:
            self.process, self.requests, replies = _fork(work, environment, self.log)
        else:
            self.process, self.requests, replies = _start(environment, self.log)
            self.send(pickle.dumps(work))  # as bytes, so that this process does not wait for that one's imports
        threading.Thread(target=self._listen, args=(replies, inbox), daemon=True).start()

    def send(self, request: object) -> None:
        with suppress(OSError):  # it has died, which `_listen` reports
            _write(self.requests, request)

    def _listen(self, replies: IO[bytes], inbox: SimpleQueue[Any]) -> None:
        with suppress(Exception), replies:  # it may die in the middle of a message
            while True:
                inbox.put((self, pickle.load(replies)))
        inbox.put((self, _DIED))

    def last_words(self) -> str:
        status = self._stop()
        self.log.seek(0)
        printed = self.log.read()[-10_000:].decode(errors="replace").strip()
        return f"{printed}\nThe worker ended with status {status:d}.".strip()

    def close(self) -> None:
        self._stop()
        self.log.close()
        with suppress(OSError):
            self.requests.close()

    def _stop(self) -> int:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        return int(self.process.wait() or 0)


def _start(environment: Mapping[str, str], log: IO[bytes]) -> tuple[psutil.Process, IO[bytes], IO[bytes]]:
    variables = {**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)}
    process = psutil.Popen([sys.executable, "-P", "-m", __name__], stdin=PIPE, stdout=PIPE, stderr=log, env=variables)
    return process, process.stdin, process.stdout


def _fork(work: Work, environment: Mapping[str, str], log: IO[bytes]) -> tuple[psutil.Process, IO[bytes], IO[bytes]]:
    its_requests, requests = os.pipe()
    replies, its_replies = os.pipe()
    parent = os.getpid()
    try:
        with warnings.catch_warnings(action="ignore"):  # of libraries' idle threads, which a worker does not use
            child = os.fork()  # type: ignore[attr-defined]  # (mypy checks against Windows)
        if not child:
            os.close(requests)
            os.close(replies)
            os.environ.update(environment)
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
            _serve(work, os.fdopen(its_requests, "rb"), os.fdopen(its_replies, "wb"))
    finally:
        if os.getpid() != parent:  # whatever happens, a copy never goes on with the caller's program
            os._exit(1)
    os.close(its_requests)
    os.close(its_replies)
    return psutil.Process(child), os.fdopen(requests, "wb"), os.fdopen(replies, "rb")


def _serve(work: Work | bytes, requests: IO[bytes], replies: IO[bytes]) -> None:
    """The life of a worker. `work` may still be pickled."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to every process, and the parent answers it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    jobs: SimpleQueue[int] = SimpleQueue()

    def listen() -> None:
        with suppress(Exception):
            while True:
                jobs.put(pickle.load(requests))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        with lasting():
            do = pickle.loads(work) if isinstance(work, bytes) else work
        while True:
            do(jobs.get(), lambda message: _write(replies, message))
            _write(replies, _DONE)
    except BaseException:
        os.write(2, traceback.format_exc().encode(errors="replace"))
        os._exit(1)


def _write(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


if __name__ == "__main__":
    collect_seldom()
    _replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not be taken for a message
    _requests = os.fdopen(os.dup(0), "rb")
    # Nor may anything else touch the requests. On Windows, a library that looks at a pipe waits for its reader.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _serve(pickle.load(_requests), _requests, _replies)

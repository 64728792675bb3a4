"""Starts Python programs as forks of one server process, which has imported their libraries.

Importing torch, Ray and MLflow takes several seconds, and the tests start over a hundred commands,
Ray workers and MLflow writers. A fork has the caller's environment, working directory and standard
streams, and imports Wayout itself. Tests of start-up and of isolation start a new interpreter.

Run as a script, this module is a proxy process that lives exactly as long as its fork. It imports
only the standard library until then.
"""

import atexit
import gc
import importlib
import inspect
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from contextlib import contextmanager, suppress
from types import SimpleNamespace

SOCKET_VARIABLE = "TEST_FORK_SERVER"
MAX_REQUEST_BYTES = 2**17
WRITER_MODULE = "wayout.platform.tracking.writer_process"
MLFLOW_LIBRARIES = ["mlflow", "mlflow.store.tracking.sqlalchemy_store"]
TRAINING_LIBRARIES = ["ray.tune", "torch", "ray.rllib.algorithms", "numba", "matplotlib.figure"]


@contextmanager
def start_fork_server():
    """Yields the path of the server's socket. The server imports a library on first use."""
    with (
        tempfile.TemporaryDirectory() as directory,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        listener.bind(path := os.path.join(directory, "socket"))
        listener.listen()
        with subprocess.Popen(
            [sys.executable, __file__, "--serve", str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            cwd=directory,
            start_new_session=True,
        ):
            listener.close()
            yield path


@contextmanager
def fork_writers_and_ray_workers():
    """Makes this process start its MLflow writers and its private Ray's workers through proxies."""
    from unittest import mock

    def start_proxy(_command, **options):
        return subprocess.Popen([sys.executable, "-S", __file__, "--writer"], **options)

    forking_subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start_proxy})
    with (
        mock.patch("wayout.platform.tracking.tracker.subprocess", forking_subprocess),
        # Ray joins this name to a directory, which an absolute path replaces.
        mock.patch("ray._private.ray_constants.SETUP_WORKER_FILENAME", __file__),
    ):
        yield


def cache_frames_without_module(*other_filenames):
    """Makes `inspect.stack()` fast below the current frame. RLlib calls it for each connector.

    For a frame of no module, such as those of an xdist worker, it searches all modules at every
    call, which adds about 0.6 s to the construction of an algorithm.
    """
    frames = [frame for frame, _ in traceback.walk_stack(None) if not inspect.getmodule(frame)]
    filenames = [*other_filenames, *(frame.f_code.co_filename for frame in frames)]
    inspect.modulesbyfile |= dict.fromkeys(filenames, "__main__")


class Fork:
    """A program in a new session. It is killed when this object is closed or its process ends.

    `arguments` are the program's `sys.argv`, and `streams` are three file descriptors.
    """

    def __init__(self, arguments, libraries, streams=(0, 1, 2), env=None):
        request = {"arguments": arguments, "libraries": libraries, "cwd": os.getcwd()}
        request["env"] = dict(env or os.environ)
        self._connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._connection.connect(os.environ[SOCKET_VARIABLE])
        socket.send_fds(self._connection, [json.dumps(request).encode()], streams)
        self.pid, self._returncode = int(self._connection.recv(32)), None

    def wait(self, timeout=None):
        if self._returncode is None:
            self._connection.settimeout(timeout)
            self._returncode = int(self._connection.recv(32))
            self._connection.close()
        return self._returncode


def _serve(listener):
    """Serves until standard input closes. Each program is a child of its own supervisor."""
    # The only other thread is that of Arrow's allocator, which has fork handlers.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    signal.signal(signal.SIGCHLD, _reap_children)
    gc.set_threshold(100_000)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        message, streams, *_ = socket.recv_fds(connection, MAX_REQUEST_BYTES, 3)
        request = json.loads(message)
        for name in request["libraries"]:
            importlib.import_module(name)
        gc.freeze()  # a collection in a fork would copy every page
        if os.fork() == 0:
            listener.close()
            _supervise(connection, request, streams)
        connection.close()
        for descriptor in streams:
            os.close(descriptor)
    os._exit(0)


def _reap_children(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise(connection, request, streams):
    """Sends the program's pid and then its exit status. Kills it if the client disconnects."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (pid := os.fork()) == 0:
        connection.close()
        _adopt_context(request, streams)
        _run_and_exit(request["arguments"])
    for descriptor in streams:
        os.close(descriptor)

    def kill_on_disconnect():
        select.select([connection], [], [])
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_on_disconnect).start()
    with suppress(OSError):
        connection.send(str(pid).encode())
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(OSError):
        connection.send(str(status).encode())
    os._exit(0)


def _adopt_context(request, streams):
    """Replaces the state that a new interpreter would not inherit from the server."""
    os.setsid()
    for target, descriptor in enumerate(streams):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.path[:0] = filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if ray := sys.modules.get("ray"):
        importlib.reload(ray._private.ray_constants)
        ray._raylet.Config.initialize("")
        ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
    # Equal generator states in all forks would hide a missing seed from the reproducibility tests.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _run_and_exit(arguments):
    sys.argv, status = arguments, 0
    cache_frames_without_module("<frozen runpy>")
    try:
        if arguments[0] == WRITER_MODULE:
            runpy.run_module(WRITER_MODULE, run_name="__main__")
        elif os.path.basename(arguments[0]) == "wayout":
            with fork_writers_and_ray_workers():
                runpy.run_path(arguments[0], run_name="__main__")
        else:
            runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as error:
        status = int(error.code or 0)
    except BaseException:
        traceback.print_exc()
        status = 1
    try:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)  # finalizing the libraries would take another second


def _fork_ray_worker():
    """Replaces Ray's `setup_worker.py`, which applies the runtime environment's variables."""
    import argparse

    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", default="{}")
    parser.add_argument("--language")
    options, arguments = parser.parse_known_args()
    variables = json.loads(options.serialized_runtime_env_context).get("env_vars", {})
    return Fork(arguments, TRAINING_LIBRARIES, env=os.environ | variables)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--serve", descriptor]:
            _serve(socket.socket(fileno=int(descriptor)))
        case ["--writer"]:
            sys.exit(Fork([WRITER_MODULE], MLFLOW_LIBRARIES).wait())
        case _:
            sys.exit(_fork_ray_worker().wait())

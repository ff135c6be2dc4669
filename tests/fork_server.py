"""Run `python -m MODULE` in a fork of a process that has already imported the heavy libraries.

The tests start over a thousand workflow jobs, and a job on tiny inputs spends nine tenths of its
time on imports. The server keeps no module of earmark, so a job still runs the code that is
beside its Snakefile.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import contextmanager, suppress
from importlib import import_module
from shlex import quote

_PRELOADED_MODULES = (
    *("numpy", "numpy.random", "numba", "pandas", "sklearn.tree", "sklearn.linear_model"),
    *("matplotlib.figure", "jsonschema", "msgspec", "soundfile", "soxr", "yaml"),
    *("snakemake.cli", "snakemake.persistence", "snakemake.report"),
)
_CLIENT_SOURCE = """#!/bin/sh
exec {python} -IS -c '
import json, os, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect("{address}")
socket.send_fds(connection, [b"0"], [0, 1, 2])
connection.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
sys.exit(int(connection.recv(16)))
' "$@"
"""


@contextmanager
def start_fork_server(directory):
    """Yield the path of an executable in `directory` that replaces `python` in `python -m`.

    Signals and resource limits of that executable do not reach the process that runs the module.
    """
    address, client_path = directory / "socket", directory / "python"
    client_path.write_text(_CLIENT_SOURCE.format(python=quote(sys.executable), address=address))
    client_path.chmod(0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    with server:
        yield client_path


def _serve_requests(listener):
    """Fork for each connection. When standard input closes, end every process of the server."""
    is_preloaded = False
    signal.signal(signal.SIGCHLD, _reap_children)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        if not is_preloaded:  # Most selections of tests start no job.
            _preload_modules()
            is_preloaded = True
        with listener.accept()[0] as connection:
            if not os.fork():
                _handle_request(connection)
    os.killpg(0, signal.SIGKILL)


def _reap_children(*_):
    """Unlike ignoring SIGCHLD, this keeps the jobs' CPU time in that of the test run."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _preload_modules():
    import_module("earmark.process").prepare_process()
    for name in [name for name in sys.modules if name.partition(".")[0] == "earmark"]:
        del sys.modules[name]
    for name in _PRELOADED_MODULES:
        import_module(name)
    import_module("numba.core.registry").cpu_target.target_context.refresh()
    gc.freeze()


def _handle_request(connection):
    """Run the module in a further fork, since it may end with `os._exit`, and send its status."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        descriptors = socket.recv_fds(connection, 1, 3)[1]
        request = json.loads(connection.makefile().readline())
        if not (pid := os.fork()):
            for target, descriptor in enumerate(descriptors):
                os.dup2(descriptor, target)
            status = _run_module(*request)
            sys.stdout.flush()
            os._exit(status)
        connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(1)


def _run_module(arguments, directory, environment):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = arguments[arguments.index("-m") + 1 :]
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as error:
        return error.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    _serve_requests(socket.socket(fileno=int(sys.argv[1])))

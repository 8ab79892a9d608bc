"""A server that stands in for `python -m` and `python -c` by forking itself, for one program at a time."""

import contextlib
import gc
import os
import pickle
import runpy
import select
import socket
import subprocess
import sys
import traceback
from pathlib import Path


@contextlib.contextmanager
def server(address, preparation, variables):
    """Serve at the socket `address`, from a process that has first run the code `preparation`."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        code = f"{preparation}; import {__name__}; {__name__}.serve({listener.fileno()})"
        options = {"cwd": Path(__file__).parents[2], "stdin": subprocess.PIPE, "pass_fds": [listener.fileno()]}
        process = subprocess.Popen([sys.executable, "-c", code], env=variables, **options)
    with process:
        yield


def run(address, arguments, feed, variables, folder):
    """Have a server run `python ARGUMENTS`, and return the exit status, the output and the errors."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answer:
        connection.connect(address)
        connection.sendall(pickle.dumps((arguments, feed, dict(variables), folder)))
        return pickle.load(answer)


def serve(descriptor):
    """Answer on this listening socket until standard input is closed."""
    gc.freeze()
    listener = socket.socket(fileno=descriptor)
    listener.set_inheritable(False)
    while select.select([listener, sys.stdin], [], [])[0] == [listener]:
        # A command may end while a solve that it no longer wants is being asked for.
        client_gone = contextlib.suppress(ConnectionError, EOFError, pickle.UnpicklingError)
        with client_gone, listener.accept()[0] as connection, connection.makefile("rb") as request:
            connection.sendall(pickle.dumps(_fork(*pickle.load(request))))


def _fork(arguments, feed, variables, folder):
    streams = [os.open(os.devnull, os.O_RDONLY) if feed is None else os.memfd_create("input")]
    streams += [os.memfd_create("output"), os.memfd_create("errors")]
    if feed:
        os.pwrite(streams[0], feed, 0)
    child = os.fork()
    if not child:
        _become(arguments, streams, variables, folder)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    written = [os.pread(stream, os.fstat(stream).st_size, 0) for stream in streams[1:]]
    for stream in streams:
        os.close(stream)
    return status, *written


def _become(arguments, streams, variables, folder):
    """Do what a new interpreter would. The program must end its own process, as envbuilder's do."""
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.chdir(folder)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
        option, program, *rest = arguments
        sys.argv = [option, *rest]
        if option == "-m":
            runpy.run_module(program, run_name="__main__")
        else:
            exec(program, {"__name__": "__main__"})
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)

"""The GIL, Ctrl-C, event loops, fork and the interpreter's exit."""

import asyncio
import gc
import os
import pickle
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import hyperslab


class Stalling(SimpleHTTPRequestHandler):
    """Never answers for the chunk `1`. Running in this process, it needs the GIL for the rest."""

    def do_GET(self):
        if not self.path.endswith("/1"):
            return super().do_GET()
        self.server.stalled.set()
        self.rfile.read()
        self.server.dropped.set()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    hyperslab.create(tmp_path / "a", 2, "i4", chunks=1)[:] = 7
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Stalling, directory=tmp_path)) as server:
        server.stalled, server.dropped = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/a"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def remote(server):
    return hyperslab.open(server.url, timeout_seconds=3600, hedge=False)


def test_ctrl_c_interrupts_and_cancels(server, remote):
    def interrupt():
        server.stalled.wait()
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            remote[:]
    finally:
        signal.signal(signal.SIGINT, previous)
    assert server.dropped.wait(120)
    assert remote[0] == 7


def test_the_loop_runs_on_during_a_read_and_can_cancel_it(server, remote):
    async def main():
        stalled = asyncio.create_task(remote.read())
        await asyncio.to_thread(server.stalled.wait)
        assert await remote.read(0) == remote[0] == 7
        stalled.cancel()
        with pytest.raises(asyncio.CancelledError):
            await stalled
        assert await asyncio.to_thread(server.dropped.wait, 120)

    asyncio.run(main())


def test_many_awaited_calls_in_several_loops(s3_url):
    array = hyperslab.create(s3_url, (3, 20), "i4", chunks=(2, 7))

    async def main(row):
        copy = pickle.loads(pickle.dumps(array))
        await asyncio.gather(*(copy.write((row, i), row * 20 + i) for i in range(20)))
        with pytest.raises(IndexError):
            await copy.read(3)
        return await copy.oindex.read(np.s_[row, [19, 0]])

    with ThreadPoolExecutor(3) as pool:
        ends = list(pool.map(lambda row: asyncio.run(main(row)).tolist(), range(3)))
    assert ends == [[19, 0], [39, 20], [59, 40]]
    assert array[:].ravel().tolist() == list(range(60))


def test_a_failure_reaches_the_coroutine(tmp_path):
    with pytest.raises(OSError, match="absent"):
        asyncio.run(hyperslab.create(tmp_path, 1, "u1", strict=True).read())


def test_cancelled_writes_store_no_garbage_and_give_their_input_back(create):
    array = create((8, 1 << 17), "i8", chunks=(1, 1 << 17), fill_value=7, compressor="zlib:1")
    inputs = []

    async def main():
        for delay in range(10):
            values = np.full(array.shape, 7)
            inputs.append(weakref.ref(values))
            task = asyncio.create_task(array.write(..., values))
            del values
            await asyncio.sleep(delay / 1000)
            task.cancel()
            await asyncio.wait([task])
            del task
            gc.collect()
            np.full(array.shape, -1)

    asyncio.run(main())
    while any(each() is not None for each in inputs):
        assert array[0, 0] == 7
    assert (array[:] == 7).all()


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_handles_work_after_a_fork_in_the_midst_of_work(script, store, tmp_path, s3_url):
    source = """
        import asyncio, os, signal, sys, threading, traceback, hyperslab

        array = hyperslab.create_group(sys.argv[1]).create("a", 24, "i4", chunks=5)
        asyncio.run(array.write(..., -1))
        def read_forever():
            while True:
                array[:]
        threading.Thread(target=read_forever, daemon=True).start()

        def fork(index):
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                return
            signal.alarm(120)
            try:
                array[index] = index
                assert asyncio.run(array.read(index)) == index
                if index % 2 == 0:
                    fork(index + 1)
            except BaseException:
                traceback.print_exc()
            os._exit(0)

        for index in range(0, 24, 2):
            fork(index)
        print(array[:].tolist())
    """
    assert script(source, tmp_path if store == "disk" else s3_url) == str(list(range(24)))


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_a_child_refuses_the_replaced_file_that_its_parent_refuses(script, name, tmp_path):
    source = """
        import os, pickle, sys, numpy as np, hyperslab

        path = sys.argv[1]
        def save(value):
            (np.save if path.endswith("y") else np.savez)(path, np.full(3, value))
        def read(array):
            try:
                return int(array[0])
            except OSError as error:
                return "replaced" if "replaced" in str(error) else error
        def show():
            if child := os.fork():
                os.waitpid(child, 0)
                print(read(array), read(pickle.loads(pickle.dumps(array))), end="; ", flush=True)
            else:
                print(read(array), end=" ", flush=True)
                os._exit(0)

        save(1)
        array = hyperslab.open(path)
        array = array["arr_0"] if isinstance(array, hyperslab.Group) else array
        os.chmod(path, 0o600)
        show()
        save(2)
        show()
        array.refresh()
        show()
    """
    assert script(source, tmp_path / name) == "1 1 1; replaced replaced replaced; 2 2 2;"


def test_the_interpreter_exits_cleanly_with_work_under_way(script, tmp_path, server):
    source = """
        import asyncio, sys, threading, numpy as np, hyperslab

        array = hyperslab.create(sys.argv[1], 1 << 20, "i8", chunks=1 << 16, overwrite=True)
        busy = threading.Semaphore(0)
        def block():
            while True:
                array[:] = np.arange(1 << 20)
                busy.release()
        async def wait():
            stalled = asyncio.create_task(hyperslab.open(sys.argv[2]).read())
            while True:
                await array.read(0)
                busy.release()
        threading.Thread(target=block, daemon=True).start()
        threading.Thread(target=asyncio.run, args=[wait()], daemon=True).start()
        for _ in range(10):
            busy.acquire()
        print("done")
    """
    for number in range(4):
        assert script(source, tmp_path / f"exit-{number}", server.url) == "done"

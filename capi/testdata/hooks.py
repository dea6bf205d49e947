"""Tests of examples/python/gpuyard.py. Hooks needs a GPU and a pool.max of 256MiB."""

import gc
import os
import signal
import time
import unittest

import gpuyard

MIB = 1 << 20
LARGE = 160 * MIB  # the pool has room for only one
SLOW = 200_000_000  # cycles
WATCHED = 0.3  # seconds, in which whoever watches the process is sure to look
KEPT: list[object] = []


class Library(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored

    def test_errors_are_exceptions(self) -> None:
        self.assertEqual(gpuyard.query(gpuyard.LIVE_BYTES, 1), 0)
        self.assertRaisesRegex(gpuyard.Error, "no device 2", gpuyard.query, gpuyard.LIVE_BYTES, 2)

    def test_cupy_is_refused_without_a_cuda_device(self) -> None:
        self.assertRaisesRegex(gpuyard.Error, "no CUDA device", gpuyard._cupy_hooks)

    def test_handlers_from_before_loading_still_run(self) -> None:
        gpuyard.query(gpuyard.LIVE_BYTES)
        self.assertRaises(KeyboardInterrupt, signal.raise_signal, signal.SIGINT)

    def test_a_forked_child_gets_an_exception(self) -> None:
        gpuyard.library()
        if os.fork() == 0:
            try:
                gpuyard.query(gpuyard.LIVE_BYTES)
            except gpuyard.Error as error:
                os._exit("forked" not in str(error))
            os._exit(1)
        self.assertEqual(os.wait()[1], 0)


class Hooks(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        gpuyard.use_in_torch()
        gpuyard.use_in_cupy()

    def tearDown(self) -> None:
        import torch

        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.synchronize()
        deadline = time.monotonic() + 5  # the driver tells of a graph's end in its own time
        while gpuyard.query(gpuyard.RESERVED_BYTES) > 16 * MIB:
            self.assertLess(time.monotonic(), deadline, "memory is still held")
            torch.cuda.empty_cache()

    def test_both_share_the_pool_and_raise_when_it_is_full(self) -> None:
        import cupy
        import torch

        tensor = torch.ones(LARGE, dtype=torch.uint8, device="cuda")
        self.assertRaisesRegex(cupy.cuda.memory.OutOfMemoryError, "pool.max", cupy.empty, LARGE, "uint8")
        self.assertRaisesRegex(torch.OutOfMemoryError, "pool.max", tensor.clone)
        del tensor
        self.assertEqual(cupy.ones(LARGE, "uint8").min(), 1)
        self.assertEqual(torch.empty(0, device="cuda").numel() + cupy.empty(0).size, 0)

    def test_torch_reads_the_right_bytes_only_with_record_stream(self) -> None:
        import torch

        side, seen = torch.cuda.Stream(), torch.empty(LARGE, dtype=torch.uint8, pin_memory=True)
        for recorded in True, False:
            tensor = torch.full((LARGE,), 1, dtype=torch.uint8, device="cuda")
            torch.cuda.synchronize()
            with torch.cuda.stream(side):
                torch.cuda._sleep(SLOW)
                seen.copy_(tensor, non_blocking=True)
            if recorded:
                tensor.record_stream(side)
            del tensor
            torch.full((LARGE,), 2, dtype=torch.uint8, device="cuda")
            torch.cuda.synchronize()
            self.assertEqual(seen.max(), 1 if recorded else 2)

    def test_cupy_reads_the_right_bytes_only_with_record_stream(self) -> None:
        import cupy
        import cupyx

        side, seen = cupy.cuda.Stream(non_blocking=True), cupyx.empty_pinned(LARGE, "uint8")
        source = f'extern "C" __global__ void slow() {{ for (auto t = clock64(); clock64() - t < {SLOW};); }}'
        slow = cupy.RawKernel(source, "slow")
        for recorded in True, False:
            array = cupy.full(LARGE, 1, "uint8")
            cupy.cuda.Device().synchronize()
            slow((1,), (1,), (), stream=side)
            array.data.copy_to_host_async(seen.ctypes.data, LARGE, side)
            if recorded:
                gpuyard.record_stream(array[1:], side)
            del array
            cupy.full(LARGE, 2, "uint8")
            cupy.cuda.Device().synchronize()
            self.assertEqual(seen.max(), 1 if recorded else 2)

    def test_cupy_may_make_a_stream_for_each_step(self) -> None:
        import cupy

        for step in range(1200):
            with cupy.cuda.Stream(non_blocking=True):
                self.assertEqual(cupy.full(1000, step).sum(), 1000 * step)

    def test_arrays_and_their_streams_may_last_until_exit(self) -> None:
        import cupy

        with cupy.cuda.Stream():
            KEPT.append(cupy.ones(10))
        gpuyard.record_stream(KEPT[0], cupy.cuda.Stream())
        self.assertGreater(gpuyard.query(gpuyard.LIVE_BYTES), 0)

    def test_torch_replays_a_training_step_among_other_tensors(self) -> None:
        import torch

        side = torch.cuda.Stream()

        def train(captured: bool) -> list[float]:
            torch.manual_seed(1)
            layers = torch.nn.Linear(256, 256), torch.nn.Tanh(), torch.nn.Linear(256, 1)
            model, data = torch.nn.Sequential(*layers).cuda(), torch.randn(512, 256, device="cuda")
            optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

            def step() -> torch.Tensor:
                optimiser.zero_grad()
                loss = model(data).square().mean()
                loss.backward()
                optimiser.step()
                return loss.detach()

            graph = torch.cuda.CUDAGraph()
            torch.cuda.synchronize()
            with torch.cuda.stream(side):
                step()
            torch.cuda.synchronize()
            if captured:
                with torch.cuda.graph(graph, stream=side):
                    loss = step()
                    time.sleep(WATCHED)
            losses = []
            for _ in range(5):
                others = [torch.full_like(data, 7) for _ in range(8)]
                if captured:
                    graph.replay()
                else:
                    loss = step()
                losses.append(loss.item())
                self.assertTrue(all(other.eq(7).all() for other in others))
            return losses

        for replayed, launched in zip(train(captured=True), train(captured=False), strict=True):
            self.assertAlmostEqual(replayed, launched, places=5)

    def test_torch_draws_new_numbers_in_a_graph_and_after_it(self) -> None:
        import torch

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            drawn = torch.rand(1000, device="cuda")
        sums = {torch.rand(1000, device="cuda").sum().item()}
        for _ in range(2):
            graph.replay()
            sums.add(drawn.sum().item())
        self.assertEqual(len(sums), 3)

    def test_cupy_replays_a_graph_whose_temporaries_are_gone(self) -> None:
        import cupy

        with cupy.cuda.Stream() as stream:
            x = cupy.ones(1000)
            x[:] = (x + 1) * 2
            stream.begin_capture()
            x[:] = (x + 1) * 2
            time.sleep(WATCHED)
            graph = stream.end_capture()
            others = [cupy.full(1000, 7.0) for _ in range(8)]
            graph.launch(stream)
            self.assertEqual([x.min(), x.max()], [10, 10])
            self.assertTrue(all((other == 7).all() for other in others))


if __name__ == "__main__":
    unittest.main()

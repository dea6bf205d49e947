"""Trains ResNet-50 for 50 deterministic steps, on PyTorch's allocator and on gpuyard: python3 compare.py train

Forked workers make the batches, and a side stream uploads each while the one before is in use.
"""

import hashlib
import os
import time
from collections.abc import Generator, Iterable, Iterator

import torch
import torchvision

import compare
import gpuyard

STEPS, BATCH = 50, 64

Batch = tuple[torch.Tensor, torch.Tensor]


def make_batch(indices: list[int]) -> Batch:
    random = torch.Generator().manual_seed(indices[0])
    images = torch.randint(256, (BATCH, 3, 224, 224), generator=random, dtype=torch.uint8)
    return images, torch.randint(1000, (BATCH,), generator=random)


def uploaded(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yields batches on the GPU, one behind the side stream."""
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    ready: Batch | None = None
    for images, labels in batches:
        with torch.cuda.stream(side):
            coming = images.cuda(non_blocking=True).float() / 255, labels.cuda(non_blocking=True)
        if ready:
            yield ready
        main.wait_stream(side)
        for tensor in coming:
            tensor.record_stream(main)
        ready = coming
    if ready:
        yield ready


def work(on_gpuyard: bool) -> Generator[float, None, compare.Outcome]:
    if on_gpuyard:
        gpuyard.use_in_torch()
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(1)
    model = torchvision.models.resnet50().cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    loader = torch.utils.data.DataLoader(
        range(STEPS), collate_fn=make_batch, num_workers=4, multiprocessing_context="fork", pin_memory=True
    )
    digest = hashlib.sha256()
    for images, labels in uploaded(loader):
        start = time.perf_counter()
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        digest.update(loss.item().hex().encode())
        yield time.perf_counter() - start
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    peak = gpuyard.query(gpuyard.PEAK_RESERVED_BYTES) if on_gpuyard else torch.cuda.max_memory_reserved()
    return compare.Outcome(digest.hexdigest()[:16], peak)

"""The simulated GPU as a backend, behind the same Python wrappers as a real one."""

import torch

from flexnet.ops._internal import backends

GUARD_BYTES, CANARY = 4096, 0xFB


class SimulatedGpu(backends.Backend):
    """Poisons every output, and gives each array guard zones that a kernel must leave alone."""

    def empty(self, like, shape, dtype=None):
        result = like.new_empty(shape, dtype=dtype)
        result.view(-1).view(torch.uint8).fill_(0xFF)
        return result

    def run(self, kernel, *args):
        guarded = {at: self._guard(a) for at, a in enumerate(args) if isinstance(a, torch.Tensor)}
        copies = (guarded[at][1] if at in guarded else a for at, a in enumerate(args))
        result = super().run(kernel, *copies)
        for at, (zones, copy, before) in guarded.items():
            if any((zone != CANARY).any() for zone in zones):
                raise RuntimeError(f"{kernel} wrote outside its argument {at}")
            if not torch.equal(copy.view(-1).view(torch.uint8), before):
                assert args[at].is_contiguous()
                args[at].data.copy_(copy)
        return result

    @staticmethod
    def _guard(tensor):
        tensor = tensor.detach().contiguous()
        before = tensor.clone(memory_format=torch.contiguous_format).view(-1)
        before = before.as_strided((tensor.numel(),), (1,)).view(torch.uint8)
        start = GUARD_BYTES + tensor.data_ptr() % 16  # as aligned as the original, and no more
        padded = before.new_full((start + len(before) + GUARD_BYTES,), CANARY)
        copy = padded[start:-GUARD_BYTES].copy_(before).view(tensor.dtype).view(tensor.shape)
        return (padded[:start], padded[-GUARD_BYTES:]), copy, before


def simulated_gpu():
    try:
        module = backends.load("simulator")
    except ModuleNotFoundError:
        return None
    # AddressSanitizer has guard zones of its own, which catch reads too.
    return (backends.Backend if module.sanitized else SimulatedGpu)("simulator", module, gpu=True)

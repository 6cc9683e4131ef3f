"""Photo models with random weights, in which every part has a plain effect."""

import torch

from flexnet.models import HDRNet, LowLightNet
from flexnet.store.checkpoint import load_checkpoint

VARIANTS = {
    "default": {"color_fit": True, "local_tones": 2},
    "plain": {
        "auto_exposure": False,
        "identity_start": False,
        "guide": "pointwise",
        "grid_size": 4,
    },
    "pyramid": {"levels": 3, "pooling": True, "denoise": 0.8, "local_tones": 1, "depth": 5},
    "earlier_low_light": {"width": 8},
    "low_light": {"width": 6, "holds_light": True, "measures_noise": True, "well_exposed": 0.9},
}


def write_look(path, like, variant, profile=None):
    """A model file, with the rest of what the model file `like` stores."""
    kind = LowLightNet if variant.endswith("low_light") else HDRNet
    model = kind(**{"thumbnail_size": 64, "grid_size": 8} | VARIANTS[variant])
    checkpoint = load_checkpoint(like)
    with torch.no_grad():
        for name, weights in model.state_dict().items():
            changed = "matrices", "tones", "guides", "look.weights", "denoiser.l"
            if name.startswith(changed) and weights.dim():
                weights += (0.003 if name.startswith(("tones", "look")) else 0.02) * torch.randn(
                    weights.shape
                )
        model.exposure.copy_(torch.tensor([-0.3, 0.2]))
        if not model.identity_start:
            model.matrices.weight *= 0.2
            model.matrices.bias += torch.eye(3, 4).flatten().repeat(model.depth)
    checkpoint.model, checkpoint.weights = model.as_config(), model.state_dict()
    checkpoint.preprocessing = checkpoint.preprocessing | {"icc_profile": profile}
    checkpoint.save_model(path)
    return path


def disturbed(**settings):
    model = HDRNet(**settings)
    for parameter in [model.matrices.weight, *model.guides.parameters()]:
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.exposure.copy_(torch.tensor([-0.3, 0.4]))
    model(torch.rand(2, 3, 20, 20))
    return model.eval()

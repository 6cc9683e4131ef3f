"""The ready model for airborne surveys: its training data, stages, adaptation and deliveries."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "data_module": ["AirborneSurveys"],
        "map.training": ["AirborneMaps", "MapTraining"],
        "trees.training": ["TreePlots"],
    },
)

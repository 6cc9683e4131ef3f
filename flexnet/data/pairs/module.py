"""The data module for before/after photos."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from ... import ops
from ..._files import content_hash, existing_file
from ..._terminal import track
from ...errors import InputError
from ...formats.images.color import profile_name, profile_space, same_space
from ...formats.images.files import read_image
from ..settings import augmentation_from
from ..splits import Entry, pooled_for_folds, select
from ..steps import StepData
from .alignment import misalignment
from .layouts import Pair, find_pairs
from .patches import PairPatches, cached_patches
from .samples import Augmentation, PairSamples, cached_pair, cached_sides, fingerprint, stack
from .settings import PairSettings
from .spec import PhotoSpec

_SAME_SCENE = 0.4  # the distance between fingerprints that correlate by 0.92

log = logging.getLogger(__name__)


def _scenes(paths: list[Path]) -> np.ndarray:
    """A number for each pair, shared by pairs whose targets look alike."""
    prints = torch.stack([fingerprint(path) for path in paths])
    alike = ops.KnnIndex(prints).query(prints, 16, _SAME_SCENE)[1].numpy()
    scenes = np.arange(len(paths))
    for row, others in enumerate(alike):
        scenes[np.isin(scenes, scenes[others[others >= 0]])] = scenes[row]
    return scenes


class ImagePairs(StepData):
    """A folder of photo pairs. Its keyword arguments are the keys of `data=image_pairs`.

    For another layout, override `files`.
    """

    task = "enhancement"
    reduced: list[Path]  # the cached training pairs
    collate = staticmethod(stack)
    sizes, gpu_batch_size = ("batch_size", "sample_size"), 32
    settings: PairSettings
    settings_type = PairSettings

    def __init__(self, root: str | None = None, **settings: Any) -> None:
        super().__init__(root, **settings)
        self.augmentation = augmentation_from(Augmentation, self.settings.augment)

    def files(self) -> dict[str, list[Pair]]:
        """The pairs of "train", "val" and "test", where they exist, or else of "all"."""
        return find_pairs(self.folder, self.settings.input_folder, self.settings.target_folder)

    def _split(self, found: dict[str, list[Pair]], split: str) -> list[Pair]:
        if not found.get(split):
            raise InputError(f"{self.folder} has no {split} split. It has: {', '.join(found)}.")
        return found[split]

    def _profile(self, pairs: list[Pair]) -> bytes | None:
        """By default, the commonest colour space of the inputs."""
        if self.settings.color_space is None:
            sample = [read_image(pair.input).icc_profile for pair in pairs[:: 1 + len(pairs) // 7]]
            plain = [
                None if profile_space(p) != "RGB" or same_space(p, None) else p for p in sample
            ]
            return Counter(plain).most_common(1)[0][0]
        if self.settings.color_space.lower() == "srgb":
            return None
        profile = existing_file(self.settings.color_space).read_bytes()
        if profile[36:40] != b"acsp" or profile_space(profile) != "RGB":
            raise InputError(
                f"data.color_space: {self.settings.color_space} is not an RGB ICC profile."
            )
        return profile

    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        found = pooled_for_folds(self.files()) if self.settings.folds else self.files()
        pairs = self._split(found, "all" if "all" in found else "train")
        self.spec = PhotoSpec(**earlier) if earlier else PhotoSpec.of_profile(self._profile(pairs))
        self.held_out = {s: self._split(found, s) for s in ("val", "test") if s in found}
        cache, profile = self.cache, self.spec.profile
        # Held-out pairs are read too, so that a bad one shows now and not after training.
        every = [*pairs, *(pair for split in self.held_out.values() for pair in split)]
        with FileLock(cache / "pairs.lock"):
            paths = [cached_pair(pair, profile, cache) for pair in track(every, "Reading photos")]
        pair_of = dict(zip(paths, every, strict=True))
        path_of = dict(zip(every, paths, strict=True))
        self.spec.aligned_only = PhotoSpec(**self.resumed).aligned_only if self.resumed else True
        if self.spec.aligned_only:
            pairs = self._leave_out_misaligned(pairs, path_of)
        self.reduced = paths = self._complete_splits(pairs, [path_of[pair] for pair in pairs])
        settings = self.settings
        drawing = settings.sample_size, settings.thumbnail_size, self.augmentation, settings.seed
        if self.settings.patches:
            with FileLock(cache / "pairs.lock"):
                photos = [cached_patches(pair_of[p], profile, p) for p in track(paths, "Cutting")]
            self.samples = PairPatches(photos, paths, *drawing)
        else:
            self.samples = PairSamples(paths, *drawing)
        space = profile_name(profile)
        self.choices.append(("Colour space", space, "data.color_space=srgb, or an .icc file"))

    def _leave_out_misaligned(self, pairs: list[Pair], path_of: dict[Pair, Path]) -> list[Pair]:
        """Of the held-out splits too. Returns the training pairs that are left."""
        faults = {pair: misalignment(*cached_sides(path)) for pair, path in path_of.items()}
        if not (wrong := [f"{pair.name} ({fault})" for pair, fault in faults.items() if fault]):
            return pairs
        listed = f"{', '.join(wrong[:20])}{', ...' * (len(wrong) > 20)}. Export them again."
        if not (pairs := [pair for pair in pairs if not faults[pair]]):
            raise InputError(f"{self.folder} has no pair whose two sides line up: {listed}")
        log.warning(f"Leaving out {len(wrong)} pairs whose two sides do not line up: {listed}")
        left = {split: [p for p in each if not faults[p]] for split, each in self.held_out.items()}
        self.held_out = {split: each for split, each in left.items() if each}
        return pairs

    def reduced_sides(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """Input and target in the model's colour space, at every n-th pixel."""
        return cached_sides(cached_pair(pair, self.spec.profile, self.cache))

    def _entry(self, pair: Pair) -> Entry:
        return {"file": pair.name, "sha256": content_hash(pair.input, self.cache)}

    def _complete_splits(self, pairs: list[Pair], paths: list[Path]) -> list[Path]:
        how, self.carved, self.validates_on_training = "as given", {}, False
        if "val" not in self.held_out:
            scenes = _scenes(paths)
            fewest = 2 if self.settings.folds else 5
            if len(set(scenes)) < fewest:  # one set-up throughout, where only the files differ
                scenes = np.arange(len(pairs))
            # The draw does not depend on the run's seed, so runs can be compared.
            order = np.random.default_rng(0).permutation(np.unique(scenes))
            wanted = ["val", "test"] if len(order) >= 10 and not self.held_out else ["val"]
            each, kept = max(1, round(len(order) / 10)), np.ones(len(pairs), bool)
            drawn = {s: order[n * each :][:each] for n, s in enumerate(wanted) if len(order) >= 4}
            how = f"a tenth of the scenes set aside for {' and for '.join(wanted)}"
            if folds := self.settings.folds:
                self.settings.check_enough_for_folds(len(order), "scenes")
                drawn, how = (
                    {"val": order[self.settings.fold :: folds]},
                    self.settings.fold_in_words,
                )
            for split, held in drawn.items():
                chosen = np.isin(scenes, held)
                self.held_out[split] = [pairs[at] for at in chosen.nonzero()[0]]
                kept &= ~chosen
            if kept.all():
                self.held_out["val"] = [p._replace(name=f"{p.name} (training data)") for p in pairs]
                self.validates_on_training = True
                how = "too few to split, so validation scores the training data"
            else:
                parts = {"train": [pairs[at] for at in kept.nonzero()[0]]}
                parts |= {split: self.held_out[split] for split in drawn}
                self.carved = {split: list(map(self._entry, part)) for split, part in parts.items()}
            paths = [paths[at] for at in kept.nonzero()[0]]
        sizes = ", ".join(f"{s} {len(v)}" for s, v in {"train": paths, **self.held_out}.items())
        self.choices = [("Split", f"{how}; pairs: {sizes}", "train/, val/ and test/ folders")]
        return paths

    @property
    def model_arguments(self) -> dict[str, Any]:
        return {"thumbnail_size": self.settings.thumbnail_size}

    def to_score(self, preprocessing: dict[str, Any], split: str | None) -> tuple[str, list[Pair]]:
        found = self.files()
        split, parts = select(found, self.carved, split, self._entry)
        return split, [pair for pair, _ in parts] or self._split(found, split)

"""Nerfstudio's pipeline: strict loading, lean training steps, and scores that say what they are."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline, VanillaPipelineConfig
from nerfstudio.utils.rich_utils import CONSOLE
from nerfstudio.viewer.viewer_elements import ViewerControl
from rich.progress import track
from torch import Tensor

from splatbase.errors import Refusal
from splatbase.host import scoring
from splatbase.host.datamanager import SplatDatamanager, SplatDatamanagerConfig
from splatbase.host.messages import refusals_end_the_command, say
from splatbase.host.model import SplatModel
from splatbase.host.model_config import SplatModelConfig
from splatbase.host.photos import Batch, Photos
from splatbase.metrics import Lpips
from splatbase.render import check_device
from splatbase.step.part import Losses
from splatbase.step.ranks import ALONE, Ranks

Gradients = dict[str, Tensor]
_PER_PHOTO = ("camera_opt", "bilateral_grid")


@dataclass
class SplatPipelineConfig(VanillaPipelineConfig):
    _target: type = field(default_factory=lambda: SplatPipeline)
    datamanager: SplatDatamanagerConfig = field(default_factory=SplatDatamanagerConfig)
    model: SplatModelConfig = field(default_factory=SplatModelConfig)


class ViewerHook(ViewerControl):
    """The viewer looks for such objects in a pipeline, and hands itself to each."""

    session: Any = None

    def _setup(self, viewer: Any) -> None:
        from splatbase.viewer.session import Session

        self.session = Session(viewer)


class SplatPipeline(VanillaPipeline):
    datamanager: SplatDatamanager
    model: SplatModel

    @refusals_end_the_command()
    def __init__(
        self,
        config: SplatPipelineConfig,
        device: str,
        test_mode: Literal["test", "val", "inference"] = "val",
        ranks: Ranks = ALONE,
        **_: Any,
    ) -> None:
        Pipeline.__init__(self)
        if test_mode != "inference":  # exporting needs no toolkit, and ns-render is checked at its first frame
            check_device(torch.device(device))
        self.config, self.test_mode, self.world_size = config, test_mode, 1
        config.datamanager.depth_is_used = config.model.uses_depth()
        self.datamanager = config.datamanager.setup(device=device, test_mode=test_mode, ranks=ranks)
        dataset = self.datamanager.train_dataset
        self._model = config.model.setup(
            scene_box=dataset.scene_box, num_train_data=len(dataset), metadata=dataset.metadata
        )
        self.model.to(device)
        self.model.training_photos = self.datamanager.train_photos
        self.viewer_hook = ViewerHook()

    @refusals_end_the_command()
    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        """Stock pipelines load what fits of a checkpoint, and say nothing of the rest."""
        self.model.update_to_step(step)
        try:
            self.model.load_state_dict({key.removeprefix("_model."): value for key, value in loaded_state.items()})
        except RuntimeError as error:
            raise Refusal(f"The checkpoint step-{step:09d}.ckpt does not fit this run's settings. {error}") from error

    # Training

    def compute_gradients(self, step: int, with_metrics: bool) -> tuple[Losses, dict[str, Any]]:
        """Adds a step's gradients to the parameters'. The losses and metrics are means over this rank's views."""
        ranks, parameters = self.datamanager.ranks, self.trained_parameters()
        earlier, sums, sending, passes = _take_gradients(parameters), [], [], []
        # Each place in a share, such as near and far, has its own sum, which travels while the next is rendered.
        for place, views in enumerate(zip(*self.datamanager.next_shares(step), strict=True)):
            for share, (camera, batch) in zip(ranks.shares, views, strict=True):
                self.reseed(step, share, place)
                passes += [self.backpropagate(camera, batch, with_metrics) for _ in self.model.backbone.each_member()]
            sums.append(_take_gradients(parameters))
            sending += ranks.add_up(list(sums[-1].values()))
        for sent in sending + ranks.add_up(self.model.tallies()):
            sent.wait()
        self.reseed(step)
        gradients, found = self.combine(sums, step, with_metrics)
        if ranks.count > 1:  # means, so that Adam's moments suit any number of ranks
            torch._foreach_div_(list(gradients.values()), ranks.count)
        for name, gradient in (earlier | gradients).items():
            parameters[name].grad = gradient.add_(earlier[name]) if name in earlier.keys() & gradients else gradient
        losses, metrics = map(_mean, zip(*passes, strict=True))
        return losses, metrics | found

    def combine(self, sums: list[Gradients], step: int, with_metrics: bool) -> tuple[Gradients, dict[str, Any]]:
        """One gradient from those of a share's places, and metrics of that."""
        (gradients,) = sums
        return gradients, {}

    def reseed(self, *occasion: int) -> None:
        """With several ranks, a random draw depends on its step and its view, and not on who makes it."""
        if self.datamanager.ranks.count > 1:
            torch.manual_seed(hash((self.datamanager.config.seed, *occasion)) % 2**32)

    def trained_parameters(self) -> dict[str, torch.nn.Parameter]:
        shared = self.model.shared_parameters()
        others = {name: group for name, group in self.model.get_param_groups().items() if name in _PER_PHOTO}
        return shared | {name: parameter for name, (parameter,) in others.items()}

    def backpropagate(self, camera: Cameras, batch: Batch, with_metrics: bool) -> tuple[Losses, dict[str, Any]]:
        """One view's forward and backward passes. Nothing of its graph outlives the call."""
        model = self.model
        outputs = model.get_outputs(camera)
        losses = model.get_loss_dict(outputs, batch)
        torch.autograd.backward([loss for loss in losses.values() if loss.requires_grad])
        if model.step < model.config.stop_split_at:
            model.backbone.observe(outputs["drawing"], "far" if model.far[batch["image_idx"]] else "near")
        found = model.get_metrics_dict(outputs, batch) if with_metrics else {}
        return {name: loss.detach() for name, loss in losses.items()}, found

    # Scoring

    @cached_property
    def lpips(self) -> Lpips | None:
        """Only ns-eval builds it, as that may download a network."""
        net = self.model.config.lpips_net
        if net == "none" or self.test_mode != "test":
            return None
        try:
            return Lpips(net, self.device)
        except Exception as error:  # each download client has errors of its own
            say(f"LPIPS is left out: the weights of its {net} network could not be had ({error}).", "yellow")
            return None

    def scored_photos(self) -> tuple[Photos, str]:
        """The photos to score and the prefix of their scores' names, which tells training photos from held-out ones."""
        held_out = self.datamanager.held_out_photos
        return (held_out, "") if held_out else (self.datamanager.train_photos, "train_")

    def get_eval_image_metrics_and_images(self, step: int) -> tuple[scoring.Scores, dict[str, Tensor]]:
        comparison = scoring.compare(self.model, *self.datamanager.next_eval_image(step))
        scores = {} if comparison.is_empty else scoring.score(comparison)
        return scores | {"num_rays": comparison.photo[..., 0].numel()}, {"img": comparison.side_by_side}

    @refusals_end_the_command()
    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> scoring.Scores:
        return self.scores(output_path, get_std)

    def scores(self, output_path: Path | None = None, get_std: bool = False) -> scoring.Scores:
        photos, prefix = self.scored_photos()
        is_ns_eval, config = self.test_mode == "test", self.model.config
        if prefix and is_ns_eval:
            say(
                "Nothing was held out, so these are scores of the training photos, named train_psnr and so on.",
                "yellow",
            )
        lpips, by_photo = self.lpips, {}
        bar: Any = {"console": CONSOLE, "transient": True, "disable": not (is_ns_eval and CONSOLE.is_terminal)}
        comparisons = scoring.compare_all(self.model, photos)
        for index, comparison in track(comparisons, "Scoring", len(photos), **bar):
            scores = scoring.score(comparison, lpips, config.color_corrected_metrics)
            if is_ns_eval:
                scores |= scoring.score_as_papers(comparison, lpips if config.lpips_net == "vgg" else None)
                fps = 1 / comparison.seconds
                scores |= {"fps": fps, "num_rays_per_sec": fps * comparison.photo[..., 0].numel()}
            by_photo[photos.photos[index].name] = scores
            if output_path is not None:
                output_path.mkdir(parents=True, exist_ok=True)
                picture = scoring.as_picture(comparison.side_by_side)
                picture.save(output_path / f"{prefix or 'eval_'}img_{index:04d}.png", compress_level=1)
        summary = scoring.summarise(by_photo, self.datamanager.capture.groups, get_std)
        return {prefix + key: value for key, value in summary.items()}


def _take_gradients(parameters: dict[str, torch.nn.Parameter]) -> Gradients:
    taken = {name: p.grad for name, p in parameters.items() if p.grad is not None}
    for parameter in parameters.values():
        parameter.grad = None
    return taken


def _mean(passes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A view without a depth map, say, lacks that term."""
    if len(passes) == 1:
        return passes[0]
    return {key: sum(one.get(key, 0) for one in passes) / len(passes) for key in dict(ChainMap(*passes))}

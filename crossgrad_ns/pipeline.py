"""The two-view step: separate gradients, reconciled for each parameter tensor."""

from dataclasses import dataclass, field
from typing import Any

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.engine.callbacks import TrainingCallback, TrainingCallbackAttributes, TrainingCallbackLocation
from nerfstudio.utils import writer
from torch import Tensor

from crossgrad_ns.datamanager import CrossGradDatamanager, CrossGradDatamanagerConfig
from crossgrad_ns.model import CrossGradModel, CrossGradModelConfig
from crossgrad_ns.reconcile import cosine, reconcile_
from crossgrad_ns.strides import stride_by_size
from crossgrad_ns.variance import decompose
from splatbase.host.photos import Batch
from splatbase.host.pipeline import Gradients, SplatPipeline, SplatPipelineConfig
from splatbase.step.part import Losses

_RECENT_STEPS = 100
_VARIANCE_SAMPLES = 3


@dataclass
class CrossGradPipelineConfig(SplatPipelineConfig):
    _target: type = field(default_factory=lambda: CrossGradPipeline)
    datamanager: CrossGradDatamanagerConfig = field(default_factory=CrossGradDatamanagerConfig)
    model: CrossGradModelConfig = field(default_factory=CrossGradModelConfig)
    steps_per_variance: int = 300
    """Steps between estimates of the gradients' variance, for TensorBoard and the like; 0 for none."""


class CrossGradPipeline(SplatPipeline):
    config: CrossGradPipelineConfig
    datamanager: CrossGradDatamanager
    model: CrossGradModel

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.datamanager.last_losses = lambda: self.model.last_losses.tolist()

    def combine(self, sums: list[Gradients], step: int, with_metrics: bool) -> tuple[Gradients, dict[str, Any]]:
        if len(sums) == 1:
            return super().combine(sums, step, with_metrics)
        near, far = sums
        if self.datamanager.config.pairing == "active":
            self.model.new_losses.apply_to(self.model.last_losses[:, None], 1.0)
        shared = [name for name in self.model.shared_parameters() if name in near]
        grams = reconcile_(
            [near[name] for name in shared], [far[name] for name in shared], self.model.config.reconciler
        )
        for name in near.keys() - shared:  # of single photos, such as poses
            near[name].add_(far[name])
        return near, self._track_conflicts(shared, grams, step, with_metrics)

    def backpropagate(self, camera: Cameras, batch: Batch, with_metrics: bool) -> tuple[Losses, dict[str, Any]]:
        losses, metrics = super().backpropagate(camera, batch, with_metrics)
        if self.datamanager.config.pairing == "active":
            self.model.new_losses.note(batch["image_idx"], losses["main_loss"].nan_to_num(0, 0, 0))
        return losses, metrics

    def _track_conflicts(self, names: list[str], grams: Tensor, step: int, with_metrics: bool) -> dict[str, Tensor]:
        rates = dict(zip(self.model.shared_parameters(), self.model.conflict_rates, strict=True))
        opposed = (grams[:, 0, 1] < 0).float().unbind()
        torch._foreach_lerp_([rates[name] for name in names], opposed, 1 / min(step + 1, _RECENT_STEPS))
        if not with_metrics:
            return {}
        cosines = {f"cosine/{name}": value for name, value in zip(names, cosine(grams), strict=True)}
        return cosines | {f"conflict_rate/{name}": rates[name].clone() for name in names}

    def get_training_callbacks(self, attributes: TrainingCallbackAttributes) -> list[TrainingCallback]:
        callbacks = super().get_training_callbacks(attributes)
        trainer: Any = attributes.trainer
        if unit := self.model.config.stride_unit:
            stride_by_size(
                trainer.optimizers.optimizers["means"], lambda: self.model.gauss_params["scales"][:, :3], unit
            )
        if (
            trainer.config.has_charts()
            and self.config.steps_per_variance > 0
            and 0 < sum(self.model.far) < len(self.model.far)
        ):
            after = [TrainingCallbackLocation.AFTER_TRAIN_ITERATION]
            callbacks.append(TrainingCallback(after, self._log_variance, self.config.steps_per_variance))
        return callbacks

    def _log_variance(self, step: int) -> None:
        near, far = (
            (
                torch.cat([part.flatten() for part in sample])
                for sample in self.model.sample_gradients(side, _VARIANCE_SAMPLES)
            )
            for side in (False, True)
        )
        between, within = decompose(near, far, self.model.far.count(False) / len(self.model.far))
        writer.put_dict(
            "Gradient Variance", {"between": between, "within": within, "between_over_within": between / within}, step
        )

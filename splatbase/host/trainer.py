"""Nerfstudio's trainer: guarded steps, exact resumption, and a clean end however the run stops."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import torch
from nerfstudio.engine.callbacks import TrainingCallbackLocation
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer
from nerfstudio.utils import profiler, writer
from nerfstudio.utils.misc import step_check
from nerfstudio.utils.writer import EventName, TimeWriter
from torch import Tensor

from splatbase.capture.lens import load_models
from splatbase.densify import clear_statistics, undone_on_failure
from splatbase.errors import Refusal
from splatbase.host.allocator import STEPS_PER_RETURN, keep_freed_memory, return_freed_memory, sparing_old_objects
from splatbase.host.guard import Guard
from splatbase.host.messages import host_is_quiet, refusals_end_the_command, say
from splatbase.host.pipeline import SplatPipeline
from splatbase.host.progress import Progress
from splatbase.host.results import History, resume_command, say_results, write_history
from splatbase.host.saving import restore, save_after_running_out_of_memory, save_work, try_to_save
from splatbase.host.start import Start
from splatbase.ply import visible_count
from splatbase.signals import deferring_signals
from splatbase.step.ranks import ALONE, Ranks

if TYPE_CHECKING:
    from splatbase.host.trainer_config import SplatTrainerConfig


class SplatTrainer(Trainer):
    pipeline: SplatPipeline
    config: SplatTrainerConfig

    def __init__(
        self, config: SplatTrainerConfig, start: Start, local_rank: int = 0, world_size: int = 1, ranks: Ranks = ALONE
    ) -> None:
        with host_is_quiet():
            super().__init__(config, local_rank, world_size)
        self._start, self.ranks = start, ranks
        self.steps_done, self.scene_depth = 0, start.scene_depth
        self.stop_training = False
        self.history = History([])
        self._progress = Progress(self)

    @refusals_end_the_command()
    def setup(self, test_mode: Any = "val") -> None:
        keep_freed_memory()
        # The progress line takes the place of Nerfstudio's table.
        with (
            host_is_quiet(),
            patch.object(self.config.logging.local_writer, "enable", False),
            patch.object(self.config.pipeline, "setup", partial(self.config.pipeline.setup, ranks=self.ranks)),
        ):
            super().setup(test_mode)
        for line in getattr(self.viewer_state, "viewer_info", ()):
            say(line, "bold")
        self.guard = Guard(self.pipeline.device)

    def setup_optimizers(self) -> Optimizers:
        """Nerfstudio calls this once the pipeline is built, and before anything else looks at the model."""
        self.pipeline.model.total_steps = self.config.max_num_iterations
        if self._start.seeds is not None:
            self.pipeline.model.plant(self._start.seeds)
        return super().setup_optimizers()

    def _check_viewer_warnings(self) -> None:
        """Held-out photos are scored whichever visualiser runs."""

    def _load_checkpoint(self) -> None:
        state, self._start = self._start.checkpoint, replace(self._start, seeds=None, checkpoint=None)
        if state is None:
            return
        restore(self, state)
        if not self.ranks.is_leader:
            clear_statistics(self.pipeline.model.strategy_state)
        self.history = History(state["history"])
        self._start_step = self.steps_done = state["step"] + 1

    @refusals_end_the_command()
    def train(self) -> None:
        capture = self.pipeline.datamanager.capture
        load_models(photo.lens for photo in capture.train + capture.held_out)
        self.pipeline.datamanager.train_dataparser_outputs.save_dataparser_transform(
            self.base_dir / "dataparser_transforms.json"
        )
        self._init_viewer_state()
        self.pipeline.train()
        try:
            with deferring_signals() as received, sparing_old_objects():
                self._take_steps(received)
                if not self.ranks.is_leader:
                    return
                self.training_state = "completed"
                is_finished = self.steps_done >= self.config.max_num_iterations
                if self.steps_done:
                    save_work(self, with_splat=is_finished)
            if not is_finished or received:
                self._progress.end("Stopped", viewer_closes=True)
                say(f"\nStopped and saved after {self.steps_done:,} steps. To go on:\n  {resume_command(self.config)}")
                if received:
                    raise SystemExit(128 + received[0])
                return
            self._finish()
        finally:
            if self._start.lock is not None:
                self._start.lock.release(force=True)
        self._progress.end("Finished", viewer_closes=self.config.viewer.quit_on_train_completion)
        if not self.config.viewer.quit_on_train_completion:
            self._train_complete_viewer()

    def _take_steps(self, signals: list[int]) -> None:
        """Whatever ends them early, the work so far is saved."""
        try:
            self.ranks.follow_leader(*self._gaussians_state())
            while self.steps_done < self.config.max_num_iterations:
                stops, pauses = self.ranks.anyone(bool(signals) or self.stop_training, self.training_state == "paused")
                if stops:
                    break
                if pauses:
                    with self.history.paused():
                        time.sleep(0.01)
                else:
                    self.take_step()
                self._progress.report()
            self._pool_statistics()
            self.ranks.anyone(True)  # none leaves before the leader has them
            return
        except torch.cuda.OutOfMemoryError:
            pass  # only leaving this block lets go of the step's tensors
        except BaseException:
            if self.steps_done and self.ranks.is_leader:
                self.pipeline.model.abandon_step()
                try_to_save(self)
            raise
        save_after_running_out_of_memory(self)

    def _finish(self) -> None:
        self.guard.report(self.steps_done - self._start_step)
        with self.train_lock:
            scores: dict[str, float] = {}
            with self._going_on_unscored():
                scores = self._score(self.steps_done - 1)
            self.history.add(
                self.steps_done - 1, {"gaussians": visible_count(self.pipeline.model.gaussians()), **scores}
            )
            writer.write_out_storage()
            write_history(self.history, self.base_dir)
            say_results(self.pipeline, self.base_dir, self.history, scores)
        self._run_callbacks(TrainingCallbackLocation.AFTER_TRAIN)

    def take_step(self) -> None:
        """One step with all that goes with it: densification, logging, scoring and saving."""
        self.step = step = self.steps_done
        model = self.pipeline.model
        with self.train_lock, TimeWriter(writer, EventName.ITER_TRAIN_TIME, step=step) as timer:
            self._run_callbacks(TrainingCallbackLocation.BEFORE_TRAIN_ITERATION)
            loss, losses, metrics = self.train_iteration(step)
            if refines := model.strategy.refines_at(step):
                self._pool_statistics()  # which leaves only the leader any to densify by
                return_freed_memory()
            # Being able to undo holds a second copy of the model, and only a GPU's lack of memory can be survived.
            with nullcontext() if self.device == "cpu" else undone_on_failure(*self._gaussians_state()):
                self._run_callbacks(TrainingCallbackLocation.AFTER_TRAIN_ITERATION)
            if refines:
                self.ranks.follow_leader(*self._gaussians_state())
        self.steps_done += 1
        rays = self.pipeline.datamanager.get_train_rays_per_batch()
        writer.put_time(EventName.TRAIN_RAYS_PER_SEC, rays / max(timer.duration, 1e-6), step)
        self._update_viewer_state(step)
        if metrics:
            self.guard.report(self.steps_done - self._start_step if step > self._start_step else 0)
            writer.put_scalar("Train Loss", loss, step)
            writer.put_dict("Train Loss Dict", losses, step)
            writer.put_dict("Train Metrics Dict", metrics, step)
            self.history.add(step, {"loss": loss, "step_psnr": metrics["psnr"], "gaussians": metrics["gaussian_count"]})
        if self.pipeline.datamanager.held_out_photos and self.ranks.is_leader:
            with self.train_lock, self._going_on_unscored():
                self.eval_iteration(step)
        if step_check(step, self.config.steps_per_save):
            self.save_checkpoint(step)
        writer.write_out_storage()
        if refines or self.steps_done % STEPS_PER_RETURN == 0:
            return_freed_memory()

    def _gaussians_state(self) -> tuple[Any, Any, Any]:
        return self.pipeline.model.gauss_params, self.optimizers.optimizers, self.pipeline.model.strategy_state

    def _pool_statistics(self) -> None:
        self.ranks.pool_statistics(self.pipeline.model.strategy_state, self.pipeline.device)

    def _run_callbacks(self, location: TrainingCallbackLocation) -> None:
        for callback in self.callbacks:
            callback.run_callback_at_location(self.step, location)

    @profiler.time_function
    def train_iteration(self, step: int) -> tuple[Tensor, dict[str, Tensor], dict[str, Tensor]]:
        model, accumulation = self.pipeline.model, self.gradient_accumulation_steps
        groups = model.get_param_groups()  # densification replaces the parameters that `optimizers` lists
        is_logged = step_check(step, self.config.logging.steps_per_log, run_at_zero=True)
        is_logged |= step == self.config.max_num_iterations - 1
        losses, metrics = self.pipeline.compute_gradients(step, is_logged)
        loss = torch.stack(list(losses.values())).sum()
        for sent in self.ranks.add_up([loss]):  # so that all skip the same steps
            sent.wait()
        loss /= self.ranks.count / len(self.ranks.shares)
        gradients = {name: p.grad for name, p in self.pipeline.trained_parameters().items() if p.grad is not None}
        skip = self.guard.inspect(loss, gradients)
        if self.config.log_gradients and is_logged:
            metrics |= {f"Gradients/{name}": gradient.norm() for name, gradient in gradients.items()}

        for name, group in groups.items():
            if group[0].grad is not None and (step + 1) % accumulation[name] == 0:
                self._step_optimizer(name, group, skip)
        self.optimizers.scheduler_step_all(step)
        return loss, losses, metrics

    def _step_optimizer(self, name: str, parameters: list[torch.nn.Parameter], skip: Tensor) -> None:
        optimizer = self.optimizers.optimizers[name]
        if (max_norm := self.config.optimizers[name]["optimizer"].max_norm) is not None:
            torch.nn.utils.clip_grad_norm_(parameters, max_norm)
        optimizer.found_inf = skip if optimizer.defaults["fused"] else None
        if optimizer.defaults["fused"] or not skip:
            optimizer.step()
        for parameter in parameters:
            parameter.grad = None

    def eval_iteration(self, step: int) -> None:
        if self.config.has_charts():
            self._log_one_held_out_photo(step)
        if step_check(step, self.config.steps_per_eval_all_images):
            self.history.add(step, self._score(step))

    @contextmanager
    def _going_on_unscored(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            say(f"Not scored. {refusal}", "yellow")
        finally:
            self.pipeline.train()

    def _log_one_held_out_photo(self, step: int) -> None:
        if step_check(step, self.config.steps_per_eval_batch):
            with torch.no_grad():
                _, losses, metrics = self.pipeline.get_eval_loss_dict(step)
            writer.put_dict("Eval Loss Dict", losses, step)
            writer.put_dict("Eval Metrics Dict", metrics, step)
        if step_check(step, self.config.steps_per_eval_image):
            metrics, images = self.pipeline.get_eval_image_metrics_and_images(step)
            writer.put_dict("Eval Images Metrics", metrics, step)
            writer.put_image("Eval Images/img", images["img"], step)

    def _score(self, step: int) -> dict[str, float]:
        scores = self.pipeline.scores()
        writer.put_dict("Eval Images Metrics Dict (all images)", scores, step)
        return scores

    def save_checkpoint(self, step: int) -> None:
        """A full disk does not end the run, as there may be room again by the next save."""
        self._pool_statistics()
        if self.ranks.is_leader:
            try_to_save(self, then=" Training goes on.")

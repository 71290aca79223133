"""Our part of a running viewer. Nerfstudio has no way to subclass its own, so this one's methods are replaced."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import cv2
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO as SCALE
from scipy.spatial.transform import Rotation

from splatbase.capture.capture import Photo
from splatbase.capture.progress import in_threads
from splatbase.host.results import view_command
from splatbase.host.standing import Standing, stored_standing
from splatbase.host.subject import distance_ahead, find_subject
from splatbase.viewer import markup
from splatbase.viewer.cameras import Marker, Visitor
from splatbase.viewer.frames import mend_frames, offer_only_pictures, quote_commands
from splatbase.viewer.panel import Panel

_THUMBNAIL, _SHARP = 96, 1024  # pixels
_BRAND = (255, 211, 105)
_SECONDS_TO_LEAVE = 30


class Session:
    def __init__(self, viewer: Any) -> None:
        self._viewer, self._model = viewer, viewer.pipeline.model
        self._visitors: dict[int, Visitor] = {}
        self._shows_cameras = True
        self._panel = Panel(viewer, self._model, self._go_to)
        # Without the title bar, whose logo the browser would fetch from the internet.
        viewer.viser_server.gui.configure_theme(control_layout="collapsible", dark_mode=True, brand_color=_BRAND)
        viewer.stats_markdown.visible = False
        viewer.init_scene, viewer.set_camera_visibility = self._start, self._show_cameras
        viewer.update_camera_poses = lambda: None  # an optimiser moves them by less than can be seen
        offer_only_pictures(viewer.control_panel)
        if viewer.trainer is None:
            self._hide_training_controls()
            self.report(stored_standing(viewer.log_filename.parent, self._model))

    def _start(self, train_dataset: Any, train_state: str, eval_dataset: Any = None) -> None:
        """Once the model is loaded."""
        viewer, photos = self._viewer, self._model.training_photos.photos
        viewer.train_state, viewer.train_util = train_state, 0.9
        self._subject = self._while_idle(lambda: find_subject(self._model))
        colours = self._model.camera_colours()

        def marker(index: int) -> Marker:
            image = train_dataset.get_data(index, "uint8")["image"].numpy()
            shrink = _THUMBNAIL / max(image.shape[:2])
            size = [max(round(side * shrink), 1) for side in image.shape[1::-1]]
            return Marker(photos[index], colours[index][1], cv2.resize(image, size, interpolation=cv2.INTER_AREA))

        self._markers = in_threads(marker, viewer._pick_drawn_image_idxs(len(photos)), "Reading photos")
        self._fit_crop()
        viewer.viser_server.on_client_connect(self._welcome)
        viewer.viser_server.on_client_disconnect(lambda client: self._visitors.pop(client.client_id, None))

    def _while_idle(self, work: Callable[[], Any]) -> Any:
        with self._viewer.train_lock or nullcontext():
            return work()

    def _distance_ahead(self, photo: Photo) -> float:
        return self._while_idle(lambda: distance_ahead(self._model, photo))

    def _fit_crop(self) -> None:
        controls, subject = self._viewer.control_panel, self._subject
        # The handle is made anew, as its size cannot be changed.
        (follow,), scene = controls._crop_handle._impl_aux.update_cb, self._viewer.viser_server.scene
        size = 0.15 * subject.distance * SCALE
        controls._crop_handle.remove()
        controls._crop_handle = scene.add_transform_controls("Crop box", size, 4.0, depth_test=False, visible=False)
        controls._crop_handle.on_update(follow)
        controls._crop_center.value = tuple(subject.centre.round(3).tolist())
        controls._crop_scale.value = tuple(subject.size.round(3).tolist())
        controls._crop_rot.value = tuple(Rotation.from_matrix(subject.axes).as_euler("xyz").round(3).tolist())

    def _welcome(self, client: Any) -> None:
        visitor = self._visitors[client.client_id] = Visitor(client, self._subject, self._distance_ahead)
        visitor.shows_cameras = self._shows_cameras
        mend_frames(self._viewer.render_statemachines[client.client_id], visitor)
        quote_commands(client, self._viewer)
        visitor.go_to(self._subject.photo)
        visitor.add_cameras(self._markers)

    def _go_to(self, client: Any, place: str) -> None:
        visitor = self._visitors[client.client_id]
        if place == "Overview":
            visitor.go_to_overview()
        else:
            visitor.go_to(self._subject.photo)

    def _show_cameras(self, visible: bool) -> None:
        self._shows_cameras = visible
        for visitor in list(self._visitors.values()):
            visitor.shows_cameras = visible
            visitor.clear_the_way()

    def _hide_training_controls(self) -> None:
        viewer = self._viewer
        viewer.pause_train.visible = viewer.resume_train.visible = False
        for control in (viewer.control_panel._train_speed, viewer.control_panel._train_util):
            control.set_hidden(True)
        viewer.control_panel._max_res.value = _SHARP  # no training competes for the time

    def report(self, standing: Standing) -> None:
        headline = markup.line(standing.headline, fontWeight=700, fontSize=15)
        content = markup.block(headline, *map(markup.line, [*standing.details, *self._model.remarks()]))
        if content != self._panel.status.content:
            self._panel.status.content = content

    def take_leave(self, standing: Standing, is_closing: bool) -> None:
        """Tells the browsers that training is over. Only the last frame and notifications outlast the connection."""
        viewer = self._viewer
        self._hide_training_controls()
        self.report(standing)
        if not is_closing or not self._visitors:
            return
        command = view_command(viewer.log_filename.parent).encode(errors="replace").decode()
        for renderer in list(viewer.render_statemachines.values()):
            renderer.running = False
            renderer.join(_SECONDS_TO_LEAVE)
            renderer.state, renderer.interrupt_render_flag = "high", False
            renderer._send_output_to_viewer(renderer._render_img(viewer.get_camera_state(renderer.client)))
            renderer.client.add_notification(standing.headline, ", ".join(standing.details), color="green")
            renderer.client.add_notification("The viewer has closed. To open it again:", command, color="green")
            renderer.client.flush()
        time.sleep(1)  # viser cannot tell when they have arrived

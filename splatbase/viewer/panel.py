"""The controls at the top of the panel: the run's state, what is shown, and where from."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from splatbase.host.model import SplatModel
from splatbase.viewer import markup
from splatbase.viewer.shows import DEPTH_KEY, Show

_PICTURE = Show("picture", "The splat. Drag to orbit, and click a camera to stand there.", lambda *_: {})
_DEPTH = Show("depth", "How far away each pixel is.", lambda *_: {}, DEPTH_KEY)
# Grey on grey, and cut off, as viser has them.
_STYLE = (
    ".mantine-Notification-description { color: #fff !important; overflow-wrap: anywhere; user-select: all }"
    ".mantine-Slider-markLabel { color: #ced4da !important }"
)


class Panel:
    def __init__(self, viewer: Any, model: SplatModel, go_to: Callable[[Any, str], None]) -> None:
        gui, self._viewer, self._model = viewer.viser_server.gui, viewer, model
        self._shows = {show.name: show for show in (_PICTURE, _DEPTH, *model.shows())}
        self.status = gui.add_markdown("", order=-9)
        self._choice = gui.add_dropdown("Show", list(self._shows), order=-7)
        self._choice.on_update(lambda _: self._choose())
        settings = {id(show.setting): show.setting for show in self._shows.values() if show.setting}
        self._sliders = [(setting, self._add_slider(setting)) for setting in settings.values()]
        self._explanation = gui.add_markdown("", order=-5)
        places = gui.add_button_group("Go to", ["First view", "Overview"], order=-4)
        places.on_click(lambda event: go_to(event.client, places.value))
        groups = Counter(model.camera_colours()).items()
        swatches = (markup.swatch(colour, f"{count:,} {name} cameras") for (name, colour), count in groups)
        gui.add_markdown(markup.block(*swatches, markup.lasting_style(_STYLE)), order=-3)
        viewer.control_panel._output_render.gui_handle.on_update(lambda _: self._follow_output())
        self._explain()

    def _add_slider(self, setting: Any) -> Any:
        slider = self._viewer.viser_server.gui.add_slider(
            setting.label,
            0,
            setting.most,
            1,
            setting.value,
            marks=((0, "0%"), (setting.most, f"{setting.most}%")),
            order=-6,
        )

        @slider.on_update
        def _(_: Any) -> None:
            setting.value = min(max(int(slider.value or 0), 0), setting.most)  # its box takes any number
            if slider.value != setting.value:
                slider.value = setting.value
            self._viewer._trigger_rerender()

        return slider

    def _choose(self) -> None:
        show, controls = self._shows[self._choice.value], self._viewer.control_panel
        self._model.shown = show
        wanted = "depth" if show is _DEPTH else "rgb"
        if controls.output_render not in (wanted, "not set"):
            controls._output_render.value = wanted
        self._explain()
        self._viewer._trigger_rerender()

    def _follow_output(self) -> None:
        """Nerfstudio's own choice of output and ours must not disagree."""
        output, choice = self._viewer.control_panel.output_render, self._choice.value
        if output == "depth" and choice != _DEPTH.name:
            self._choice.value = _DEPTH.name
        elif output == "rgb" and choice == _DEPTH.name:
            self._choice.value = _PICTURE.name

    def _explain(self) -> None:
        show = self._shows[self._choice.value]
        bar = markup.colour_bar(show.key) if show.key else ""
        self._explanation.content = markup.block(markup.line(show.explanation), bar)
        for setting, slider in self._sliders:
            slider.visible = setting is show.setting

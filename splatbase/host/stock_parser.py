"""Reading a folder with one of nerfstudio's own dataparsers."""

import json
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nerfstudio.cameras.cameras import Cameras, CameraType
from nerfstudio.data.dataparsers.base_dataparser import DataParserConfig, DataparserOutputs
from nerfstudio.data.dataparsers.blender_dataparser import BlenderDataParserConfig
from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig
from nerfstudio.data.dataparsers.instant_ngp_dataparser import InstantNGPDataParserConfig
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from nerfstudio.utils.rich_utils import CONSOLE

from splatbase.capture.capture import Capture, Lens, Pinhole
from splatbase.capture.files import absolute, name_from, reduced_copies
from splatbase.capture.from_listing import capture_from
from splatbase.capture.layouts.colmap import cloud_reader, find_models, read_images
from splatbase.capture.layouts.ply import read_ply
from splatbase.capture.layouts.transforms import list_transforms
from splatbase.capture.layouts.transforms_cloud import OLD_APPLIED_TRANSFORM
from splatbase.capture.layouts.transforms_lens import nerfstudio_lens
from splatbase.capture.limits import check_options
from splatbase.capture.listing import Entry, Listing, Split
from splatbase.capture.messages import refusing
from splatbase.capture.options import CaptureOptions
from splatbase.capture.poses import moved_cloud, moved_pose
from splatbase.capture.selection import endings

SPLIT_FLAGS = ("eval_mode", "train_split_fraction", "eval_interval")
_FAR_FROM_ORIGIN = 100  # times the cameras' extent
FIX = "Check the folder and the dataparser's flags, or name no dataparser, so that the layout is recognised."


def read_with_parser(parser_config: DataParserConfig, options: CaptureOptions, scale_factor: float = 1.0) -> Capture:
    """The parser gives photos, cameras and coordinates. The checks and options are those of `read_capture`."""
    check_options(options, scale_factor)
    data = parser_config.data
    typed_root = data.parent if data.is_file() else data
    name = type(parser_config).__name__.removesuffix("Config")
    listing = Listing(absolute(typed_root), f"nerfstudio's {name}", absolute(data), keep_coordinates=True)
    # The parsers report bad input with whatever exception comes, assertions included.
    with refusing(
        f"{data} with {listing.layout}", FIX, AssertionError, AttributeError, LookupError, RuntimeError, TypeError
    ):
        config = _unobtrusive(parser_config)
        outputs = _add_sides(listing, config)
        listing.applied_transform = outputs.dataparser_transform.double().numpy()[:3]
        listing.applied_scale = float(outputs.dataparser_scale)
        _restore_precision(listing, parser_config)
        _add_cloud(listing, parser_config, outputs)
    return capture_from(listing, typed_root, options, scale_factor)


def _unobtrusive(original: DataParserConfig) -> Any:
    """A copy of the config under which the parser does not prompt, write or import Open3D."""
    config: Any = copy(original)
    if isinstance(config, NerfstudioDataParserConfig | ColmapDataParserConfig):
        config.load_3D_points = False
    if isinstance(config, BlenderDataParserConfig):
        config.ply_path = None
    if isinstance(config, ColmapDataParserConfig):
        config.colmap_path = _colmap_path(config)
        photos = config.data / config.images_path
        factor = config.downscale_factor or 1  # large photos are scaled as they load
        if factor > 1 and f"{photos.name}_{factor}" not in reduced_copies(photos.parent, photos.name):
            raise ValueError(f"downscale-factor is {factor}, but there is no folder {photos}_{factor}")
        config.downscale_factor = factor
    return config


def _colmap_path(config: ColmapDataParserConfig) -> Path:
    models = find_models(config.data)
    if config.colmap_path == ColmapDataParserConfig.colmap_path and len(models) == 1:
        return models[0].relative_to(config.data)
    return config.colmap_path


def _add_sides(listing: Listing, config: Any) -> DataparserOutputs:
    """Adds every photo and the split, if there is one to keep. Returns the outputs for training."""
    defaults = type(config)
    untouched = all(getattr(config, flag, None) == getattr(defaults, flag, None) for flag in SPLIT_FLAGS)
    if untouched and hasattr(config, "eval_mode"):
        # Under "all" the two sides are equal, unless the data set's own lists override it.
        config.eval_mode = "all"
    parser = config.setup()
    with CONSOLE.capture():
        outputs = parser.get_dataparser_outputs("train")
        try:
            tested = parser.get_dataparser_outputs("test")
        except FileNotFoundError, RuntimeError:  # the data set has no test side
            tested = parser.get_dataparser_outputs("val")
    train, held_out = _add_photos(listing, outputs), _add_photos(listing, tested)
    if train != held_out or not untouched:
        listing.split = Split(train, held_out)
    return outputs


def _add_photos(listing: Listing, outputs: DataparserOutputs) -> list[str]:
    def named(paths: list[Path] | None, index: int) -> str | None:
        return name_from(listing.root, paths[index]) if paths else None

    names = [name_from(listing.root, path) for path in outputs.image_filenames]
    poses = outputs.cameras.camera_to_worlds.double().numpy()
    for i, name in enumerate(names):
        if (listing.root / name).is_file():
            mask, depth = named(outputs.mask_filenames, i), named(outputs.metadata.get("depth_filenames"), i)
            listing.entries.append(Entry(name, poses[i], _lens(outputs.cameras[i]), mask, depth))
        else:
            listing.missing.append(name)
    return names


def _lens(camera: Cameras) -> Lens:
    kind = CameraType(camera.camera_type.item())
    if kind not in (CameraType.PERSPECTIVE, CameraType.FISHEYE):
        raise ValueError(f"{kind.name} cameras are not supported")
    intrinsics = (value.item() for value in (camera.fx, camera.fy, camera.cx, camera.cy))
    pinhole = Pinhole(int(camera.width), int(camera.height), *intrinsics)
    coefficients = [0.0] * 6 if camera.distortion_params is None else camera.distortion_params.tolist()
    return nerfstudio_lens(pinhole, coefficients, fisheye=kind == CameraType.FISHEYE)


def _restore_precision(listing: Listing, config: DataParserConfig) -> None:
    """The parsers round positions to float32 before they centre them, which is half a metre in Earth's coordinates."""
    transform, scale = listing.applied_transform, listing.applied_scale
    if np.abs(transform[:, 3]).max() * scale < _FAR_FROM_ORIGIN:
        return
    if isinstance(config, ColmapDataParserConfig):
        exact = {image.name: image.camera_to_world for image in read_images(config.data / _colmap_path(config))}
    elif isinstance(config, NerfstudioDataParserConfig):
        exact = {entry.name: entry.camera_to_world for entry in list_transforms(_transforms_file(listing)).entries}
        transform, scale = _from_file_coordinates(listing)
    else:
        raise ValueError("its cameras lie so far from the origin that this dataparser would round their positions")
    # The parsers put photos in other folders, such as images_2.
    by_ending = {ending: pose for name, pose in exact.items() for ending in endings(name)}
    for entry in listing.entries:
        pose = next(by_ending[ending] for ending in endings(entry.name) if ending in by_ending)
        entry.camera_to_world = moved_pose(pose, transform, scale)


def _transforms_file(listing: Listing) -> Path:
    return listing.source if listing.source.is_file() else listing.source / "transforms.json"


def _add_cloud(listing: Listing, config: DataParserConfig, outputs: DataparserOutputs) -> None:
    transform, scale = listing.applied_transform, listing.applied_scale
    read = None
    if "points3D_xyz" in outputs.metadata:
        xyz, rgb = outputs.metadata["points3D_xyz"], outputs.metadata["points3D_rgb"]
        listing.read_cloud = lambda: (xyz.double().numpy(), rgb.byte().numpy())
    elif isinstance(config, ColmapDataParserConfig) and config.load_3D_points:
        read = cloud_reader(config.data / _colmap_path(config))
    elif isinstance(config, BlenderDataParserConfig) and config.ply_path:
        read = partial(read_ply, config.data / config.ply_path)
    elif isinstance(config, NerfstudioDataParserConfig | InstantNGPDataParserConfig):
        read = list_transforms(_transforms_file(listing)).read_cloud
        if isinstance(config, NerfstudioDataParserConfig):
            transform, scale = _from_file_coordinates(listing)
    if read:
        listing.read_cloud = partial(moved_cloud, read, transform, scale)


def _from_file_coordinates(listing: Listing) -> tuple[np.ndarray, float]:
    """The parser's transform starts from before ns-process-data moved the poses, but the points moved with them."""
    content = json.loads(_transforms_file(listing).read_bytes())
    assumed = OLD_APPLIED_TRANSFORM if (listing.source / "colmap/sparse/0").exists() else np.eye(4)
    applied = np.vstack([np.array(content.get("applied_transform", assumed))[:3], [0, 0, 0, 1]])
    return listing.applied_transform @ np.linalg.inv(applied), listing.applied_scale / content.get("applied_scale", 1)

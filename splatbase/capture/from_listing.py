"""From a listing to a capture: the checks and options that every layout goes through."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from splatbase.capture.capture import Capture, Photo
from splatbase.capture.cloud import usable_points
from splatbase.capture.companions import attach_depth_maps
from splatbase.capture.geometry.cameras import check_cameras
from splatbase.capture.limits import check_photo_count
from splatbase.capture.listing import Listing
from splatbase.capture.masks import attach_masks
from splatbase.capture.messages import counted, flag, refusing, some
from splatbase.capture.options import CaptureOptions
from splatbase.capture.photo_check import Finding, check_photo
from splatbase.capture.poses import compose, moved_cloud, moved_pose, normalisation, usable_entries
from splatbase.capture.progress import in_threads
from splatbase.capture.split import choose_split
from splatbase.capture.split_lists import split_from_files
from splatbase.errors import Refusal


def capture_from(listing: Listing, root_as_typed: Path, options: CaptureOptions, scale_factor: float) -> Capture:
    notes = listing.notes
    _check_presence(listing)
    _attach_companions(listing, options)
    entries = usable_entries(listing, notes)
    split = choose_split(list(entries), listing.split or split_from_files(listing), options, notes)
    findings = in_threads(
        lambda name: check_photo(listing.root, entries[name], options.max_photo_size, scale_factor),
        split.train + split.held_out,
        "Checking photos",
    )
    notes += _remarks(findings, options)
    train = [found.photo for found in findings[: len(split.train)] if not found.fully_masked]
    held_out = [found.photo for found in findings[len(split.train) :] if not found.fully_masked]
    if not train:
        mask = listing.root / str(findings[0].photo.mask)
        raise Refusal(f"The masks hide every training photo: {mask} is all black. Make the pixels to use white.")
    restricted = options.train_views is not None or options.train_photos
    may_use_points = not restricted or len(train) == len(entries) + len(listing.missing)

    verdict = None
    if options.check_geometry and not listing.posed_here:
        verdict = check_cameras(listing, train, held_out)
        train, held_out = verdict.train, verdict.held_out
    poses = np.array([photo.camera_to_world for photo in train])
    transform, scale = (np.eye(4)[:3], 1.0) if listing.keep_coordinates else normalisation(poses, listing.orientation)

    def in_scene(photos: list[Photo]) -> list[Photo]:
        return [replace(one, camera_to_world=moved_pose(one.camera_to_world, transform, scale)) for one in photos]

    capture = Capture(
        listing.root,
        root_as_typed,
        listing.layout,
        in_scene(train),
        in_scene(held_out),
        compose(transform / [1, 1, 1, listing.applied_scale], listing.applied_transform),
        scale * listing.applied_scale,
        has_alpha=any(found.transparent and not found.fully_masked for found in findings[: len(split.train)]),
        may_be_turned=not listing.keep_coordinates and listing.orientation is None,
        videos_in=listing.videos_in,
        digests={name: digest for found in findings for name, digest in found.digests.items()},
        notes=notes,
    )
    if listing.read_cloud and not may_use_points:
        notes.append("The data set's points are not used: they may come from photos that this run must not see.")
    elif listing.read_cloud:
        hidden = in_scene([found.photo for found in findings if found.fully_masked])
        capture.points = usable_points(capture, moved_cloud(listing.read_cloud, transform, scale), hidden, verdict)
    notes += _gaps(capture.train)
    return capture


def _attach_companions(listing: Listing, options: CaptureOptions) -> None:
    with refusing(listing.root, "Check the folder and its permissions."):
        attach_masks(listing)
        if options.depth_folder is not None:
            attach_depth_maps(listing, options.depth_folder)
    if not options.reads_depth() and any(entry.depth for entry in listing.entries):
        listing.notes.append("The depth maps are not read, as the depth term is off.")
        for entry in listing.entries:
            entry.depth = None


def _check_presence(listing: Listing) -> None:
    missing = sorted(set(listing.missing))
    if not listing.entries and not missing:
        raise Refusal(f"{listing.source} lists no photos. Pose the photos again.")
    if not listing.entries:
        raise Refusal(
            f"None of the photos that {listing.source} lists is in {listing.root}: {some(missing, 3)}. "
            "Put them there, or correct the paths."
        )
    check_photo_count(len(listing.entries), listing.source)
    if missing:
        listing.notes.append(f"Going on without {counted(len(missing))}, listed but not found: {some(missing)}.")


def _remarks(findings: list[Finding], options: CaptureOptions) -> list[str]:
    notes = []
    if large := sum(found.over_size_limit for found in findings):
        notes.append(
            f"Scaled {counted(large)} down to {options.max_photo_size} pixels; {flag('max_photo_size')} changes that."
        )
    if hidden := [found.photo.name for found in findings if found.fully_masked]:
        notes.append(f"Left out {counted(len(hidden))} whose mask is all black: {some(hidden)}.")
    if doubtful := [found.photo.name for found in findings if found.rotation_in_doubt]:
        notes.append(
            f"Ignored the EXIF rotation of {some(doubtful)}, as COLMAP does. "
            "If they were posed upright, save them with the rotation applied."
        )
    return notes


def _gaps(train: list[Photo]) -> list[str]:
    notes = ["One training photo shows no depth, so other viewpoints will look wrong."] if len(train) == 1 else []
    for kind, lacking in (
        ("mask", [photo.name for photo in train if photo.mask is None]),
        ("depth map", [photo.name for photo in train if photo.depth is None]),
    ):
        if 0 < len(lacking) < len(train):
            notes.append(f"No {kind} for {counted(len(lacking), 'training photo')}: {some(lacking)}.")
    return notes

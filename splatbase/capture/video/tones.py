"""From HDR video (ITU-R BT.2100) to sRGB, by one fixed curve, so that all frames agree on a colour."""

import cv2
import numpy as np

_WHITE = 203  # cd/m², as in ITU-R BT.2408
_KNEE = 0.6  # of white; what is brighter is compressed
_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])


def from_hdr(codes: np.ndarray, is_pq: bool, is_wide: bool) -> np.ndarray:
    """uint8 [H, W, 3] from uint16, in the PQ curve or else in HLG."""
    signal = np.linspace(0, 1, 2**16, dtype=np.float32)
    if is_pq:
        root = signal ** (1 / 78.84375)
        light = (10_000 * ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578))[codes]
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = scene[codes]
        light *= 1000 * cv2.transform(light, _LUMINANCE)[..., None] ** 0.2
    light = (cv2.transform(light, _FROM_BT2020) if is_wide else light).clip(min=0) / _WHITE
    light = np.minimum(light, _KNEE) + (1 - _KNEE) * np.tanh((light - _KNEE).clip(min=0) / (1 - _KNEE))
    return (255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055) + 0.5).astype(np.uint8)

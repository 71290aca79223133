"""The viewer's files, which a page fetches. A browser refuses any whose bytes differ from these."""

HOST = "https://cdn.jsdelivr.net/npm/"
VERSIONS = {"three": "0.188.0", "@sparkjsdev/spark": "2.4.0"}
# The name that it is imported by, its package, its path there, and its hash.
_FILES = [
    (
        "three",
        "three",
        "build/three.module.js",
        "sha384-9vh2m9jxTBz7Nzrn3F+w6G9U6cEKYWz38+lP7eUnwU1v/P+0IOKINWHo2k8Q4SnX",
    ),
    (
        "three/core",
        "three",
        "build/three.core.js",
        "sha384-VLRUfTdVxHZhG/FAIK9aHlL1CRYMWaGD5M8ifi/oH8xU4OLsSkV+BmRK97htvynD",
    ),
    (
        "three/addons/controls/OrbitControls.js",
        "three",
        "examples/jsm/controls/OrbitControls.js",
        "sha384-SI/9FNp6Nsln63lGAFjkNogkYfVn0E6wkWnoxFT6ttNnAJIEZ3/vK3RWkRva1Pzi",
    ),
    (
        "three/addons/postprocessing/Pass.js",
        "three",
        "examples/jsm/postprocessing/Pass.js",
        "sha384-927X5fcqlqKPsXZV1w3tv5BZx797OXX3D/TDJk0FHwJd12z58B5aqS77g5LZoprI",
    ),
    (
        "@sparkjsdev/spark",
        "@sparkjsdev/spark",
        "dist/spark.module.js",
        "sha384-Uk4ysKwSNlZFj2l8p4DQ4YeJFPjoQK3mTPSlCMKXSl6Yo8c0XegS/NZiNNskEepS",
    ),
]


def import_map() -> dict[str, dict[str, str]]:
    found = [(name, f"{HOST}{package}@{VERSIONS[package]}/{path}", digest) for name, package, path, digest in _FILES]
    return {"imports": {name: url for name, url, _ in found}, "integrity": {url: digest for _, url, digest in found}}

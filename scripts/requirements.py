"""Prints all that pyproject.toml needs to build, run and test, as a requirements file."""

from pathlib import Path

import tomllib

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
# The build brings its own TensorFlow, which on Linux is the smaller package without CUDA.
to_run = [each for each in project["project"]["dependencies"] if not each.startswith("tensorflow>")]
print(
    *project["build-system"]["requires"],
    *to_run,
    *project["project"]["optional-dependencies"]["notebooks"],
    *project["dependency-groups"]["dev"],
    sep="\n",
)

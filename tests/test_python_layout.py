"""The rules for imports in the Python package, checked by reading its source."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "python"

# Only the modules in these places may load TensorFlow when they are imported. The others run
# while TensorFlow is itself loading, before its settings are made, or where it is broken.
WITH_TENSORFLOW = (
    "sterling._checking.comparing",
    "sterling._checking.graphs",
    "sterling._checking.judging",
    "sterling._checking.reference",
    "sterling._checking.standalone",
    "sterling._doctor.op_runner",
    "sterling._doctor.op_table",
    "sterling._doctor.sections",
    "sterling._cuda",
    "sterling._patches",
    "sterling._bench_models",
    "sterling._demo_model",
    "sterling._traced_loops",
)
TENSORFLOW = ("keras", "tensorflow", "tf_keras")


def name_of(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in sorted(SOURCE.glob("sterling/**/*.py"))}


@pytest.fixture(scope="session")
def device():
    """Overrides the fixture of conftest.py, so that these tests need no TensorFlow."""


@pytest.fixture(scope="session")
def no_own_fault():
    """Overrides the fixture of conftest.py, so that these tests need no plug-in."""


def is_in(module, packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def imports_of(module, in_functions):
    """The modules that `module` imports, with or without those that its functions import."""

    def visit(node):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULES else node.module
        elif in_functions or not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for child in ast.iter_child_nodes(node):
                yield from visit(child)

    return set(visit(ast.parse(MODULES[module].read_text("utf-8"))))


def importers(modules, packages, in_functions):
    """Each of the modules that imports from the packages, with what it imports from them."""
    return {
        module: found
        for module in modules
        if (found := {name for name in imports_of(module, in_functions) if is_in(name, packages)})
    }


def test_only_the_listed_places_load_tensorflow():
    # `doctor` imports the package of patches, but none of its modules, to list them.
    package = "sterling._patches"
    others = [module for module in MODULES if not is_in(module, WITH_TENSORFLOW)]
    assert importers([*others, package], TENSORFLOW + WITH_TENSORFLOW, in_functions=False) == {
        "sterling._doctor.probe": {package}
    }


def test_the_rest_of_checking_works_without_tensorflow():
    checking = [module for module in MODULES if is_in(module, ["sterling._checking"])]
    rest = [module for module in checking if not is_in(module, WITH_TENSORFLOW)]
    # The channel needs TensorFlow's dtypes, but only for a message that holds tensors.
    assert importers(rest, TENSORFLOW + WITH_TENSORFLOW, in_functions=True) == {
        "sterling._checking.channel": {"tensorflow"}
    }


def test_standalone_scripts_do_not_import_sterling():
    scripts = [module for module in MODULES if is_in(module, ["sterling._checking.standalone"])]
    assert scripts
    assert importers(scripts, ["sterling"], in_functions=True) == {}


def test_there_is_no_import_cycle():
    graph = {module: imports_of(module, in_functions=True) for module in MODULES}
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which lists the cycle


def test_modules_that_are_named_in_strings_exist():
    """The plug-in ignores a Python call that fails, so a stale name would not raise an error."""
    for path in [*MODULES.values(), *ROOT.glob("src/**/*.cc")]:
        named = set(re.findall(r'"(sterling\._[\w.]*\w)"', path.read_text("utf-8")))
        assert named <= MODULES.keys(), f"{path} names {named - MODULES.keys()}"

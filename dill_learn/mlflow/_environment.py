"""What a logged model brings so that it loads elsewhere: its requirements, and this library.

The library is copied, and never required by name: no index has it, so anyone could publish a
package of that name.
"""

import importlib.metadata
import re
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import dill_learn

_CODE, _CONDA, _PYTHON = "code", "conda.yaml", "python_env.yaml"


def files(
    names: list[str], requirements: Any, extra: Any, conda_env: Any, code_paths: Any
) -> dict[str, str]:
    """The text of each file that lists requirements. `names` are the model's foreign classes."""
    import yaml
    from mlflow.utils import environment

    environment._validate_env_arguments(conda_env, requirements, extra)
    if isinstance(code_paths, str | Path):
        raise TypeError(f"code_paths is a list of paths, such as {[str(code_paths)]}.")
    if conda_env is not None:
        conda_env, lines, constraints = environment._process_conda_env(conda_env)
    else:
        defaults = _default_requirements(names, bool(code_paths)) if requirements is None else None
        found = environment._process_pip_requirements(defaults, _text(requirements), _text(extra))
        conda_env, lines, constraints = found
    texts = {_CONDA: yaml.safe_dump(conda_env), "requirements.txt": "\n".join(lines) + "\n"}
    return texts | ({"constraints.txt": "\n".join(constraints) + "\n"} if constraints else {})


def _text(requirements: Any) -> Any:
    return str(requirements) if isinstance(requirements, Path) else requirements


def _default_requirements(names: list[str], has_code: bool) -> list[str]:
    try:
        declared = importlib.metadata.requires("dill_learn") or []
    except importlib.metadata.PackageNotFoundError:
        raise ValueError(
            "dill_learn is not installed here, so its requirements are not known. Install it, or "
            "pass pip_requirements."
        ) from None
    packages = [re.split(r"[^\w.-]", line)[0] for line in declared if "extra ==" not in line]
    # MLflow would add its full package, whose bounds can shut out the versions that are here.
    packages.insert(0, "mlflow-skinny")
    providers = importlib.metadata.packages_distributions() if names else {}
    for module in sorted({name.partition(".")[0] for name in names} - sys.stdlib_module_names):
        indexed = [package for package in providers.get(module, ()) if _from_an_index(package)]
        packages += indexed
        if not (indexed or has_code):
            warnings.warn(
                f"The model uses the module {module!r}, which no package from an index provides. "
                "For it to load elsewhere, keep that code in a file, and name it in code_paths.",
                stacklevel=4,
            )
    return [f"{package}=={_version(package)}" for package in dict.fromkeys(packages)]


def _from_an_index(package: str) -> bool:
    return importlib.metadata.distribution(package).read_text("direct_url.json") is None


def _version(package: str) -> str:
    """Without a local part, such as "+cpu", which no index has."""
    return importlib.metadata.version(package).partition("+")[0]


def write(folder: Path, texts: dict[str, str], code_paths: Any) -> dict[str, str]:
    """Gives the arguments that tell `pyfunc.add_to_model` where everything is."""
    from mlflow.utils.environment import _PythonEnv

    for name, text in texts.items():
        (folder / name).write_text(text)
    _PythonEnv.current().to_yaml(str(folder / _PYTHON))
    (folder / _CODE).mkdir()
    sources = [Path(dill_learn.__file__).parent, *map(Path, code_paths or ())]
    for source in dict.fromkeys(source.resolve() for source in sources):
        target = folder / _CODE / source.name
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, target)
    return {"code": _CODE, "conda_env": _CONDA, "python_env": _PYTHON}


def search_code_last(folder: Path) -> None:
    """MLflow puts a model's code first on the path. Worker processes that start later would then
    import its copy of the library, and not the one that this process runs."""
    code = (folder / _CODE).resolve()
    if code.is_dir() and not Path(dill_learn.__file__).resolve().is_relative_to(code):
        sys.path[:] = [*(entry for entry in sys.path if Path(entry).resolve() != code), str(code)]

"""Makes a folder an MLflow model. Nothing in it is pickled."""

import platform
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path

import yaml
from mlflow import pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Array
from packaging.requirements import Requirement

_REQUIREMENTS, _ENVIRONMENT, _CONDA = "requirements.txt", "python_env.yaml", "conda.yaml"
_NOT_TO_SERVE = {"stepweave", "ray", "optuna", "hydra-core", "matplotlib"}


def describe_model(folder: Path, loader: str, data: str, code: str) -> None:
    """`loader` names the module that MLflow hands the file `data`, once `code` is on its path."""
    texts = Array(DataType.string)
    optional = [
        ColSpec(texts, "materials", required=False),
        ColSpec(DataType.string, "title", required=False),
    ]
    inputs = Schema([ColSpec(texts, "photos"), *optional])
    model = Model(signature=ModelSignature(inputs))
    pyfunc.add_to_model(model, loader, data=data, code=code, conda_env=_CONDA, python_env=_ENVIRONMENT)
    model.save(str(folder / "MLmodel"))

    python, pinned = platform.python_version(), _installed_requirements()
    (folder / _REQUIREMENTS).write_text("".join(f"{line}\n" for line in pinned))
    environment = {"python": python, "build_dependencies": ["pip"], "dependencies": [f"-r {_REQUIREMENTS}"]}
    (folder / _ENVIRONMENT).write_text(yaml.safe_dump(environment))
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pinned}]}
    (folder / _CONDA).write_text(yaml.safe_dump(conda))


def _installed_requirements() -> list[str]:
    """Ours and those of our extras, at the versions that are here."""
    pinned = set()
    for needed in map(Requirement, requires("stepweave") or ()):
        if needed.name not in _NOT_TO_SERVE and not any(
            f'"{extra}"' in str(needed.marker) for extra in ("dev", "meteor")
        ):
            try:
                pinned.add(f"{needed.name}=={version(needed.name).partition('+')[0]}")
            except PackageNotFoundError:
                continue
    return sorted(pinned)


def bad_request(message: str) -> Exception:
    """MLflow's server answers this with status 400, and no traceback."""
    error: Exception = MlflowException.invalid_parameter_value(message)
    return error

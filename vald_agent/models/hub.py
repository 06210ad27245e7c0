"""Finding a model's files: in its folder, in the cache, or else on the hub."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError

_SETTINGS = ["*.json", "*.txt", "*.jinja", "*.model"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*"]


def model_folder(source: str, *, weights: bool = True) -> str:
    """Given a hub id, transformers asks the hub about each file, and retries for minutes offline.

    Staying with the cached revision also keeps a model the same as when it was calibrated.
    """
    if Path(source).is_dir():
        return source
    folder = snapshot(source, [*_SETTINGS, "*.safetensors"] if weights else _SETTINGS)
    if weights and not any(folder.glob("*.safetensors")):
        folder = snapshot(source, [*_SETTINGS, "pytorch_model*.bin"])
    return str(folder)


def snapshot(repository: str, patterns: list[str]) -> Path:
    def fetch(*, cached: bool) -> Path:
        return Path(
            snapshot_download(
                repository,
                local_files_only=cached,
                allow_patterns=patterns,
                ignore_patterns=_OTHER_RUNTIMES,
            )
        )

    with suppress(LocalEntryNotFoundError):
        folder = fetch(cached=True)
        # Without its list of files, the cache cannot tell a whole copy from an interrupted one.
        if (folder.parents[1] / "trees" / f"{folder.name}.json").exists():
            return folder
    return fetch(cached=False)

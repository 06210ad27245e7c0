"""The same work on Ray Data, with one model in each actor."""

import json
import logging
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vald_agent.config import Config
from vald_agent.errors import needs_extra
from vald_agent.sweeps.copies import Copies
from vald_agent.sweeps.worker import Row, Task, Worker
from vald_agent.vald import Vald

_BLOCK = 16  # Pictures lost with an actor, and so done again.


class ValdStage:
    """For `Dataset.map_batches`. Keywords are those of `Vald`.

    It reads pictures from `bytes`, `image` or `path`, the first of them that a batch has, and
    gives `image`, `verdict`, `answer`, `error` and `result`, the whole row as JSON.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        task: Task = "scan",
        prompt: str | None = None,
        copies: Copies | None = None,
        **fields: Any,
    ) -> None:
        self._worker = Worker(Vald(config, **fields), task, prompt, copies)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[str]]:
        sources = next(batch[column] for column in ("bytes", "image", "path") if column in batch)
        names = batch.get("path", [s if isinstance(s, str) else "The picture" for s in sources])
        rows = list(self._worker.rows(zip(map(str, names), sources, strict=True)))
        columns = ("image", "verdict", "answer", "error")
        # Empty rather than None, so that every block has the same column types.
        flat = {column: [row.get(column) or "" for row in rows] for column in columns}
        return flat | {"result": [json.dumps(row) for row in rows]}


def rows_on_ray(paths: Iterable[Path], worker: Worker, actors: int, gpus: float) -> Iterator[Row]:
    """In the order in which they finish. Every node must see the files at the same paths."""
    items = [{"path": str(path), "image": str(path.absolute())} for path in paths]
    if not items:
        return
    config = worker.vald.config
    if config.calibration:
        config = config.replace(calibration=config.calibration.absolute())
    with cluster(actors) as ray:
        ray.data.DataContext.get_current().enable_progress_bars = False
        pictures = ray.data.from_items(items, override_num_blocks=-(-len(items) // _BLOCK))
        results = pictures.map_batches(
            ValdStage,
            fn_constructor_args=(config,),
            fn_constructor_kwargs={
                "task": worker.task,
                "prompt": worker.prompt,
                "copies": worker.copies,
            },
            batch_size=_BLOCK,
            compute=ray.data.ActorPoolStrategy(size=actors),
            num_cpus=1,
            num_gpus=gpus,
        )
        for row in results.iter_rows():
            yield json.loads(row["result"])


@contextmanager
def cluster(actors: int) -> Iterator[Any]:
    """The cluster at `RAY_ADDRESS`, or else a private one on loopback that contacts nothing."""
    shared = "RAY_ADDRESS" in os.environ
    private = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps it on loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
    }
    os.environ.update({} if shared else private)
    with needs_extra("ray"):
        import ray.data
    logging.getLogger("ray.data").setLevel(logging.ERROR)

    with tempfile.TemporaryDirectory() as empty:
        if shared:
            ray.init(logging_level=logging.ERROR)
        else:
            # Unless its home holds this file, a new head node queries cloud metadata services.
            Path(empty, "ray_bootstrap_config.yaml").write_text("{}")
            workers = {"env_vars": {"HOME": str(Path.home())}}
            with _home_at(empty):
                ray.init(
                    "local",
                    num_cpus=actors,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    runtime_env=workers,
                )
        try:
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def _home_at(folder: str) -> Iterator[None]:
    home, os.environ["HOME"] = os.environ.get("HOME"), folder
    try:
        yield
    finally:
        if home is None:
            del os.environ["HOME"]
        else:
            os.environ["HOME"] = home

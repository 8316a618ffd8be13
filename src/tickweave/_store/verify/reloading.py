"""The check that the same inputs, loaded again, give the same bytes."""

import tempfile
from pathlib import Path
from typing import Any

from ..._files.options import Options
from ..job import Job
from ..manifest import HANDLER_VERSION, describe_file
from .findings import Findings, Partition


def _with_hash(files: list[Path], sha256: str) -> Path | None:
    return next((path for path in files if describe_file(path).sha256 == sha256), None)


def check_reload(partition: Partition, findings: Findings, folder: Path) -> None:
    """The inputs may lie anywhere under the folder."""
    manifest = partition.manifest
    if manifest.handler_version != HANDLER_VERSION:
        findings.skip(f"it was loaded by handler version {manifest.handler_version}")
        return
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    options, paths = dict(manifest.options), list[Any]()
    for name in sorted({"channel_config", "definitions"} & options.keys()):
        options[name] = _with_hash(files, options[name])
        if options[name] is None:
            findings.add(f"the file that was given as {name} is not in {folder}")
    for entry in manifest.inputs:
        paths.append(_with_hash([path for path in files if path.name == entry.name], entry.sha256))
        if paths[-1] is None:
            findings.add(f"{entry.name} is not in {folder}, or has changed")
    if findings.count:
        return
    with tempfile.TemporaryDirectory() as work:
        staged = Job(paths, manifest.feed, Options(**options)).stage(Path(work, "days"), None, {})
    again = next((each.tables for each in staged.values() if each.date == manifest.date), {})
    for table, entry in manifest.tables.items():
        if table not in again or again[table].sha256 != entry.sha256:
            findings.add(f"{entry.name} comes out with another hash")

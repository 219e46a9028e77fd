"""`streamdet detect`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._streams import print_line, say
from streamdet.cores import leave_cores_to_workers, usable_cores
from streamdet.errors import InputError


def detect(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="BANK INPUT", help="A bank, then images, folders, videos, .npy or recordings."
        ),
    ],
    best: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The N best peaks, thresholds ignored.")
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(metavar="C", help="A threshold in place of the bank's.")
    ] = None,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="No screening.")] = False,
    overlay: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each frame with its boxes there.")
    ] = None,
    save_labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save the detections as labels: .csv, or .json for COCO."
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use an input's settings and, with no BANK, its banks."),
    ] = None,
    input: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which input of the config.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, metavar="N", help="Default: one for each core.")
    ] = None,
    processes: Annotated[
        bool, typer.Option("--processes", help="Run the workers as processes, not as threads.")
    ] = False,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Search on a Ray cluster: HOST:PORT, auto or local."),
    ] = None,
) -> None:
    """Find a bank's objects in files. Prints one result for each frame, as JSON Lines."""
    leave_cores_to_workers()

    from contextlib import ExitStack, closing
    from dataclasses import replace

    from streamdet.media.cameras import is_address
    from streamdet.media.files import first_bytes
    from streamdet.offline.batch import load_batch, search_files
    from streamdet.offline.outputs import Output, Overlays, SavedLabels
    from streamdet.offline.reading import Faults, list_files
    from streamdet.saving import OutputGuard
    from streamdet.wire.results import result_json
    from streamdet.workers.processes import ProcessPool
    from streamdet.workers.ray.pool import RayPool
    from streamdet.workers.threads import ThreadPool

    if any(is_address(str(path)) for path in paths):  # not repeated, as it may hold a password
        raise InputError("detect reads files; for a camera, use `streamdet send` and the daemon")
    has_bank = not config or paths[0].suffix == ".npz" or first_bytes(paths[0]).startswith(b"PK")
    bank, inputs = (paths[0], paths[1:]) if has_bank else (None, paths)
    if not inputs:
        raise InputError("name a bank and then what to search: streamdet detect BANK INPUT...")
    if input is not None and not config:
        raise InputError("--input names an input of a config; add --config FILE")
    if processes and ray:
        raise InputError("give either --processes or --ray")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence must be from 0 to 1, not {min_confidence}")

    batch = load_batch(bank, config, input)
    settings = replace(batch.settings, best=best, exhaustive=exhaustive)
    if min_confidence is not None:
        settings = replace(settings, min_confidence=min_confidence)
    batch = replace(batch, settings=settings)
    faults = Faults()
    files = list_files(inputs, faults)
    threads = workers if workers and not ray else usable_cores()
    stdout = sys.stdout  # joining a cluster points `sys.stdout` at standard error
    guard = OutputGuard([bank, config, *files])
    outputs: list[Output] = [Overlays(overlay, settings, guard)] if overlay else []
    with ExitStack() as stack:
        if save_labels:
            outputs.append(stack.enter_context(SavedLabels(save_labels, settings, guard, say)))
        local = ProcessPool(threads) if processes else ThreadPool(threads, warm_up=False)
        pool = RayPool(ray, workers) if ray else local
        results = search_files(batch, files, faults, pool, threads, outputs)
        for result in stack.enter_context(closing(results)):
            print_line(result_json(result), stdout)
    faults.check()

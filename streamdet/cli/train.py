import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from streamdet.errors import InputError

_PIN = "Pin a setting that is otherwise chosen by cross-validation: "


def train(
    labels: Annotated[
        Path, Argument(help="A CSV file, class folders, a template, or COCO, VOC or YOLO labels.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The bank file to write.")],
    images: Annotated[
        Path | None, Option(metavar="DIR", help="Where the labels' pictures are.")
    ] = None,
    clutter: Annotated[Path | None, Option(help="Frames with no target.")] = None,
    targets: Annotated[
        str | None, Option(metavar="A,B", help="Every other label is a confuser.")
    ] = None,
    false_alarms: Annotated[
        float | None,
        Option(
            help="The false alarms a frame to allow. Default: 0.05, unless that costs much recall."
        ),
    ] = None,
    rotations: Annotated[
        str | None, Option(metavar="0:360", help="Degrees to search. Default: as labelled.")
    ] = None,
    scales: Annotated[
        str | None, Option(metavar="0.8:1.25", help="Sizes to search. Default: as labelled.")
    ] = None,
    polarity: Annotated[
        str,
        Option(
            metavar="same|any", help="any: a template is also found with its contrast reversed."
        ),
    ] = "same",
    network: Annotated[
        bool, Option(help="With --no-network, the bank keeps to MACH and correntropy filters.")
    ] = True,
    filter: Annotated[
        str | None,
        Option(help="mach-tradeoff (default), mach, umse-sdf, mse-sdf, umace, mace or gmach."),
    ] = None,
    features: Annotated[
        str | None,
        Option(
            help=_PIN + "intensity, root, log, contrast, gradient, colour, channels or direction."
        ),
    ] = None,
    cell: Annotated[int | None, Option(help="Pin the pixels a side of a feature cell.")] = None,
    window: Annotated[float | None, Option(help="Pin the window, as a part of the box.")] = None,
    partitions: Annotated[int | None, Option(help="Pin the filters for each class.")] = None,
    gamma: Annotated[float | None, Option(help="Pin the weight of clutter energy.")] = None,
    delta: Annotated[float | None, Option(help="Pin the weight of white noise.")] = None,
    verifier: Annotated[bool | None, Option(help="Pin whether there is a verifier.")] = None,
    sigma: Annotated[float | None, Option(help="Pin the verifier's kernel width.")] = None,
    loading: Annotated[float | None, Option(help="Pin the verifier's white noise.")] = None,
) -> None:
    """Build a bank from labelled pictures."""
    turns, sizes = _range(rotations, "--rotations", "0:360"), _range(scales, "--scales", "0.8:1.25")
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"{output}: cannot write a bank there; name a file in an existing folder")

    from streamdet.cli._progress import ConsoleProgress
    from streamdet.cli._streams import say
    from streamdet.evaluation.description import describe
    from streamdet.labels import read_examples
    from streamdet.labels.census import announced
    from streamdet.media.files import media_files
    from streamdet.saving import BANK, PICTURE, check_output
    from streamdet.training import pipeline

    examples = read_examples(labels, images=images)
    inputs = [*examples.files, *(media_files(clutter) if clutter else ())]
    suspects = output.with_name(f"{output.stem}-suspects.png")
    check_output(output, BANK, inputs)
    check_output(suspects, PICTURE, inputs)

    with ConsoleProgress() as progress:
        bank = pipeline.train(
            announced(examples, say),
            clutter=clutter,
            targets=None if targets is None else [name.strip() for name in targets.split(",")],
            false_alarms=false_alarms,
            rotations=turns,
            scales=sizes,
            polarity=polarity,
            network=network,
            progress=progress,
            filter=filter,
            features=features,
            cell=cell,
            window=window,
            partitions=partitions,
            gamma=gamma,
            delta=delta,
            verifier=verifier,
            sigma=sigma,
            loading=loading,
        )
    bank.save(output)
    print(describe(bank))
    progress.show_suspects(suspects)
    print(f"Wrote {output}", file=sys.stderr)
    if bank.report.get("useless"):
        print("This bank finds next to nothing: see the warnings above.", file=sys.stderr)
        raise Exit(1)


def _range(text: str | None, option: str, example: str) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"{option} {text}: give two numbers, as in {example}") from None
    return low, high

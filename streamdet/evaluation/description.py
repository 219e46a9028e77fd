"""A bank in words: what it holds, how it was tuned, and what to expect of it."""

from typing import Any

from streamdet.bank import Bank, Group
from streamdet.evaluation.tables import confidence, percent

_Facts = list[tuple[str, str]]


def describe(bank: Bank) -> str:
    report, (rows, cols) = bank.report, bank.frame_shape
    aim = f"for {bank.false_alarms:g}"
    if report.get("balanced"):
        aim = f"which balances misses against about {bank.false_alarms:.2g}"
    threshold = (
        f"confidence {confidence(bank.threshold)}, {aim} false alarms in a frame of {cols}×{rows}"
    )
    sections = [[("Threshold", threshold), *_clutter(bank, report)]]
    if "recipe" in report:
        sections[0].append(("Recipe", f"{report['recipe']}; `inspect --tried` lists the others"))
    for group, own in zip(bank.groups, report.get("groups", []), strict=False):
        facts = own["facts"] if "facts" in own else _rigid(group, own)
        if facts[0][0] != "Labels":
            facts = [_labels(own), *facts]
        sections.append([*facts, *(() if "expected" in report else _clutter(bank, own))])
    if "expected" in report:
        sections.append(_expected(report["expected"]))
    warnings = [w for own in (*report.get("groups", []), report) for w in own.get("warnings", ())]
    sections.append([("Warning", text) for text in warnings])
    blocks = ("\n".join(f"  {name:<12} {text}" for name, text in s) for s in sections if s)
    return f"Bank {bank.content_hash}\n" + "\n\n".join(blocks)


def _labels(report: dict[str, Any]) -> tuple[str, str]:
    labels = ", ".join(f"{_printable(label)} ({n})" for label, n in report["labels"].items())
    return "Labels", labels + f"; {report['confusers']} confusers" * bool(report["confusers"])


def _rigid(group: Group, report: dict[str, Any]) -> _Facts:
    choices, screening, (rows, cols) = report["choices"], group.screening, group.masks.shape[1:]
    verifier = f"correntropy MACE, sigma {choices['sigma']:g}, loading {choices['loading']:g}"
    screen = f"1/{screening.reduce} resolution, rank {screening.rank or 'full'}"
    facts = [
        ("Features", f"{group.features.kind}, cell {group.features.cell} px"),
        ("Window", f"{choices['window']:g} of the box: {cols}×{rows} cells"),
        (
            "Filters",
            f"{len(group.partitions)} {choices['filter']}, up to {choices['partitions']} a "
            f"class; gamma {choices['gamma']:g}, delta {choices['delta']:g}",
        ),
        ("Verifier", verifier if group.verifiers else "none"),
        ("Rotations", _searched(group.angles, "{:.0f}°") if group.turns else "upright only"),
        ("Scales", _searched(group.scales, "{:.2f}") if group.scales != (1,) else "one size"),
        ("Screen", "none: exhaustive" if screening.shortlist is None else screen),
        ("Pinned", ", ".join(report["pinned"]) or "nothing"),
    ]
    if "recall" in report:  # format 1 has one figure for a group
        tested = "held-out chips" if report["held_out"] else "distorted copies"
        facts.append(("Expect", f"a recall of {percent(report['recall'])}, from {tested}"))
    if report["aspect_error"] is not None:
        facts.append(("Aspect", f"median error {report['aspect_error']:.1f}°"))
    return facts


def _clutter(bank: Bank, report: dict[str, Any]) -> _Facts:
    if (frames := report.get("clutter_frames")) is None:
        return []
    if frames < 0.05:
        return [("Clutter", "none but made-up clutter; give --clutter to measure the rate")]
    text = f"{frames:.3g} frames' worth, which can show rates down to {1 / frames:.2g} a frame"
    if bank.false_alarms * frames < 1:
        text += f". {bank.false_alarms:.2g} is extrapolated; more frames would measure it"
    return [("Clutter", text)]


def _expected(expected: dict[str, Any]) -> _Facts:
    rows = [(_printable(label), own) for label, own in expected["labels"].items()]
    if len(rows) > 1 and "all" in expected:
        rows.append(("(all)", expected["all"]))
    facts, width = [("Expect", f"from {expected['from']}:")], max(len(name) for name, _ in rows)
    for name, own in rows:
        text = "none held out"
        if own["targets"]:
            low, high = own["interval"]
            text = f"recall {percent(own['found'] / own['targets'])} ({low:.0%} to {high:.0%})"
            text += f" of {own['targets']}"
        if "false_alarms" in own:
            text += f"; {own['false_alarms_per_frame']:.2g} false alarms a frame"
        facts.append(("", f"{name:<{width}}  {text}"))
    return facts


def _searched(values: tuple[float, ...], form: str) -> str:
    return f"{form.format(values[0])} to {form.format(values[-1])} in {len(values)} steps"


def _printable(label: str) -> str:
    return label if label.isprintable() else ascii(label)


def trials(bank: Bank) -> str:
    """A table of the recipes, on held-out frames, and one of each rigid group's settings.

    A setting's loss is a smoothed error rate on held-out chips.
    """
    groups, lines = bank.report.get("groups", []), []
    for table in filter(None, [bank.report.get("recipes"), *(own.get("tried") for own in groups)]):
        columns = [[key, *(str(row[key]) for row in table)] for key in table[0]]
        columns = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        lines += ["", *map("  ".join, zip(*columns, strict=True))]
    return "\n".join(lines)

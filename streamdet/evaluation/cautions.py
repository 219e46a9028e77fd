"""What a reader must know before trusting the figures, and what is likely to be wrong."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from statistics import median

from streamdet.bank import Bank
from streamdet.evaluation.figures import Summary
from streamdet.evaluation.mistakes import Cause, Mistake
from streamdet.evaluation.tables import FEW_TARGETS, counted, likely_recall, percent

_POOR_RECALL = 0.5
_SIZE_TOLERANCE = 1.25  # a filter still answers to an object this much larger or smaller
_REMEDIES = {
    Cause.NOT_FOUND: "have no peak of their label at all. Check that this is the right bank, that "
    "the pictures are from the same kind of sensor and at the same size as those it was trained "
    "on, and that the boxes lie on the objects. If objects turn, train with --rotations.",
    Cause.TOO_FAINT: "have a peak under the threshold. Lower min_confidence, or add pictures "
    "like these to the training set.",
    Cause.MISPLACED: "have a detection just off their box. Check that boxes are drawn as in the "
    "training set, and that left and top are a corner and not the centre.",
    Cause.WRONG_LABEL: "were found under another label. Check that the classes have the same "
    "names here as in the training set.",
}


def cautions(s: Summary, mistakes: Sequence[Mistake], bank: Bank) -> list[str]:
    """The gravest first."""
    misses = [mistake for mistake in mistakes if mistake.miss]
    notes = [
        *_unknown_labels(s, mistakes),
        _no_objects(s),
        _wrong_size(s, misses, bank) or _poor_recall(s, misses),
        _trained_on(s),
        _few_targets(s),
    ]
    return [note for note in notes if note]


def _unknown_labels(s: Summary, mistakes: Sequence[Mistake]) -> Iterator[str]:
    meant = {name: label for name in s.confusers if (label := _meant(name, s))}
    places = {m.box.label: m.box.place for m in reversed(mistakes) if m.box and m.box.place}
    for name, label in meant.items():
        where = f" ({places[name]})" if name in places else ""
        yield (
            f"The labels say {name!r}{where}, which the bank does not know. If that is its "
            f"{label!r}, spell it so: until then these {counted(s.confusers[name], 'object')} are "
            "no targets, and finding one counts as a false alarm."
        )
    if not (others := ", ".join(name for name in s.confusers if name not in meant)):
        return
    if s.targets or len(meant) == len(s.labels):
        yield f"Confusers, which the bank does not know: {others}."
    else:
        yield (
            f"Is this the right bank? It knows {', '.join(s.labels)}, but the labels hold only "
            f"{', '.join(s.confusers)}. These count as confusers, so there is no recall."
        )


def _meant(name: str, s: Summary) -> str | None:
    """The bank's label that `name` seems to stand for."""
    letters = {label: re.sub(r"[\W_]", "", label).casefold() for label in (name, *s.labels)}
    likeness = {
        label: SequenceMatcher(None, letters[name], letters[label]).ratio() for label in s.labels
    }
    for label in sorted(s.labels, key=likeness.__getitem__, reverse=True):
        if likeness[label] == 1 and len(letters[label]) > 1:
            return label
        # Else only a label that has no box here, since T62 may well be a confuser beside T72.
        taken_for = s.confusion.found_as[name][label] > s.confusers[name] / 2
        # The wrong bank also fires on objects that it does not know.
        taken_for &= bool(s.targets) or len(s.confusers) <= len(s.labels)
        if not s.labels[label].targets and (likeness[label] >= 0.8 or taken_for):
            return label
    return None


def _no_objects(s: Summary) -> str | None:
    if s.targets or s.confusers:
        return None
    return (
        "The labels hold no objects, so only false alarms are measured. If there are objects in "
        "these pictures, give each a label and a box."
    )


def _wrong_size(s: Summary, misses: Sequence[Mistake], bank: Bank) -> str | None:
    sides: dict[str, list[float]] = {}
    for group in bank.groups:
        for p in group.partitions:
            sides.setdefault(p.label, []).extend(max(p.width, p.height) * k for k in group.scales)
    boxes = [(max(m.subject.width, m.subject.height), sides[m.subject.label]) for m in misses]
    larger = [(side, max(own)) for side, own in boxes if side > _SIZE_TOLERANCE * max(own)]
    smaller = [(side, min(own)) for side, own in boxes if side < min(own) / _SIZE_TOLERANCE]
    outside = max(larger, smaller, key=len)
    if len(outside) <= max(len(misses) / 2, s.targets / 10):
        return None
    side, searched = (median(values) for values in zip(*outside, strict=True))
    ratio = side / searched
    return (
        f"{len(outside):,} of the {len(misses):,} misses are {'larger' if ratio > 1 else 'smaller'}"
        f" than the bank searches for: typically {side:.0f} px against its {searched:.0f} px, or "
        f"{ratio:.2g} times the size. Resize the pictures by {1 / ratio:.2g}, or train with "
        "--scales or on pictures of this size."
    )


def _poor_recall(s: Summary, misses: Sequence[Mistake]) -> str | None:
    if s.recall is None or s.recall >= _POOR_RECALL:
        return None
    ((cause, count),) = Counter(mistake.cause for mistake in misses).most_common(1)
    return f"Most targets are missed, and {count:,} of those {len(misses):,} {_REMEDIES[cause]}"


def _trained_on(s: Summary) -> str | None:
    if not s.trained_on:
        return None
    return (
        f"The bank was trained on {s.trained_on:,} of these {counted(s.frames, 'picture')}, so "
        "the figures flatter it. Evaluate on pictures that it has not seen."
    )


def _few_targets(s: Summary) -> str | None:
    few = {label: f for label, f in s.labels.items() if 0 < f.targets < FEW_TARGETS}
    if not few:
        return None
    fewest = min(few.values(), key=lambda f: f.targets)
    return (
        f"Too few targets to judge {', '.join(few)}: {percent(fewest.recall)} of "
        f"{counted(fewest.targets, 'target')} means a true recall of {likely_recall(fewest)}."
    )

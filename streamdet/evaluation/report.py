"""An evaluation as one HTML page that needs no other file, no network and no script."""

import base64
import io
from collections.abc import Sequence

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from streamdet.bank import Bank
from streamdet.drawing.colours import css
from streamdet.evaluation import gallery, tables
from streamdet.evaluation.curves import Curve, curve
from streamdet.evaluation.run import Evaluation
from streamdet.evaluation.thresholds import Setting

_COLUMNS = 12  # of a matrix, that fit across a sheet of paper; the rest go in further blocks
_LEGEND = {
    "labelled box": gallery.BOX,
    "detection": gallery.DETECTION,
    "peak under the threshold": gallery.FAINT,
    "region to ignore": gallery.IGNORED,
}


def render_report(evaluation: Evaluation, bank: Bank, bank_name: str, labels_name: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamdet.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"explanation": tables.explanation, "jpeg": _jpeg}
    summary = evaluation.summary
    counts = curve(evaluation.frames, summary.labels)
    return environment.get_template("report.html").render(
        bank=bank,
        bank_name=bank_name,
        labels_name=labels_name,
        summary=summary,
        headlines=tables.headlines(summary),
        threshold=tables.current_threshold(summary),
        cautions=evaluation.cautions,
        tables=tables.tables(summary),
        columns=_COLUMNS,
        charts=_charts(counts, summary.thresholds) if summary.targets else {},
        mistakes=evaluation.mistakes,
        pictures=evaluation.pictures,
        legend={name: css(colour) for name, colour in _LEGEND.items()},
    )


def _charts(counts: Curve, settings: Sequence[Setting]) -> dict[str, str]:
    """Each chart's description and picture. No text of the user's goes through matplotlib."""
    rate, one = counts.false_alarms_per_frame, 1 / counts.frames
    by_rate = _chart(rate, counts.recall, "False alarms a frame", "Recall", "steps-post")
    _mark(by_rate, [(s, s.false_alarms_per_frame, s.recall or 0) for s in settings])
    # Linear up to a single false alarm, so that the axis can start at none.
    by_rate.axes[0].set_xscale("symlog", linthresh=10 ** np.floor(np.log10(one)), linscale=0.5)
    by_rate.axes[0].set_xlim(
        -one / 20, max(min(rate[-1], 5), 2 * settings[-1].false_alarms_per_frame, 1)
    )
    by_rate.axes[0].xaxis.set_major_formatter("{x:g}")
    by_recall = _chart(counts.recall, counts.precision, "Recall", "Precision", "steps-pre")
    precisions = [s.found / (s.found + s.false_alarms) if s.false_alarms else 1 for s in settings]
    _mark(by_recall, [(s, s.recall or 0, p) for s, p in zip(settings, precisions, strict=True)])
    by_recall.axes[0].set_xlim(-0.02, 1.02)
    by_recall.axes[0].xaxis.set_major_formatter(PercentFormatter(1))
    return {
        "Recall against false alarms a frame": _svg(by_rate),
        "Precision against recall": _svg(by_recall),
    }


def _chart(x: np.ndarray, y: np.ndarray, across: str, up: str, steps: str) -> Figure:
    figure = Figure(figsize=(5, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(x, y, drawstyle=steps, color="#1668b3", linewidth=2)
    axes.set(xlabel=across, ylabel=up, ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e7eb")
    return figure


def _mark(figure: Figure, points: Sequence[tuple[Setting, float, float]]) -> None:
    axes = figure.axes[0]
    for current, name, fill in ((False, "Other thresholds", "white"), (True, "Current", "#d95f00")):
        if own := [(x, y) for setting, x, y in points if setting.current == current]:
            x, y = np.transpose(own)
            axes.plot(x, y, "o", color="#d95f00", mfc=fill, clip_on=False, label=name)
    axes.legend(loc="best", edgecolor="#98a2ad")


def _svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", buffer.getvalue())


def _jpeg(file: bytes) -> str:
    return _data_url("image/jpeg", file)


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"

"""An evaluation as one HTML page that needs no other file, no network and no script."""

import base64
import io

import cv2
import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from streamdet.bank import Bank
from streamdet.evaluation import tables
from streamdet.evaluation.curves import Curve, curve
from streamdet.evaluation.run import Evaluation


def render_report(evaluation: Evaluation, bank: Bank, bank_name: str, labels_name: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamdet.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"confidence": tables.confidence, "jpeg": _jpeg}
    summary = evaluation.summary
    counts = curve(evaluation.frames, summary.labels)
    return environment.get_template("report.html").render(
        bank=bank,
        bank_name=bank_name,
        labels_name=labels_name,
        summary=summary,
        headlines=tables.headlines(summary),
        caution=tables.caution(summary),
        tables=tables.tables(summary),
        causes=tables.CAUSES,
        charts=_charts(counts, counts.index(summary.threshold)) if summary.targets else {},
        gallery=evaluation.gallery,
    )


def _charts(counts: Curve, at: int) -> dict[str, str]:
    """Each chart's description and picture. No text of the user's goes through matplotlib."""
    rate, one = counts.false_alarms_per_frame, 1 / counts.frames
    by_rate = _chart(rate, counts.recall, at, "False alarms a frame", "Recall", "steps-post")
    # Linear up to a single false alarm, so that the axis can start at none.
    by_rate.axes[0].set_xscale("symlog", linthresh=10 ** np.floor(np.log10(one)), linscale=0.5)
    by_rate.axes[0].set_xlim(-one / 20, max(min(rate[-1], 5), 2 * rate[at], 1))
    by_rate.axes[0].xaxis.set_major_formatter("{x:g}")
    by_recall = _chart(counts.recall, counts.precision, at, "Recall", "Precision", "steps-pre")
    by_recall.axes[0].set_xlim(-0.02, 1.02)
    by_recall.axes[0].xaxis.set_major_formatter(PercentFormatter(1))
    return {
        "Recall against false alarms a frame": _svg(by_rate),
        "Precision against recall": _svg(by_recall),
    }


def _chart(x: np.ndarray, y: np.ndarray, at: int, across: str, up: str, steps: str) -> Figure:
    figure = Figure(figsize=(5, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(x, y, drawstyle=steps, color="#1668b3", linewidth=2)
    axes.plot(x[at], y[at], "o", color="#d95f00", clip_on=False, label="At the threshold")
    axes.set(xlabel=across, ylabel=up, ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e7eb")
    axes.legend(loc="best", edgecolor="#98a2ad")
    return figure


def _svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", buffer.getvalue())


def _jpeg(picture: np.ndarray) -> str:
    return _data_url("image/jpeg", cv2.imencode(".jpg", picture)[1].tobytes())


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"

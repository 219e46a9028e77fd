"""From a stream's findings, in order, to its results: the one step with a memory."""

from streamdet.detection.tracks import Tracker, TrackSettings
from streamdet.processing.processor import Findings
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.wire.frames import Frame
from streamdet.wire.results import Result, build_result


class ResultBuilder:
    """Makes the results of one stream. Give it frames in order, from one thread at a time."""

    def __init__(self, input: str | None, tracks_after: int = 0) -> None:
        """Track ids will be above `tracks_after`."""
        self._input = input
        self.last_track = self._tracks_after = tracks_after
        self._tracker: Tracker | None = None  # kept over a reload, so that no id is given twice

    def build(
        self,
        frame: Frame,
        seq: int,
        findings: Findings,
        settings: SearchSettings,
        tracking: TrackSettings | None,
    ) -> tuple[Result, list[Detection]]:
        """The result, and the detections in it.

        Whoever delivers it fills in `run_id`, `result_seq`, `dropped_before` and `latency_s`.
        """
        result = build_result(
            () if tracking else findings.detections,
            source=frame.source,
            seq=seq,
            banks=settings.hashes,
            truncated=findings.truncated,
            captured_ns=frame.captured_ns,
            meta=frame.meta,
            input=self._input,
        )
        if tracking is None:
            return result, findings.detections
        self._tracker = self._tracker or Tracker()
        self._tracker.settings = tracking
        tracked = self._tracker.update(findings.detections, seq)
        kept = tracked[: settings.max_detections]
        result["detections"] = [entry.as_map() for entry in kept]
        for found in result["detections"]:
            if found["track"] is not None:
                found["track"] += self._tracks_after
                self.last_track = max(self.last_track, found["track"])
        result["truncated"] |= len(kept) < len(tracked)
        return result, [entry.detection for entry in kept]

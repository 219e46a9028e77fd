# docs/operations.md says what to do about each of these.
groups:
  - name: streamdet-daemon
    rules:
      - alert: StreamdetDown
        expr: up{job="streamdet"} == 0 or absent(up{job="streamdet"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach the daemon {{ or $labels.instance "anywhere" }}.

      # A pod that is gone leaves no `up` series to be 0. kube-state-metrics knows how many there
      # ought to be; without it, each pod that was scraped in the last day is expected.
      - alert: StreamdetShardMissing
        expr: |
          max by (namespace) (kube_statefulset_replicas{statefulset="streamdet"})
            > count by (namespace) (up{job="streamdet"})
          or (
            group by (namespace, pod) (last_over_time(up{job="streamdet", pod!=""}[1d]))
              unless group by (namespace, pod) (up{job="streamdet"})
              unless on (namespace) kube_statefulset_replicas{statefulset="streamdet"}
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.pod "A shard" }} is missing from {{ $labels.namespace }}.'

      - alert: StreamdetRestarting
        expr: changes(streamdet_process_start_time_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: The daemon {{ $labels.instance }} restarted {{ $value }} times in 30 minutes.

      - alert: StreamdetNotReady
        expr: streamdet_ready * streamdet_workers == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The daemon {{ $labels.instance }} is still starting, or has no workers.

      - alert: StreamdetStuck
        expr: streamdet_healthy == 0
        labels: {severity: critical}
        annotations:
          summary: A worker or the receiver of {{ $labels.instance }} is stuck.

      - alert: StreamdetReloadFailed
        expr: streamdet_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The daemon {{ $labels.instance }} refused a new config and runs the old one.

  - name: streamdet-cameras
    rules:
      # The timestamp is 0 until the first frame, so a camera that was dead from the start counts.
      - alert: StreamdetCameraSilent
        expr: time() - streamdet_last_frame_timestamp_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No frames from {{ or $labels.source "any source" }} on input {{ $labels.input }}.

      - alert: StreamdetCameraBlack
        expr: |
          rate(streamdet_frames_suspect_total{reason="flat"}[2m])
            > ignoring (reason) 0.9 * rate(streamdet_frames_processed_total[2m])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Frames from {{ $labels.source }} on input {{ $labels.input }} are blank.

      - alert: StreamdetCameraFrozen
        expr: |
          rate(streamdet_frames_suspect_total{reason="repeated"}[2m])
            > ignoring (reason) 0.9 * rate(streamdet_frames_processed_total[2m])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Frames from {{ $labels.source }} on input {{ $labels.input }} never change.

  - name: streamdet-frames
    rules:
      - alert: StreamdetOverloaded
        expr: |
          sum without (source, reason) (rate(streamdet_frames_dropped_total{reason=~"stale|queue_full"}[5m]))
            / sum without (source) (rate(streamdet_frames_received_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Input {{ $labels.input }} sheds {{ $value | humanizePercentage }} of its frames.

      - alert: StreamdetResultsLate
        expr: |
          histogram_quantile(0.99, sum without (source) (rate(streamdet_frame_latency_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One result in 100 on input {{ $labels.input }} takes over half a second.

      - alert: StreamdetFramesMissing
        expr: |
          rate(streamdet_frames_missing_total[5m])
            / (rate(streamdet_frames_missing_total[5m]) + rate(streamdet_frames_received_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the frames from {{ $labels.source }} never arrive."

      - alert: StreamdetBadFrames
        expr: |
          sum without (source) (rate(streamdet_frames_dropped_total{reason=~"malformed|too_large|undecodable|misfit|too_many_sources"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Input {{ $labels.input }} keeps refusing messages as {{ $labels.reason }}.

      - alert: StreamdetFramesFailed
        expr: |
          sum without (source) (rate(streamdet_frames_dropped_total{reason=~"error|worker_lost"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Input {{ $labels.input }} lost valid frames ({{ $labels.reason }}).

  - name: streamdet-peers
    rules:
      - alert: StreamdetNoConsumer
        expr: streamdet_output_peers == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nobody receives the results of {{ $labels.instance }}.

      - alert: StreamdetOutputBlocked
        expr: |
          streamdet_frames_in_flight > 0
            unless sum without (input, source) (rate(streamdet_frames_processed_total[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon {{ $labels.instance }} holds frames and publishes nothing.

      - alert: StreamdetResultsLost
        expr: rate(streamdet_results_lost_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A consumer of {{ $labels.instance }} missed results ({{ $labels.reason }}).

      - alert: StreamdetEvidenceLost
        expr: rate(streamdet_evidence_frames_total{outcome=~"disk_full|too_large|error"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Evidence of {{ $labels.input }} is not being kept ({{ $labels.outcome }}).

      - alert: StreamdetPeersRefused
        expr: |
          rate(streamdet_input_handshake_failures_total[5m]) > 0
            or rate(streamdet_output_handshake_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A peer of {{ or $labels.input "the output" }} has the wrong key or socket type.

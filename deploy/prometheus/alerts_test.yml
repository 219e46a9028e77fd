# promtool test rules alerts_test.yml
# Each case has a series that must alert, and beside it a healthy one or a blip that must not.
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: a daemon that is down, and one that only restarts
    interval: 1m
    input_series:
      - {series: 'up{job="streamdet", instance="a"}', values: 1 0x9}
      - {series: 'up{job="streamdet", instance="b"}', values: 1 1 1 0 1x6}
    alert_rule_test:
      - {alertname: StreamdetDown, eval_time: 2m}
      - alertname: StreamdetDown
        eval_time: 3m30s
        exp_alerts:
          - exp_labels: {severity: critical, job: streamdet, instance: a}
            exp_annotations: {summary: Prometheus cannot reach the daemon a.}

  - name: no daemon is scraped at all
    interval: 1m
    alert_rule_test:
      - alertname: StreamdetDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamdet}
            exp_annotations: {summary: Prometheus cannot reach the daemon anywhere.}

  - name: a shard that is gone, one that never came, one that was replaced and one scaled away
    interval: 1m
    input_series:
      - {series: 'up{job="streamdet", namespace="a", pod="streamdet-0", instance="1"}', values: 1x2 stale}
      - {series: 'up{job="streamdet", namespace="a", pod="streamdet-0", instance="2"}', values: _x4 1x15}
      - {series: 'up{job="streamdet", namespace="a", pod="streamdet-1", instance="3"}', values: 1x2 stale}
      - {series: 'up{job="streamdet", namespace="b", pod="streamdet-0"}', values: 1x19}
      - {series: 'kube_statefulset_replicas{namespace="b", statefulset="streamdet"}', values: 2x19}
      - {series: 'up{job="streamdet", namespace="c", pod="streamdet-0"}', values: 1x19}
      - {series: 'up{job="streamdet", namespace="c", pod="streamdet-1"}', values: 1x2 stale}
      - {series: 'kube_statefulset_replicas{namespace="c", statefulset="streamdet"}', values: 2x2 1x16}
    alert_rule_test:
      - alertname: StreamdetShardMissing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, pod: streamdet-1}
            exp_annotations: {summary: streamdet-1 is missing from a.}
          - exp_labels: {severity: critical, namespace: b}
            exp_annotations: {summary: A shard is missing from b.}

  - name: the daemon's own state
    interval: 1m
    input_series:
      - {series: 'streamdet_process_start_time_seconds{instance="a"}', values: 1 2 3 4x9}
      - {series: 'streamdet_process_start_time_seconds{instance="b"}', values: 1 2x11}
      - {series: 'streamdet_ready{instance="a"}', values: 0x9}
      - {series: 'streamdet_workers{instance="a"}', values: 2x9}
      - {series: 'streamdet_ready{instance="b"}', values: 0 0 1x7}
      - {series: 'streamdet_workers{instance="b"}', values: 2x9}
      - {series: 'streamdet_ready{instance="c"}', values: 1x9}
      - {series: 'streamdet_workers{instance="c"}', values: 2 0x8}
      - {series: 'streamdet_healthy{instance="a"}', values: 1x6 0x2}
      - {series: 'streamdet_healthy{instance="b"}', values: 1x9}
      - {series: 'streamdet_config_last_reload_successful{instance="a"}', values: 1 0x8}
      - {series: 'streamdet_config_last_reload_successful{instance="b"}', values: 1 0 1x7}
    alert_rule_test:
      - alertname: StreamdetRestarting
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The daemon a restarted 3 times in 30 minutes.}
      - {alertname: StreamdetNotReady, eval_time: 1m}
      - alertname: StreamdetNotReady
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "The daemon a is still starting, or has no workers."}
          - exp_labels: {severity: critical, instance: c}
            exp_annotations: {summary: "The daemon c is still starting, or has no workers."}
      - alertname: StreamdetStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: A worker or the receiver of a is stuck.}
      - alertname: StreamdetReloadFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The daemon a refused a new config and runs the old one.}

  - name: cameras that stop, never start, go black or freeze
    interval: 1m
    input_series:
      - {series: 'streamdet_last_frame_timestamp_seconds{input="yard", source="live"}', values: 0+60x9}
      - {series: 'streamdet_last_frame_timestamp_seconds{input="yard", source="cut"}', values: 0 60 120x7}
      - {series: 'streamdet_last_frame_timestamp_seconds{input="gate"}', values: 0x9}
      - {series: 'streamdet_frames_processed_total{input="yard", source="live"}', values: 0+600x9}
      - {series: 'streamdet_frames_suspect_total{input="yard", source="live", reason="flat"}', values: 0+5x9}
      - {series: 'streamdet_frames_suspect_total{input="yard", source="live", reason="repeated"}', values: 0+300x9}
      - {series: 'streamdet_frames_processed_total{input="yard", source="cut"}', values: 7x9}
      - {series: 'streamdet_frames_suspect_total{input="yard", source="cut", reason="flat"}', values: 7x9}
      - {series: 'streamdet_frames_processed_total{input="yard", source="capped"}', values: 0+600x9}
      - {series: 'streamdet_frames_suspect_total{input="yard", source="capped", reason="flat"}', values: 0+600x9}
      - {series: 'streamdet_frames_processed_total{input="yard", source="hung"}', values: 0+600x9}
      - {series: 'streamdet_frames_suspect_total{input="yard", source="hung", reason="repeated"}', values: 0+600x9}
    alert_rule_test:
      - {alertname: StreamdetCameraSilent, eval_time: 2m}
      - alertname: StreamdetCameraSilent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, input: yard, source: cut}
            exp_annotations: {summary: No frames from cut on input yard.}
          - exp_labels: {severity: critical, input: gate}
            exp_annotations: {summary: No frames from any source on input gate.}
      - alertname: StreamdetCameraBlack
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, input: yard, source: capped}
            exp_annotations: {summary: Frames from capped on input yard are blank.}
      - alertname: StreamdetCameraFrozen
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, input: yard, source: hung}
            exp_annotations: {summary: Frames from hung on input yard never change.}

  - name: lasting losses on one input, and a single bad minute on another
    interval: 1m
    input_series:
      - {series: 'streamdet_frames_received_total{input="yard", source="a"}', values: 0+900x30}
      - {series: 'streamdet_frames_missing_total{input="yard", source="a"}', values: 0+100x30}
      - {series: 'streamdet_frames_dropped_total{input="yard", source="a", reason="stale"}', values: 0+45x30}
      - {series: 'streamdet_frames_dropped_total{input="yard", source="a", reason="queue_full"}', values: 0+45x30}
      - {series: 'streamdet_frames_dropped_total{input="yard", reason="malformed"}', values: 0+1x30}
      - {series: 'streamdet_frames_dropped_total{input="yard", source="a", reason="error"}', values: 0x9 1x20}
      - {series: 'streamdet_frame_latency_seconds_bucket{input="yard", source="a", le="0.5"}', values: 0+700x30}
      - {series: 'streamdet_frame_latency_seconds_bucket{input="yard", source="a", le="1.0"}', values: 0+800x30}
      - {series: 'streamdet_frame_latency_seconds_bucket{input="yard", source="a", le="+Inf"}', values: 0+800x30}
      - {series: 'streamdet_frames_received_total{input="gate", source="b"}', values: 0+900x30}
      - {series: 'streamdet_frames_missing_total{input="gate", source="b"}', values: 0x12 500x17}
      - {series: 'streamdet_frames_dropped_total{input="gate", source="b", reason="stale"}', values: 0x12 500x17}
      - {series: 'streamdet_frames_dropped_total{input="gate", reason="malformed"}', values: 0x12 500x17}
      - {series: 'streamdet_frame_latency_seconds_bucket{input="gate", source="b", le="0.5"}', values: 0+899x30}
      - {series: 'streamdet_frame_latency_seconds_bucket{input="gate", source="b", le="1.0"}', values: 0+900x30}
      - {series: 'streamdet_frame_latency_seconds_bucket{input="gate", source="b", le="+Inf"}', values: 0+900x30}
    alert_rule_test:
      - alertname: StreamdetOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, input: yard}
            exp_annotations: {summary: Input yard sheds 10% of its frames.}
      - alertname: StreamdetResultsLate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, input: yard}
            exp_annotations: {summary: One result in 100 on input yard takes over half a second.}
      - alertname: StreamdetFramesMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, input: yard, source: a}
            exp_annotations: {summary: 10% of the frames from a never arrive.}
      - alertname: StreamdetBadFrames
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, input: yard, reason: malformed}
            exp_annotations: {summary: Input yard keeps refusing messages as malformed.}
      - alertname: StreamdetFramesFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, input: yard, reason: error}
            exp_annotations: {summary: Input yard lost valid frames (error).}
      - {alertname: StreamdetFramesFailed, eval_time: 28m}

  - name: consumers and senders
    interval: 15s
    input_series:
      - {series: 'streamdet_output_peers{instance="a"}', values: 0x60}
      - {series: 'streamdet_frames_in_flight{instance="a"}', values: 4x60}
      - {series: 'streamdet_frames_processed_total{instance="a", input="yard", source="s"}', values: 9x60}
      - {series: 'streamdet_output_handshake_failures_total{instance="a"}', values: 0+1x60}
      - {series: 'streamdet_input_handshake_failures_total{instance="a", input="yard"}', values: 0+1x60}
      - {series: 'streamdet_results_lost_total{instance="a", reason="link_lost"}', values: 0x30 7x29}
      - {series: 'streamdet_evidence_frames_total{instance="a", input="yard", outcome="disk_full"}', values: 0+1x60}
      - {series: 'streamdet_evidence_frames_total{instance="a", input="yard", outcome="busy"}', values: 0+1x60}
      - {series: 'streamdet_results_lost_total{instance="b", reason="link_lost"}', values: 7x60}
      - {series: 'streamdet_output_peers{instance="b"}', values: 1x56 0x3}
      - {series: 'streamdet_frames_in_flight{instance="b"}', values: 4x60}
      - {series: 'streamdet_frames_processed_total{instance="b", input="yard", source="s"}', values: 0+9x60}
      - {series: 'streamdet_output_handshake_failures_total{instance="b"}', values: 0x50 1x9}
    alert_rule_test:
      - alertname: StreamdetNoConsumer
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Nobody receives the results of a.}
      - alertname: StreamdetOutputBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The daemon a holds frames and publishes nothing.}
      - alertname: StreamdetResultsLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: link_lost}
            exp_annotations: {summary: A consumer of a missed results (link_lost).}
      - alertname: StreamdetEvidenceLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, input: yard, outcome: disk_full}
            exp_annotations: {summary: Evidence of yard is not being kept (disk_full).}
      - alertname: StreamdetPeersRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, input: yard}
            exp_annotations: {summary: A peer of yard has the wrong key or socket type.}
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A peer of the output has the wrong key or socket type.}

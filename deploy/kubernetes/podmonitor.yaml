apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: streamdet
  labels:
    app.kubernetes.io/name: streamdet
spec:
  jobLabel: app.kubernetes.io/name  # makes job="streamdet", which the alerts look for
  selector:
    matchLabels:
      app.kubernetes.io/name: streamdet
  podMetricsEndpoints:
    - port: http
      interval: 15s

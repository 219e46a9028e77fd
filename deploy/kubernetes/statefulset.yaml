apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamdet
  labels:
    app.kubernetes.io/name: streamdet
spec:
  serviceName: streamdet
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: streamdet
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamdet
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30  # longer than drain_s
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: streamdet
          image: streamdet
          args: [run, /etc/streamdet/shard-$(SHARD).toml]
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          ports:
            - {name: results, containerPort: 5556}
            - {name: http, containerPort: 9464}
          # The CPU limit sets the number of workers.
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 1Gi}
          # Five minutes, as a new pod compiles the detector.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/streamdet, readOnly: true}
            - {name: banks, mountPath: /var/lib/streamdet, readOnly: true}
            - {name: cache, mountPath: /var/cache/streamdet}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: streamdet}
        - name: banks
          persistentVolumeClaim: {claimName: streamdet-banks, readOnly: true}
        - name: cache
          emptyDir: {sizeLimit: 256Mi}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}

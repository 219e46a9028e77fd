# Headless: a consumer connects to every shard, as tcp://streamdet-N.streamdet:5556.
apiVersion: v1
kind: Service
metadata:
  name: streamdet
  labels:
    app.kubernetes.io/name: streamdet
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: streamdet
  ports:
    - {name: results, port: 5556, targetPort: results}

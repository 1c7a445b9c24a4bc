apiVersion: v1
kind: Service
metadata:
  name: oxphp
spec:
  selector:
    app.kubernetes.io/name: oxphp
  # The internal port is left out: Prometheus and the kubelet talk to each pod.
  ports:
    - name: http
      port: 80
      targetPort: http

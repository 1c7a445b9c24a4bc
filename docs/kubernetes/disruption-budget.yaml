apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oxphp
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: oxphp

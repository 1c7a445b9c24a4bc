apiVersion: apps/v1
kind: Deployment
metadata:
  name: oxphp
spec:
  # No replica count: the autoscaler owns it.
  selector:
    matchLabels:
      app.kubernetes.io/name: oxphp
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: oxphp
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        prometheus.io/path: /metrics
    spec:
      # Must exceed DRAIN_DELAY_SECONDS + DRAIN_TIMEOUT_SECONDS + 2.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 33
        runAsGroup: 33
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: oxphp
      containers:
        - name: oxphp
          image: registry.example.com/my-app:1.0.0
          ports:
            - name: http
              containerPort: 8080
            - name: internal
              containerPort: 9090
          env:
            - name: LISTEN_ADDR
              value: 0.0.0.0:8080
            - name: INTERNAL_ADDR
              value: 0.0.0.0:9090
            # Narrow this to where Prometheus runs. Probes are open to every peer.
            - name: INTERNAL_ALLOW_IPS
              value: 127.0.0.1,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
            # Narrow this to the ingress, or remove it if clients connect directly.
            - name: TRUSTED_PROXIES
              value: private
            # Explicit, because without a CPU limit the default follows the size of the node.
            - name: PHP_WORKERS
              value: "2:6"
            - name: TOKIO_WORKERS
              value: "1"
            # Refuse early, since the balancer can try another pod.
            - name: QUEUE_WAIT_TIMEOUT_MS
              value: "1000"
            # Serve on until every proxy has learnt that the pod is leaving.
            - name: DRAIN_DELAY_SECONDS
              value: "5"
            - name: DRAIN_TIMEOUT_SECONDS
              value: "25"
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              memory: 1Gi
          startupProbe:
            httpGet:
              path: /health/startup
              port: internal
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet:
              path: /health/readiness
              port: internal
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /health/liveness
              port: internal
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # Uploads, spooled bodies and OPcache's lock file.
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 2Gi

# Two workers on one shard: one serves and one stands by. docs/kafka.md has the steps.
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftline
data:
  DRIFTLINE_BOOTSTRAP: kafka:9092
  DRIFTLINE_NAME: orders
  DRIFTLINE_TARGET: late
  DRIFTLINE_CLIENT: confluent-kafka
  DRIFTLINE_HOST: 0.0.0.0
  DRIFTLINE_PORT: "8000"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftline-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: driftline-worker}
  template:
    metadata:
      labels: {app: driftline-worker}
    spec:
      automountServiceAccountToken: false
      # A Service would otherwise add variables that look like driftline's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: driftline-worker}
      containers:
        - name: worker
          image: driftline:0.1.0
          args: [run]
          envFrom:
            - configMapRef: {name: driftline}
            - secretRef: {name: driftline}  # DRIFTLINE_TOKEN, and any DRIFTLINE_CLIENT_SETTINGS
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kernels, mountPath: /var/cache/driftline}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: kernels, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: driftline-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: driftline-worker}
---
# Headless, because each worker has metrics of its own.
apiVersion: v1
kind: Service
metadata:
  name: driftline-worker
spec:
  clusterIP: None
  selector: {app: driftline-worker}
  ports:
    - {name: http, port: 8000, targetPort: http}

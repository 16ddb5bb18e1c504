# All state is in Kafka. Replicas beyond the topic's partitions stand by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hyperwatch
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: hyperwatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hyperwatch}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hyperwatch
          image: hyperwatch:0.1.0
          args: [run, --config, /etc/hyperwatch/hyperwatch.toml, --listen, "0.0.0.0:9464"]
          envFrom:
            - secretRef: {name: hyperwatch, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/hyperwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: hyperwatch}}
        - {name: tmp, emptyDir: {}}

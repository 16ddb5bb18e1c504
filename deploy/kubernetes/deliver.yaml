# Takes alerts to Alertmanager and a webhook. Its place is kept in Kafka.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hyperwatch-deliver
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: hyperwatch-deliver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hyperwatch-deliver}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9465"}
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
          args: [deliver, --config, /etc/hyperwatch/hyperwatch.toml, --listen, "0.0.0.0:9465"]
          envFrom:
            - secretRef: {name: hyperwatch, optional: true}
          ports:
            - {name: http, containerPort: 9465}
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
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 512Mi}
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

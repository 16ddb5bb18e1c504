# The review console. Put TLS in front of it, as its token travels with each request.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hyperwatch-console
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: hyperwatch-console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hyperwatch-console}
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
          args: [console, --config, /etc/hyperwatch/hyperwatch.toml, --listen, "0.0.0.0:9470"]
          envFrom:
            - secretRef: {name: hyperwatch, optional: true}
          env:
            - name: HYPERWATCH_CONSOLE_TOKEN
              valueFrom:
                secretKeyRef: {name: hyperwatch-console, key: token}
          ports:
            - {name: http, containerPort: 9470}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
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
---
apiVersion: v1
kind: Service
metadata:
  name: hyperwatch-console
spec:
  selector: {app.kubernetes.io/name: hyperwatch-console}
  ports:
    - {name: http, port: 9470, targetPort: http}

# Consumers take http://reschema-proxy:8082 for their registry's URL.
apiVersion: v1
kind: ConfigMap
metadata:
  name: reschema-proxy
data:
  job.properties: |
    proxy.for=consumers
    proxy.listen=0.0.0.0:8082
    source.schema.registry.url=http://registry:8081
    topics.regex=db-.*
    http.listen=0.0.0.0:8080
    transforms=ns
    transforms.ns.type=SetSchemaMetadata$Value
    transforms.ns.schema.namespace=com.shop
---
apiVersion: v1
kind: Service
metadata:
  name: reschema-proxy
spec:
  selector: { app: reschema-proxy }
  ports:
    - { name: registry, port: 8082, targetPort: registry }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reschema-proxy
spec:
  replicas: 2
  selector:
    matchLabels: { app: reschema-proxy }
  template:
    metadata:
      labels: { app: reschema-proxy }
    spec:
      # Five seconds for the Service to stop sending callers, and 25 at most for the stop.
      terminationGracePeriodSeconds: 35
      containers:
        - name: proxy
          # Build it from the Dockerfile, and push it to a registry of yours.
          image: reschema:0.1.0
          args: [proxy, -c, /etc/reschema/job.properties, --log-format, json]
          ports:
            - { name: registry, containerPort: 8082 }
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: job, mountPath: /etc/reschema, readOnly: true }
      volumes:
        - name: job
          configMap: { name: reschema-proxy }

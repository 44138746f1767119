# Two gateways and three example workers; see docs/containers.md.  Put in your
# own images and bucket, and create the Secret "rivet" first.

apiVersion: apps/v1
kind: StatefulSet  # so that each gateway gets its own state file back
metadata:
  name: rivet-gateway
spec:
  replicas: 2
  serviceName: rivet-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: rivet-gateway}
  template:
    metadata:
      labels: {app: rivet-gateway}
    spec:
      # Longer than preStop and RIVET_SHUTDOWN_TIMEOUT together.
      terminationGracePeriodSeconds: 60
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 33
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: registry.example/rivet-gateway:1
          envFrom:
            - secretRef: {name: rivet}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: RIVET_NODE, value: "$(POD_NAME) url=http://$(POD_NAME).rivet-peers:6421"}
            - {name: RIVET_STORE, value: "s3://my-bucket/prod region=eu-west-1"}
            - {name: RIVET_CREATE, value: "on"}
            - {name: RIVET_SHUTDOWN_TIMEOUT, value: 45s}
          ports:
            - {name: clients, containerPort: 6420}
            - {name: api, containerPort: 6421}
            - {name: probes, containerPort: 6422}
          readinessProbe:
            httpGet: {port: probes, path: /ready}
            periodSeconds: 2
          # Not "ready": a restart does not help a gateway that waits for its store.
          livenessProbe:
            httpGet: {port: probes, path: /alive}
            timeoutSeconds: 5
          lifecycle:
            # New connections still arrive until every node has dropped this pod.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/nginx/rivet}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
# Workers renew their leases through the gateways, so one must always be up.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rivet-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: rivet-gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: rivet
spec:
  selector: {app: rivet-gateway}
  ports:
    - {port: 6420, targetPort: clients}
---
apiVersion: v1
kind: Service
metadata:
  name: rivet-api
spec:
  selector: {app: rivet-gateway}
  ports:
    - {port: 6421, targetPort: api}
---
# Gives each gateway a host name that outlasts its pod, for the others' notices.
apiVersion: v1
kind: Service
metadata:
  name: rivet-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: rivet-gateway}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rivet-worker
spec:
  replicas: 3
  # A new worker has registered before an old one hands its actors over.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: rivet-worker}
  template:
    metadata:
      labels: {app: rivet-worker}
    spec:
      # Time to hand every actor over, and then to refuse requests for 5 s.
      terminationGracePeriodSeconds: 60
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example/rivet-worker:1
          args: [--api, "http://rivet-api:6421", --host, $(POD_IP), --port, "7000"]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: RIVET_TOKEN
              valueFrom:
                secretKeyRef: {name: rivet, key: RIVET_API_TOKEN}
          ports:
            - {name: actors, containerPort: 7000}
          readinessProbe:
            tcpSocket: {port: actors}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
# A worker trusts the x-rivet-* headers, so only gateways may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rivet-worker
spec:
  podSelector:
    matchLabels: {app: rivet-worker}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: rivet-gateway}
---
# The control API is for this namespace only.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rivet-gateway
spec:
  podSelector:
    matchLabels: {app: rivet-gateway}
  ingress:
    - ports: [{port: clients}, {port: probes}]
    - ports: [{port: api}]
      from:
        - podSelector: {}

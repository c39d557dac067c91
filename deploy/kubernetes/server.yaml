apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-server
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: muster-server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: muster-server }
    spec:
      # This account has no rights unless you apply machines.yaml.
      serviceAccountName: muster-server
      # Service links would add variables whose names start like Muster's own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: muster-server }
      containers:
        - name: server
          image: muster
          args: [server]
          env:
            - { name: MUSTER_DATABASE_URL_FILE, value: /etc/muster/database-url }
            - { name: MUSTER_SECRET_KEY_FILE, value: /etc/muster/secret-key }
            # Tokens carry this certificate's fingerprint, so agents need no other file to trust it.
            - { name: MUSTER_TLS_SELF_SIGNED, value: "true" }
            # If users come through an Ingress, put its URL here.
            - { name: MUSTER_PUBLIC_URL, value: "https://muster.muster:7470" }
            - { name: MUSTER_LOG_FORMAT, value: json }
          ports:
            - { name: https, containerPort: 7470 }
          # The server listens only after it has migrated the schema, which can take minutes.
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 300
          # This avoids /readyz, which fails while the database is down. Restarting the server would not help then.
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            # The server needs 1Gi, and each of two policies that run at once may take 2Gi.
            limits: { memory: 5Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /etc/muster, readOnly: true }
            - { name: data, mountPath: /var/lib/muster }
            - { name: temp, mountPath: /tmp }
      volumes:
        - name: secrets
          secret: { secretName: muster-server, defaultMode: 0440 }
        # The first replica writes the first admin token here. All that must last is in the database.
        - name: data
          emptyDir: {}
        - name: temp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: muster
spec:
  selector: { app.kubernetes.io/name: muster-server }
  ports:
    - { name: https, port: 7470, targetPort: https }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: muster-server }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-server

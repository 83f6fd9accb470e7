# A cluster for the Dask operator, speaking only TLS. See docs/clusters.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dill-learn
spec:
  scheduler:
    spec:
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
      containers:
        - name: scheduler
          image: &image dill-learn:0.3.0
          args:
            - dask
            - scheduler
            - --protocol=tls
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/scheduler.pem
            - --tls-key=/tls/scheduler.key
          env:
            - &only-tls
              name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION
              value: "True"
          # The operator looks these two ports up by name.
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts: &tls-mount
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes: &tls-volume
        - name: tls
          secret: {secretName: dill-learn-tls}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: dill-learn
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      securityContext: *pod-security
      containers:
        - name: worker
          image: *image
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=1
            - --memory-limit=7GiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/worker.pem
            - --tls-key=/tls/worker.key
          env:
            - *only-tls
            # The operator's own value starts with tcp://.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dill-learn-scheduler:8786"}
          # Credentials for the bucket that holds data and checkpoints.
          envFrom:
            - secretRef: {name: dill-learn-storage, optional: true}
          resources:
            requests: {cpu: "1", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts: *tls-mount
      volumes: *tls-volume

# Needs the Dask operator, and the image from the Dockerfile in a registry that the nodes can reach.
#   kubectl create secret generic dcf-s3 --from-env-file=s3.env    # the AWS_* variables
#   kubectl apply -f cluster/kubernetes.yaml
#   kubectl port-forward service/dcf-scheduler 8786 &
#   dcf submit train s3://b/ratings.zarr -o s3://b/model.zarr --scheduler tcp://127.0.0.1:8786
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dcf
spec:
  worker:
    replicas: 4
    spec:
      containers:
        - name: worker
          image: dcf:local
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 14GB,
                 --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          envFrom:
            - secretRef: {name: dcf-s3}
          resources:
            limits: {cpu: "4", memory: 16G}  # leaves 2 GB for the driver of a submitted job
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: dcf:local
          args: [dask, scheduler, --no-dashboard]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: dcf
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
---
# Whoever reaches a Dask port can run code there, so only the cluster and its operator may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dcf
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: dcf}
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: dcf}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}

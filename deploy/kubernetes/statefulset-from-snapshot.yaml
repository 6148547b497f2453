# An application whose init container restores the pod's volume from the newest snapshot and the changelogs.
# See docs/kubernetes.md.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: shop}
spec:
  replicas: 3  # change the /3 below with it
  podManagementPolicy: Parallel  # otherwise the first pod runs alone
  serviceName: shop
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      initContainers:
        - name: restore
          image: streamctl
          args: [restore, --shard, "$(POD_NAME)/3", --from-snapshot, "s3://state/shop", --missing-ok, --purge]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: STREAMCTL_COMMAND_CONFIG, value: /settings/app.properties}
            - {name: STREAMCTL_LAYOUT, value: /settings/layout.toml}
            - {name: STREAMCTL_STATE_DIR, value: /data/state}
            - {name: STREAMCTL_KAFKA_VERSION, value: "4.4"}
          envFrom: [{secretRef: {name: shop-bucket}}]
          resources: {limits: {cpu: "2", memory: 2Gi}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /settings, readOnly: true}
      containers:
        - name: shop
          image: shop  # with state.dir=/data/state
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: settings, secret: {secretName: shop-settings}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}

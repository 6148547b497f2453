# An application that starts on the directories which fill-job.yaml has filled.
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
          args: [restore, --shard, "$(POD_NAME)/3", --missing-ok, --purge]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: STREAMCTL_COMMAND_CONFIG, value: /settings/app.properties}
            - {name: STREAMCTL_LAYOUT, value: /settings/layout.toml}
            - {name: STREAMCTL_STATE_DIR, value: /data/state}
            - {name: STREAMCTL_KAFKA_VERSION, value: "4.4"}
          resources: {limits: {cpu: "2", memory: 2Gi}}
          volumeMounts:
            - {name: data, mountPath: /data, subPathExpr: "$(POD_NAME)"}
            - {name: settings, mountPath: /settings, readOnly: true}
      containers:
        - name: shop
          image: shop  # with state.dir=/data/state
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          volumeMounts:
            - {name: data, mountPath: /data, subPathExpr: "$(POD_NAME)"}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: shop-state}}  # ReadWriteMany
        - {name: settings, secret: {secretName: shop-settings}}

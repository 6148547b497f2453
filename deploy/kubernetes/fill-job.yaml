# Restores a directory for each of three new instances, while the old instances still run.
# See docs/kubernetes.md.
apiVersion: batch/v1
kind: Job
metadata: {name: shop-fill}
spec:
  completionMode: Indexed
  completions: 3  # change the /3 below with it
  parallelism: 3
  template:
    spec:
      restartPolicy: OnFailure  # a rerun keeps the finished tasks
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: restore
          image: streamctl
          args: [restore, --shard, "$(INDEX)/3"]
          env:
            - name: INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
            - {name: STREAMCTL_COMMAND_CONFIG, value: /settings/app.properties}
            - {name: STREAMCTL_LAYOUT, value: /settings/layout.toml}
            - {name: STREAMCTL_STATE_DIR, value: /data/state}
            - {name: STREAMCTL_KAFKA_VERSION, value: "4.4"}
          resources: {limits: {cpu: "2", memory: 2Gi}}
          volumeMounts:
            - {name: data, mountPath: /data, subPathExpr: "shop-$(INDEX)"}
            - {name: settings, mountPath: /settings, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: shop-state}}  # ReadWriteMany
        - {name: settings, secret: {secretName: shop-settings}}

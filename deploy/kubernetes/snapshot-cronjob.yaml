# Takes a snapshot every hour, and prunes old snapshots only after that has succeeded.
# See docs/kubernetes.md.
apiVersion: batch/v1
kind: CronJob
metadata: {name: shop-snapshot}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
          initContainers:
            - name: create
              image: streamctl
              args: [snapshot, create, --to, "s3://state/shop", --missing-ok]
              env:
                - {name: STREAMCTL_COMMAND_CONFIG, value: /settings/app.properties}
                - {name: STREAMCTL_LAYOUT, value: /settings/layout.toml}
                - {name: STREAMCTL_SCRATCH_DIR, value: /scratch}
              envFrom: [{secretRef: {name: shop-bucket}}]
              resources: {limits: {cpu: "2", memory: 2Gi}}
              volumeMounts:
                - {name: scratch, mountPath: /scratch}
                - {name: settings, mountPath: /settings, readOnly: true}
          containers:
            - name: prune
              image: streamctl
              args: [snapshot, prune, "s3://state/shop", --keep-within, 3d, --execute, --missing-ok]
              envFrom: [{secretRef: {name: shop-bucket}}]
          volumes:
            - {name: scratch, emptyDir: {}}  # for sorting what does not fit in memory
            - {name: settings, secret: {secretName: shop-settings}}

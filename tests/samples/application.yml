shared: &shared {security.protocol: SASL_SSL, sasl.mechanism: SCRAM-SHA-512}
spring:
  application.name: shop
  profiles: {active: live, group.live: [prod, eu]}
  ssl.bundle.jks.kafka.truststore.location: file:/etc/trust.p12
  kafka:
    bootstrap-servers:
      - a:9092
      - ${SAMPLE_BROKER:b:9092}
    ssl.bundle: kafka
    jaas:
      enabled: true
      login-module: org.apache.kafka.common.security.scram.ScramLoginModule
      options: {username: app, password: "s3\u00e9cret"}
    properties:
      <<: *shared
      "[schema.registry.url]": http://registry:8081
    streams:
      state-dir: /data/${spring.application.name} # on the volume
---
spring.config.activate.on-profile: prod & !(us | test)
spring.cloud.stream.kafka.streams.binder:
  functions.count.applicationId: counter

app.kafka.stateDir: ""
spring:
  application.name: shop
  kafka.streams.cleanup: {on-startup: true}
  cloud.stream:
    function.bindings: {count-in-0: orders}
    binders.other.environment.server.port: 8080
    kafka.streams:
      default.consumer.configuration.state.dir: /data
      bindings:
        orders.consumer: {application-id: counter}
        count-in-1.consumer.configuration.application.id: unused
      binder:
        brokers: a, b:9093
        default-broker-port: 9094
        functions.count.configuration:
          processing.guarantee: exactly_once_v2
          topology.optimization: reuse.ktable.source.topics, merge.repartition.topics
          commit.interval.ms: 20000
          upgrade.from: "3.9"
          group.protocol: ${SAMPLE_PROTOCOL:streams}

"""Reads a topic in two processes and does nothing with it: `fetch` its raw bytes, or `consume` with confluent-kafka."""

import multiprocessing
import sys

from streamctl.cluster.cluster import Cluster
from streamctl.model.topics import Span, TopicPartition
from streamctl.settings.connection import Connection


def fetch(cluster, span):
    return sum(len(chunk.data) for chunk in cluster.raw(span, is_stable=True))


def consume(cluster, span):
    import confluent_kafka

    settings = {"group.id": "bench", "enable.auto.commit": False, "fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 10}
    consumer = confluent_kafka.Consumer({"bootstrap.servers": cluster.servers, **settings})
    consumer.assign([confluent_kafka.TopicPartition(*span.partition, span.start)])
    consumer.list_topics(span.partition.topic)
    count = 0
    while count < span.length:
        count += len(consumer.consume(5_000, 0.02))
    consumer.close()
    return count


def main(how, servers, topic):
    cluster = Cluster(Connection(servers))
    bounds = cluster.bounds([TopicPartition(topic, number) for number in range(cluster.topics()[topic])])
    work = [(cluster, Span(partition, start, end)) for partition, (start, _, end) in bounds.items()]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(sum(pool.starmap({"fetch": fetch, "consume": consume}[how], work)))


if __name__ == "__main__":
    main(*sys.argv[1:])

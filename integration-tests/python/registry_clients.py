"""Writes or reads a topic with confluent-kafka's Avro serializers, as the JSON on standard input asks.

Every question has "kafka", "topic" and "registry". With "write", "schema" and "register" it produces that value.
With "read" it consumes so many records, and prints each one's value, its schema's name and that schema's version.
"""

import json
import sys
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from fastavro import parse_schema

SECONDS = 60
# The default strategy first asks a route that Apicurio 3 lacks, and now and then leaves unanswered.
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def write(ask: dict[str, Any], registry: SchemaRegistryClient, context: SerializationContext) -> None:
    settings = {**BY_TOPIC, "auto.register.schemas": ask["register"]}
    serializer = AvroSerializer(registry, ask["schema"], conf=settings)
    producer = Producer({"bootstrap.servers": ask["kafka"]})
    producer.produce(ask["topic"], serializer(ask["write"], context))
    if producer.flush(SECONDS):
        sys.exit("the record was not delivered")


def read(ask: dict[str, Any], registry: SchemaRegistryClient, context: SerializationContext) -> list[Any]:
    deserializer = AvroDeserializer(registry, conf=dict(BY_TOPIC))
    consumer = Consumer({"bootstrap.servers": ask["kafka"], "group.id": "python", "enable.auto.commit": False})
    consumer.assign([TopicPartition(ask["topic"], 0, OFFSET_BEGINNING)])
    subject = f"{ask['topic']}-value"
    records = []
    for message in consumer.consume(ask["read"], SECONDS):
        framed = message.value() or b""
        value = deserializer(framed, context)
        schema = registry.get_schema(int.from_bytes(framed[1:5], "big"), subject)
        parsed: Any = parse_schema(json.loads(schema.schema_str or ""))
        version = registry.lookup_schema(subject, schema).version
        records.append({"name": parsed["name"], "version": version, "value": value})
    consumer.close()
    return records


def main() -> None:
    ask = json.load(sys.stdin)
    registry = SchemaRegistryClient({"url": ask["registry"], "timeout": SECONDS})
    context = SerializationContext(ask["topic"], MessageField.VALUE)
    if "write" in ask:
        write(ask, registry, context)
    print(json.dumps(read(ask, registry, context) if "read" in ask else None))


if __name__ == "__main__":
    main()

// A plain copy on franz-go, from each topic to "out." and its name. It changes nothing, joins no group and commits
// nothing. The arguments are the servers, the topics and the number of records.
package main

import (
	"context"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	topics := strings.Split(os.Args[2], ",")
	left, err := strconv.Atoi(os.Args[3])
	check(err)
	targets := map[string]string{}
	for _, topic := range topics {
		targets[topic] = "out." + topic
	}

	// Idempotence, acks from all replicas and the check of CRCs are the client's defaults.
	client, err := kgo.NewClient(
		kgo.SeedBrokers(os.Args[1]),
		kgo.ConsumeTopics(topics...),
		// With the default of 50 MB it takes half as long again, and over 900 MB.
		kgo.FetchMaxBytes(1<<20),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
	)
	check(err)
	ctx := context.Background()
	acknowledged := func(_ *kgo.Record, err error) { check(err) }
	for left > 0 {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			record.Topic = targets[record.Topic]
			client.Produce(ctx, record, acknowledged)
			left--
		})
	}
	check(client.Flush(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package brokertest

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const topic = "onceward"

type kafka struct {
	dir  string
	port int
}

func (k *kafka) settings() map[string]string {
	return map[string]string{"ONCEWARD_KAFKA_URL": "kafka://" + address(k.port)}
}

func (k *kafka) start(ctx context.Context) (stop func(), _ error) {
	// A child process that is just being forked can hold the port for a moment.
	err := poll(ctx, func() error {
		cluster, err := kfake.NewCluster(kfake.Ports(k.port), kfake.DataDir(k.dir), kfake.SeedTopics(1, topic))
		if err == nil {
			stop = cluster.Close
		}
		return err
	})
	return stop, err
}

func (k *kafka) messages(ctx context.Context) (bodies [][]byte, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(address(k.port)), kgo.ConsumeTopics(topic), kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	err = cmp.Or(err, ends.Error())
	if err != nil {
		return nil, err
	}
	for int64(len(bodies)) < ends[topic][0].Offset {
		fetches := client.PollFetches(ctx)
		err := fetches.Err()
		if err != nil {
			return nil, err
		}
		for record := range fetches.RecordsAll() {
			bodies = append(bodies, record.Value)
		}
	}
	return bodies, nil
}

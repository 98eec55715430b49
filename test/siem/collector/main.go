// Command collector runs the OpenTelemetry Collector's own OTLP and Splunk HEC receivers, and
// prints each log record that they parse as a line of JSON.
//
//	collector OTLP_ADDRESS HEC_ADDRESS
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"sync"

	"github.com/open-telemetry/opentelemetry-collector-contrib/receiver/splunkhecreceiver"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

type settings = map[string]any

func main() {
	start(otlpreceiver.NewFactory(), settings{"protocols": settings{"http": settings{"endpoint": os.Args[1]}}})
	start(splunkhecreceiver.NewFactory(), settings{"endpoint": os.Args[2]})
	select {}
}

func start(factory receiver.Factory, s settings) {
	config := factory.CreateDefaultConfig()
	check(confmap.NewFromStringMap(s).Unmarshal(config))
	printer, err := consumer.NewLogs(printLogs)
	check(err)
	r, err := factory.CreateLogs(context.Background(), receivertest.NewNopSettings(factory.Type()), config, printer)
	check(err)
	check(r.Start(context.Background(), componenttest.NewNopHost()))
}

var printing sync.Mutex

func printLogs(_ context.Context, logs plog.Logs) error {
	printing.Lock()
	defer printing.Unlock()
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, r := range scope.LogRecords().All() {
				check(json.NewEncoder(os.Stdout).Encode(map[string]any{
					"resource": resource.Resource().Attributes().AsRaw(), "attributes": r.Attributes().AsRaw(),
					"time": r.Timestamp().AsTime(), "event": r.EventName(), "trace": r.TraceID().String(), "body": r.Body().AsString(),
				}))
			}
		}
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package gateway

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpgateway/mcp-gateway/policy"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

func TestATicketLapsesAndEndsItsParkedCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		office, cause := newTicketOffice(), make(chan error, 1)
		p := &parked{done: make(chan struct{}), over: make(chan struct{})}
		p.trip = &trip{cancel: func(err error) { cause <- err; close(p.done) }}
		used := office.issue(policy.CallerID{}, progress{Backend: rawjson.Literal(`"\ud800 theirs"`)}, nil)
		left := office.issue(policy.CallerID{}, progress{parked: p}, nil)

		time.Sleep(questionTimeout - time.Second)
		earlier, ok := office.redeem(used, nil)
		assert.True(t, ok)
		assert.Equal(t, `"\ud800 theirs"`, string(earlier.Backend.Bytes()))
		assert.Empty(t, cause)

		time.Sleep(2 * time.Second)
		_, ok = office.redeem(left, nil)
		assert.False(t, ok)
		assert.Equal(t, errNoAnswer, <-cause)
		assert.Empty(t, office.byCaller)
	})
}

func TestACallersTicketsPushOutOnlyItsOwn(t *testing.T) {
	office, ann, bob := newTicketOffice(), policy.CallerID{Subject: "ann"}, policy.CallerID{Subject: "bob"}
	defer office.close()
	anns, bobs := office.issue(ann, progress{}, nil), office.issue(bob, progress{}, nil)
	for range maxTicketsPerCaller {
		office.issue(bob, progress{}, nil)
	}
	_, ok := office.redeem(bobs, nil)
	assert.False(t, ok)
	_, ok = office.redeem(anns, nil)
	assert.True(t, ok)
}

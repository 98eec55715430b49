package gateway

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The last chunk ends in a blank line, which would have the client act on half an event.
func TestNothingFollowsAWriteThatWasGivenUp(t *testing.T) {
	ours, theirs := net.Pipe()
	stream, rest := bareStream{ours}, make(chan []byte)
	failed := make(chan struct{})
	go func() {
		_, _ = theirs.Read(make([]byte, 16))
		_ = ours.SetWriteDeadline(time.Now())
		<-failed
		text, _ := io.ReadAll(theirs)
		rest <- text
	}()
	_, err := io.WriteString(stream, "data: {\"more than\":\"the client takes\"}\n\n")
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	close(failed)
	stream.end()
	assert.Empty(t, string(<-rest))
}

package httpconn

import "context"

// A Meter is told of a large body as it arrives, and can stop it with an error.
type Meter interface {
	Charge(bytes int) error
}

// meterStep is how much of a body is free, and then how much is charged at a time.
const meterStep = 256 << 10

type meterKey struct{}

// WithMeter has the bodies of the responses under ctx charged to a meter.
func WithMeter(ctx context.Context, m Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

func (r *Response) meter(read int) error {
	if r.uncharged += read; r.uncharged < meterStep {
		return nil
	}
	due := r.uncharged
	r.uncharged = 0
	if m, ok := r.ctx.Value(meterKey{}).(Meter); ok {
		return m.Charge(due)
	}
	return nil
}

package audit

import "slices"

var refusalOutcomes = []string{
	"unauthenticated", "forbidden", "unknown_tool", "denied", "rate_limited", "invalid_arguments", "approval_required", "audit_unavailable", "overloaded",
}

// Outcomes lists the ways in which a request can end.
func Outcomes() []string {
	return append([]string{
		"ok", "input_required", "tool_error", "rpc_error", "bad_response", "too_large", "unavailable", "timeout", "outcome_unknown", "cancelled",
	}, refusalOutcomes...)
}

// IsSuccess reports whether an outcome means that the backend answered without an error.
func IsSuccess(outcome string) bool { return outcome == "ok" || outcome == "input_required" }

// IsRefusal reports whether an outcome means that the gateway turned the request down.
func IsRefusal(outcome string) bool { return slices.Contains(refusalOutcomes, outcome) }

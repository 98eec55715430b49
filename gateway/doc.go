// Package gateway is the MCP endpoint: an [http.Handler] that shows each caller the tools
// that its policy allows, and checks, forwards and records each call.
//
// A call steps down through five files, and each wraps what the one before made:
//
//	http.go      a visit: one HTTP request, and who sent it
//	post.go      its body, scanned once
//	request.go   a request: one message in that body
//	pipeline.go  a call: a request for something that a backend has, and the steps that it must pass
//	trip.go      a trip: the call's time with the backend
//
// What differs between the protocol's eras is behind the interface in era.go, in the files named legacy and modern.
// What differs when there are several replicas is in the files named replicas.
package gateway

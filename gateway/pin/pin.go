// Package pin remembers which definitions of tools an operator has accepted.
package pin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2/maybe"

	"github.com/mcpgateway/mcp-gateway/policy"
)

const (
	formatVersion = 1
	// kept is how many definitions of one tool stay accepted, so that versions can run side by side and be rolled back.
	kept = 8
)

// A Pin is one accepted definition.
type Pin struct {
	Server     string          `json:"server"`
	Tool       string          `json:"tool"`
	Digest     string          `json:"digest"`
	Definition string          `json:"definition"` // JSON text
	By         policy.CallerID `json:"by"`
	Time       time.Time       `json:"time"`
}

type file struct {
	Version int   `json:"v"`
	Pins    []Pin `json:"pins"`
}

type tool struct{ server, name string }

// A Store keeps pins in one file. It is safe for concurrent use.
type Store struct {
	path string

	mu   sync.Mutex
	pins map[tool][]Pin // oldest first
}

// Open reads the pins that are saved in a state directory.
func Open(stateDir string) (*Store, error) {
	s := &Store{path: filepath.Join(stateDir, "pins.json")}
	saved := file{Version: formatVersion}
	text, err := os.ReadFile(s.path)
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("reading the accepted tools in %s: %w", s.path, err)
	case saved.Version != formatVersion:
		return nil, fmt.Errorf("%s has format %d, and this release reads %d", s.path, saved.Version, formatVersion)
	}
	s.pins = with(nil, saved.Pins)
	return s, nil
}

func with(pins map[tool][]Pin, added []Pin) map[tool][]Pin {
	next := make(map[tool][]Pin, len(pins))
	maps.Copy(next, pins)
	for _, p := range added {
		key := tool{p.Server, p.Tool}
		others := slices.DeleteFunc(slices.Clone(next[key]), func(old Pin) bool { return old.Digest == p.Digest })
		next[key] = append(others[max(len(others)-kept+1, 0):], p)
	}
	return next
}

// Of returns a tool's accepted definitions, oldest first. The slice must not be changed.
func (s *Store) Of(server, name string) []Pin {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pins[tool{server, name}]
}

// Has reports whether a definition is accepted.
func (s *Store) Has(server, name, digest string) bool {
	return slices.ContainsFunc(s.Of(server, name), func(p Pin) bool { return p.Digest == digest })
}

// Accept saves all of the pins, or none.
func (s *Store) Accept(pins []Pin) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := with(s.pins, pins)
	text, err := json.Marshal(file{formatVersion, slices.Concat(slices.Collect(maps.Values(next))...)})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(s.path), 0o700)
	}
	if err == nil {
		err = maybe.WriteFile(s.path, text, 0o600)
	}
	if err != nil {
		return fmt.Errorf("saving the accepted tools: %w", err)
	}
	s.pins = next
	return nil
}

package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2/maybe"

	"github.com/mcpgateway/mcp-gateway/audit/logfile"
)

const storeVersion = 1

// A cursor is how far a sink has got.
type cursor struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	Seq    uint64 `json:"seq"`
}

type savedCursor struct {
	V int `json:"v"`
	cursor
	// FirstID ties the cursor to one log: another may have a file of the same name.
	FirstID string `json:"first_id"`
}

// A store keeps one sink's state, in files whose names begin with prefix.
type store struct{ log, prefix string }

// load returns the saved cursor. In any doubt it returns the start of the log: sending a record
// twice is safe, and skipping one is not.
func (s store) load() (cursor, error) {
	text, err := os.ReadFile(s.prefix + ".json")
	if errors.Is(err, os.ErrNotExist) {
		return cursor{}, nil
	}
	var saved savedCursor
	if err != nil || json.Unmarshal(text, &saved) != nil || saved.V != storeVersion || saved.Offset < 0 {
		return cursor{}, fmt.Errorf("%s.json cannot be read", s.prefix)
	}
	if id := s.firstID(saved.File); id == "" || id != saved.FirstID {
		return cursor{}, fmt.Errorf("its cursor points into %s, which this log does not have", saved.File)
	}
	return saved.cursor, nil
}

func (s store) save(c cursor) error {
	text, err := json.Marshal(savedCursor{storeVersion, c, s.firstID(c.File)})
	if err != nil {
		return err
	}
	return maybe.WriteFile(s.prefix+".json", append(text, '\n'), 0o600)
}

func (s store) firstID(file string) string {
	lines, err := logfile.OpenLines(filepath.Join(s.log, file), 0)
	if err != nil {
		return ""
	}
	defer lines.Close()
	line, _ := lines.Next()
	entry, _ := logfile.Parse(line)
	return entry.Text(logfile.ID)
}

// setAside keeps a line for good before the cursor passes it.
func (s store) setAside(line []byte, reason error) error {
	f, err := os.OpenFile(s.prefix+".rejected.jsonl", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	err = json.NewEncoder(f).Encode(map[string]any{"v": storeVersion, "time": time.Now().UTC(), "reason": reason.Error(), "record": string(line)})
	return errors.Join(err, f.Sync(), f.Close())
}

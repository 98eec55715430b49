package approval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/mcpgateway/mcp-gateway/rawjson"
)

const (
	fileVersion = 1
	fileSuffix  = ".approval"
)

// A folder has a file for each approval: a header on one line, then the arguments as they were sent.
type folder string

type header struct {
	Version int  `json:"v"`
	Told    bool `json:"told,omitempty"`
	Approval
}

func (f folder) path(id string) string { return filepath.Join(string(f), id+fileSuffix) }

func (f folder) list() (ids []string, err error) {
	entries, err := os.ReadDir(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading saved approvals: %w", err)
	}
	for _, e := range entries {
		if id, ok := strings.CutSuffix(e.Name(), fileSuffix); ok {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func (f folder) read(id string) (*record, error) {
	text, err := os.ReadFile(f.path(id))
	if err != nil {
		return nil, err
	}
	line, args, _ := bytes.Cut(text, []byte("\n"))
	var h header
	if err = json.Unmarshal(line, &h); err == nil {
		h.Args, err = rawjson.Scan(args, rawjson.Options{})
	}
	switch {
	case err != nil || h.ID != id:
		return nil, fmt.Errorf("%s is damaged", f.path(id))
	case h.Version != fileVersion:
		return nil, fmt.Errorf("%s has format version %d, and this gateway reads version %d", f.path(id), h.Version, fileVersion)
	}
	return &record{Approval: h.Approval, told: h.Told}, nil
}

func (f folder) write(r *record) error {
	h := header{fileVersion, r.told, r.Approval}
	h.Args = rawjson.Value{}
	line, err := json.Marshal(h)
	if err = errors.Join(err, os.MkdirAll(string(f), 0o700)); err == nil {
		err = maybe.WriteFile(f.path(r.ID), r.Args.Append(append(line, '\n')), 0o600)
	}
	if err == nil {
		err = f.sync()
	}
	if err != nil {
		return fmt.Errorf("saving approval %s: %w", r.ID, err)
	}
	return nil
}

func (f folder) remove(id string) error { return os.Remove(f.path(id)) }

// consume removes a file so that not even a power cut brings it back.
func (f folder) consume(id string) error {
	if err := f.remove(id); err != nil {
		return err
	}
	return f.sync()
}

func (f folder) sync() error {
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

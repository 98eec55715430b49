package logfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2/maybe"
)

// toolsFile lists the tools on offer, so that a report can name those that the log never mentions.
const toolsFile = "tools.json"

type savedTools struct {
	V     int      `json:"v"`
	Tools []string `json:"tools"`
}

// WriteTools saves the tools on offer, each written server/tool.
func WriteTools(dir string, tools []string) error {
	text, err := json.Marshal(savedTools{1, tools})
	if err != nil {
		return err
	}
	return maybe.WriteFile(filepath.Join(dir, toolsFile), append(text, '\n'), 0o600)
}

// ReadTools returns the tools that were last on offer, or nil if none were saved.
func ReadTools(dir string) ([]string, error) {
	path := filepath.Join(dir, toolsFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var saved savedTools
	if json.Unmarshal(text, &saved) != nil || saved.V != 1 {
		return nil, fmt.Errorf("%s is damaged, or of a later version; it can be deleted", path)
	}
	return saved.Tools, nil
}

package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mcpgateway/mcp-gateway/audit/query"
)

// jsonFlag gives cmd the --json flag.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// printJSON writes v to the command's standard output.
func printJSON(cmd *cobra.Command, v any) error {
	enc := json.NewEncoder(cmd.OutOrStdout())
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// printText has write fill the command's standard output, and reports whether all of it arrived.
func printText(cmd *cobra.Command, write func(io.Writer)) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	write(out)
	return out.Flush()
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

// printSafely writes outside text that is meant to have several lines.
func printSafely(out io.Writer, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(out, query.Printable(strings.TrimSuffix(line, "\n")))
	}
}

// printColumns writes a row of outside text for each item, or else a sentence.
func printColumns[T any](out io.Writer, ifEmpty, heading string, items []T, cells func(T) []string) {
	if len(items) == 0 {
		fmt.Fprintln(out, ifEmpty)
		return
	}
	table := newTable(out)
	defer table.Flush()
	fmt.Fprintln(table, strings.ReplaceAll(heading, " ", "\t"))
	for _, item := range items {
		row := cells(item)
		for i, cell := range row {
			row[i] = cmp.Or(query.Printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
}

// abridged cuts text to a number of characters, and shows that it has.
func abridged(text string, length int) string {
	if short := fmt.Sprintf("%.*s", length, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

func writesToTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

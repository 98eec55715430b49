package demo

import (
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A sample is a server of the demo. It is an ordinary go-sdk server that knows nothing of the gateway.
type sample struct {
	name      string
	instances int
	define    func(s *mcp.Server, instance string)
}

var samples = []sample{{"crm", 2, defineCRM}, {"kb", 1, defineKB}, {"billing", 1, defineBilling}}

func addTool[In, Out any](s *mcp.Server, name, description string, readOnly bool, do func(In) (Out, error)) {
	tool := &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
	mcp.AddTool(s, tool, func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		out, err := do(in)
		return nil, out, err
	})
}

type (
	customer struct {
		ID    string `json:"id"`
		Name  string `json:"name"`
		Phone string `json:"phone"`
	}
	byCustomer struct {
		ID string `json:"id" jsonschema:"the customer's id, such as C-1"`
	}
	object = map[string]any
)

var customers = []customer{{"C-1", "Example Trading Ltd", "+1 202 555 0143"}, {"C-2", "Sample Logistics", "+1 202 555 0178"}}

func findCustomer(id string) (customer, error) {
	for _, c := range customers {
		if c.ID == id {
			return c, nil
		}
	}
	return customer{}, fmt.Errorf("there is no customer %q; try C-1 or C-2", id)
}

func defineCRM(s *mcp.Server, instance string) {
	addTool(s, "query_customer", "Look up a customer by id", true, func(in byCustomer) (object, error) {
		c, err := findCustomer(in.ID)
		return object{"customer": c, "served_by": instance}, err
	})
	addTool(s, "query_orders", "List a customer's recent orders", true, func(in byCustomer) (object, error) {
		c, err := findCustomer(in.ID)
		return object{"orders": []object{{"id": "O-17", "customer": c.ID, "total": 120}}, "served_by": instance}, err
	})
	addTool(s, "export_customers", "Export every customer", false, func(struct{}) (object, error) {
		return object{"customers": customers}, nil
	})
	addTool(s, "delete_customer", "Delete a customer (this sample only says that it did)", false, func(in byCustomer) (object, error) {
		c, err := findCustomer(in.ID)
		return object{"deleted": c.ID}, err
	})
}

var articles = []string{
	"Refunds: a refund over 1,000 needs a second person's approval.",
	"Shipping: orders placed before noon leave the same day.",
	"Returns: goods can be returned within 30 days.",
}

func defineKB(s *mcp.Server, _ string) {
	type query struct {
		Query string `json:"query" jsonschema:"a word to look for"`
	}
	addTool(s, "search", "Search the knowledge base", true, func(in query) (object, error) {
		found := []string{}
		for _, article := range articles {
			if strings.Contains(strings.ToLower(article), strings.ToLower(in.Query)) {
				found = append(found, article)
			}
		}
		return object{"articles": found}, nil
	})
}

func defineBilling(s *mcp.Server, _ string) {
	type refund struct {
		Invoice string  `json:"invoice" jsonschema:"the invoice's id, such as INV-7"`
		Amount  float64 `json:"amount"`
	}
	addTool(s, "list_invoices", "List the open invoices", true, func(struct{}) (object, error) {
		return object{"invoices": []object{{"id": "INV-7", "customer": "C-1", "amount": 4200}}}, nil
	})
	addTool(s, "refund", "Refund part or all of an invoice (this sample only says that it did)", false, func(in refund) (object, error) {
		return object{"invoice": in.Invoice, "refunded": in.Amount}, nil
	})
}

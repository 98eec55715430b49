package policy

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/mcpgateway/mcp-gateway/rawjson"
)

const (
	// maxCost is in CEL's units, of which one turn of a simple loop takes about six.
	maxCost = 1_000_000
	// maxErrorLength cuts CEL's messages, some of which quote an argument.
	maxErrorLength = 200
)

var errTooCostly = errors.New("the arguments are too large to check within the cost limit")

var celEnv = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("caller.roles", cel.ListType(cel.StringType)),
		cel.Variable("now", cel.TimestampType),
		cel.Function("number", cel.Overload("number_dyn", []*cel.Type{cel.DynType}, cel.DynType, cel.UnaryBinding(toNumber))),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), ext.Strings(), ext.Sets(),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
	}
	for name := range textVariables {
		options = append(options, cel.Variable(name, cel.StringType))
	}
	return cel.NewEnv(options...)
})

var textVariables = map[string]func(*call) string{
	"caller.issuer":  func(c *call) string { return c.caller.Issuer },
	"caller.tenant":  func(c *call) string { return c.caller.Tenant },
	"caller.subject": func(c *call) string { return c.caller.Subject },
	"caller.agent":   func(c *call) string { return c.caller.Agent },
	"tool.server":    func(c *call) string { return c.item.Server },
	"tool.name":      func(c *call) string { return c.item.Name },
	"tool.kind":      func(c *call) string { return c.item.Kind.String() },
}

// A condition is a compiled CEL expression. Nil always holds.
type condition struct {
	program   cel.Program
	readsArgs bool
}

func compileCondition(text string) (*condition, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("is empty; write a condition, or remove the key to match every call")
	}
	env, err := celEnv()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, celProblem(issues.Errors()[0])
	}
	if t := checked.OutputType(); !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("gives a %s, not true or false; compare it with something", t)
	}
	options := []cel.ProgramOption{cel.CustomDecoratorV2(exactOperators), cel.OptimizeRegex(interpreter.MatchesRegexOptimization)}
	loops, err := inspect(checked)
	if err != nil {
		return nil, err
	}
	// Counting cost is several times the work of a simple condition, which without
	// a loop takes time in proportion to the arguments anyway.
	if loops {
		options = append(options, cel.CostLimit(maxCost))
	}
	program, err := env.Program(checked, options...)
	if err != nil {
		return nil, err
	}
	cond := &condition{program: program}
	for _, reference := range checked.NativeRep().ReferenceMap() {
		cond.readsArgs = cond.readsArgs || reference.Name == "args"
	}
	return cond, nil
}

func celProblem(e *cel.Error) error {
	message, _, _ := strings.Cut(e.Message, " (in container")
	fix := "conditions are written in CEL, as in args.amount > 1000 && caller.tenant == 'acme'"
	if strings.HasPrefix(message, "undeclared reference") {
		fix = "a condition can read args, now, caller.roles, " + strings.Join(sortedKeys(textVariables), ", ") + "; put text in quotes"
	}
	return fmt.Errorf("%s, at column %d; %s", message, e.Location.Column()+1, fix)
}

// inspect reports whether an expression loops, and refuses one whose cost no limit could bound in time.
func inspect(checked *cel.Ast) (loops bool, err error) {
	ast.PreOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		loops = loops || e.Kind() == ast.ComprehensionKind
		if e.Kind() != ast.CallKind {
			return
		}
		name, args := e.AsCall().FunctionName(), e.AsCall().Args()
		fixed := func(e ast.Expr) bool { return e.Kind() == ast.LiteralKind || e.Kind() == ast.ListKind }
		switch {
		case name == overloads.Matches && !fixed(args[len(args)-1]):
			err = errors.New("the pattern of matches must be written out in quotes, since a caller could make it slow")
		case strings.HasPrefix(name, "sets.") && !fixed(args[0]) && !fixed(args[1]):
			err = fmt.Errorf("one list of %s must be written out, since a caller could make it slow; or use exists or all", name)
		}
	}))
	return loops, err
}

func (cond *condition) holds(c *call) (bool, error) {
	if cond == nil {
		return true, nil
	}
	result, _, err := cond.program.Eval(c)
	stop, stopped := errors.AsType[interpreter.EvalCancelledError](err)
	switch holds, isBool := result.(types.Bool); {
	case stopped && stop.Cause == interpreter.CostLimitExceeded:
		return false, errTooCostly
	case err != nil:
		return false, plainError(err.Error())
	case !isBool:
		return false, fmt.Errorf("the condition gave a %s, not true or false", result.Type().TypeName())
	default:
		return bool(holds), nil
	}
}

func plainError(message string) error {
	if key, ok := strings.CutPrefix(message, "no such key: "); ok {
		message = fmt.Sprintf("the argument %q is missing", key)
	} else if strings.HasPrefix(message, "no such overload") {
		message = "an argument has a type that the rule does not expect"
	}
	if len(message) > maxErrorLength {
		message = strings.ToValidUTF8(message[:maxErrorLength], "") + "…"
	}
	return errors.New(message)
}

// A call is the variables of one evaluation.
type call struct {
	caller *Caller
	roles  []string
	item   Item
	args   object
	now    time.Time
	work   int // spent on reading the arguments
}

func newCall(caller *Caller, roles []string, item Item, args rawjson.Value, now time.Time) *call {
	c := &call{caller: caller, roles: roles, item: item, now: now}
	c.args = object{call: c, raw: args}
	return c
}

// ResolveName implements [cel.Activation].
func (c *call) ResolveName(name string) (any, bool) {
	switch name {
	case "args":
		if c.args.raw.IsSet() && c.args.raw.Kind() != '{' {
			refuse(errors.New("the arguments are not an object"))
		}
		return &c.args, true
	case "now":
		return types.Timestamp{Time: c.now.UTC()}, true
	case "caller.roles":
		return types.NewStringList(types.DefaultTypeAdapter, c.roles), true
	}
	if read, ok := textVariables[name]; ok {
		return types.String(read(c)), true
	}
	return nil, false
}

// Parent implements [cel.Activation].
func (c *call) Parent() cel.Activation { return nil }

// refuse ends the evaluation by the panic that cel-go has for this, which Eval returns as its
// error. An error value would not do: || and && can drop one, and a loop goes on after it.
func refuse(err error) {
	panic(interpreter.EvalCancelledError{Cause: interpreter.ContextCancelled, Message: err.Error()})
}

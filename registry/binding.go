package registry

// A Binding says which entry in Nacos, and no other, is a given server.
type Binding struct {
	// Namespace defaults to the first that is watched, and need not be among those.
	Namespace string `yaml:"namespace"`
	// Group, if set, means the plain service in that group, and never an entry of the MCP registry.
	Group string `yaml:"group"`
	// Name defaults to the server's name.
	Name string `yaml:"name"`
}

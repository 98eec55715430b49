# yaml-language-server: $schema=../../../schemas/policies.schema.json
roles:
  user:
    allow: ["*/*"]
  admin: {}

tenants:
  default:
    servers: ["*"]
    default_roles: [user]
    roles: [user, admin]

admins:
  - {tenants: [default], roles: [admin], rights: [view, approve, manage], over: ["*"]}

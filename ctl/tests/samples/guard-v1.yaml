# A guard file of format version 1, inside another program's config. Later releases must go on reading it.
version: v2.4
server:
  port: 8080
tool_guard_version: 1
tool_guard:
  enabled: true
  rules:
    - id: no-keys
      name: Private keys
      enabled: true
      pattern: 'BEGIN [A-Z ]*PRIVATE KEY'
      message: "Don't send keys to {tool}: café rules."
    - id: no-wipe
      name: Recursive deletes
      enabled: false
      pattern: '(?P<match>rm\s+-rf)\b'
      message:
      surfaces: [model, mcp]

# A rules file of format version 1. Later releases must go on reading it.
version: 1
policies:
  - name: no-deletes
    tool: delete_*
    action: deny
  - name: janitor-may-delete
    subject: janitor
    tool: mcp:github:delete_branch
    action: allow
    priority: 50
    limit: 10/min
  - name: careful
    tool: mcp:github:*
    action: ask
    class: destructive
    enabled: false
hosts:
  - name: no-paste
    host: "*.paste.example"
    action: deny
  - name: bank
    subject: janitor
    host: bank.example:443
    action: tunnel
servers:
  - name: github
    url: http://localhost:9/mcp
    trusted: true
peers:
  - name: billing
    url: http://localhost:9/a2a
expect:
  - tool: delete_repo
    action: deny
  - tool: delete_branch
    server: github
    agent: janitor
    action: allow

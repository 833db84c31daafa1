# A rules file of format version 2. Later releases must go on reading it.
version: 2
policies:
  - name: no-force
    tool: local:shell
    action: deny
    when:
      command: [git push --force, git push -f]
  - name: keys
    tool: local:read
    action: deny
    when:
      path: ~/.ssh/**
  - name: stay-in
    tool: local:write
    action: deny
    when:
      path: ["/**", "!$WORKSPACE/**", "!/tmp/**"]
  - name: big
    tool: mcp:bank:pay
    action: ask
    when:
      where:
        - amount > 100
        - currency == EUR
hosts:
  - name: keep-repos
    host: api.github.com
    action: deny
    when:
      method: [DELETE]
      path: [/repos/**]
servers:
  - name: bank
    url: http://localhost:9/mcp
peers: []
tools:
  - name: mcp:bank:run
    kind: shell
    field: script.text
expect:
  - tool: Bash
    arguments: {command: make && git push -f}
    action: deny
  - tool: Write
    arguments: {file_path: notes.md}
    cwd: /src/app
    home: /home/dev
    action: allow
  - tool: pay
    server: bank
    arguments: {amount: 100.5, currency: EUR}
    action: ask
  - tool: mcp:bank:run
    arguments: {script: {text: cat ~/.ssh/id_ed25519}}
    action: deny

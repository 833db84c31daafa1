policies:
  - {name: no-deletes, tool: "delete_*", action: deny}
version: 1

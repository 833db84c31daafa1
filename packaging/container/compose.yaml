# What keeps the agent from going round the proxy: its only network is `internal`, which has no route out.
# What does not: a second network, `network_mode: host`, the engine's socket, or `privileged`. On an internal network
# the agent still reaches the other containers there, and the host's own address on it.
#
#   mkdir toolgate/agents && openssl rand -hex 32 >toolgate/agents/coder
#   AGENT_IMAGE=... CODER_TOKEN=$(cat toolgate/agents/coder) docker compose up
services:
  toolgate:
    image: localhost/toolgate
    read_only: true
    cap_drop: [ALL]
    tmpfs: ["/run/toolgate:uid=65532"]
    volumes: [./toolgate:/etc/toolgate:ro, state:/var/lib/toolgate, shared:/shared]
    networks: [agents, outside]
  agent:
    image: ${AGENT_IMAGE:?}
    depends_on: {toolgate: {condition: service_healthy}}
    volumes: [shared:/shared:ro]
    networks: [agents]
    # `toolgatectl env --proxy toolgate:8877 --bundle /shared/bundle.pem` lists the variables of other runtimes.
    environment:
      HTTPS_PROXY: &proxy http://coder:${CODER_TOKEN:?}@toolgate:8877
      http_proxy: *proxy
      SSL_CERT_FILE: &bundle /shared/bundle.pem
      NODE_EXTRA_CA_CERTS: *bundle
      REQUESTS_CA_BUNDLE: *bundle
      NODE_USE_ENV_PROXY: "1"
networks:
  agents: {internal: true}
  outside:
volumes:
  state:
  shared:

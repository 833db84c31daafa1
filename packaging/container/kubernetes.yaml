# What keeps the agent from going round the proxy: the firewall that the first container sets, by user id.
# What does not: the variables, or a NetworkPolicy, since a pod's containers share one network. The firewall is void
# if the agent runs as user 65532, may change its user, or has NET_ADMIN.
#
#   kubectl create configmap toolgate --from-file toolgate/toolgate.toml --from-file toolgate/rules.yaml
#   kubectl create secret generic toolgate-agents --from-literal "coder=$(openssl rand -hex 32)"
apiVersion: v1
kind: Pod
metadata: {name: agent}
spec:
  automountServiceAccountToken: false
  securityContext: {fsGroup: 65532}
  initContainers:
    - name: firewall
      image: AN_IMAGE_WITH_NFT
      securityContext: {runAsUser: 0, capabilities: {add: [NET_ADMIN]}}
      command:
        - nft
        - >-
          add table inet toolgate;
          add chain inet toolgate out { type filter hook output priority 0; };
          add rule inet toolgate out meta skuid != 65532 oifname != lo reject
    - name: toolgate
      image: localhost/toolgate
      restartPolicy: Always
      startupProbe:
        exec: {command: [toolgatectl, sidecar, --health]}
        periodSeconds: 1
        failureThreshold: 60
      securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: files, mountPath: /etc/toolgate, readOnly: true}
        - {name: state, mountPath: /var/lib/toolgate}
        - {name: run, mountPath: /run/toolgate}
        - {name: shared, mountPath: /shared}
  containers:
    - name: agent
      image: THE_AGENTS_IMAGE
      securityContext: {runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      env:
        - {name: TOKEN, valueFrom: {secretKeyRef: {name: toolgate-agents, key: coder}}}
        - {name: HTTPS_PROXY, value: "http://coder:$(TOKEN)@127.0.0.1:8877"}
        - {name: http_proxy, value: "$(HTTPS_PROXY)"}
        - {name: SSL_CERT_FILE, value: /shared/bundle.pem}
        - {name: NODE_EXTRA_CA_CERTS, value: /shared/bundle.pem}
        - {name: NODE_USE_ENV_PROXY, value: "1"}
      volumeMounts:
        - {name: shared, mountPath: /shared, readOnly: true}
  volumes:
    - name: files
      projected:
        sources:
          - configMap: {name: toolgate}
          - secret: {name: toolgate-agents, items: [{key: coder, path: agents/coder}]}
    - {name: state, emptyDir: {}}
    - {name: run, emptyDir: {}}
    - {name: shared, emptyDir: {}}

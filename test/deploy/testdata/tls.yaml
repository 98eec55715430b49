secrets: [gateway, gateway-tls]
policy: ""
policyConfigMap: our-policy
config:
  tls: &tls {cert_file: /secrets/gateway-tls/tls.crt, key_file: /secrets/gateway-tls/tls.key}
  admin: {tls: *tls}
service: {type: LoadBalancer, port: 443}
persistence: {size: 50Gi, storageClass: fast}
shutdownDelaySeconds: 0
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}

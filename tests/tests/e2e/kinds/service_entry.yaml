object:
  apiVersion: networking.istio.io/v1
  kind: ServiceEntry
  metadata: {name: payments, namespace: $name}
  spec:
    hosts: [$name.payments.example]
    addresses: [192.0.2.$n]
    ports: [{name: tcp, number: 443, targetPort: 8443, protocol: TCP}]
    resolution: STATIC
    endpoints: [{address: 198.51.100.$n}]
shown_in: {address: $name/$name.payments.example}
absent: null
created:
  service:
    hostname: $name.payments.example
    addresses: [{address: 192.0.2.$n}]
    ports: [{servicePort: 443, targetPort: 8443}]
edit: {spec: {addresses: [192.0.2.1$n]}}
edited: {service: {addresses: [{address: 192.0.2.1$n}]}}
irrelevant_edit: {metadata: {annotations: {example.com/note: changed}}}
